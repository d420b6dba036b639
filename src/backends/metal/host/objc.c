// Loading the Objective-C runtime and Metal, or the simulator that stands in for both.
#include "backends/metal/host/objc.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/library.h"
#include "base/sizes.h"

objc_runtime objc;

// A signature is the result and then the parameters, in the runtime's own letters.
#define LETTERS_void "v"
#define LETTERS_id "@"
#define LETTERS_id_out "^@"
#define LETTERS_selector ":"
#define LETTERS_ns_uint "Q"
#define LETTERS_ns_bool "B"
#define LETTERS_double "d"
#define LETTERS_c_string "*"
#define LETTERS_pointer "^v"
#define LETTERS_mtl_size "{QQQ}"
#define LETTERS_ns_version "{QQQ}"
#define LETTERS(type, name) LETTERS_##type
#define FIRST(first, ...) first
#define DESCRIBE(result, name, ...)                                                                \
    {FIRST(__VA_ARGS__, 0), LETTERS_##result OBJC_EACH(LETTERS, __VA_ARGS__)},

static const struct {
    const char *name, *signature;
} messages[MESSAGE_COUNT] = {OBJC_QUESTIONS(DESCRIBE) OBJC_ORDERS(DESCRIBE)};

#define SYMBOL(name, field)                                                                        \
    { name, offsetof(objc_runtime, field) }

static const library_symbol runtime_symbols[] = {
    SYMBOL("objc_getClass", find_class),
    SYMBOL("object_getClass", class_of),
    SYMBOL("sel_registerName", register_name),
    SYMBOL("class_getMethodImplementation", find_method),
    SYMBOL("objc_autoreleasePoolPush", push_pool),
    SYMBOL("objc_autoreleasePoolPop", pop_pool),
};

// Unlike MTLCreateSystemDefaultDevice, this needs no window system.
static const library_symbol metal_symbol = SYMBOL("MTLCopyAllDevices", copy_devices);

static assay_status load_from(const char *runtime, const char *metal, assay_error *error) {
    TRY(library_load(runtime, runtime_symbols, COUNT_OF(runtime_symbols), &objc, error));
    return library_load(metal, &metal_symbol, 1, &objc, error);
}

#ifdef __APPLE__
bool objc_is_mac(void) {
    return true;
}

static assay_status load_libraries(assay_error *error) { // Metal brings Foundation with it
    return load_from("/usr/lib/libobjc.A.dylib", "/System/Library/Frameworks/Metal.framework/Metal",
                     error);
}
#else
bool objc_is_mac(void) {
    const char *role = getenv("ASSAY_METAL_MAC");
    return role && *role;
}

static assay_status load_libraries(assay_error *error) {
    static const library_symbol own[] = {SYMBOL("simulator_declare", declare),
                                         SYMBOL("simulator_use_cache", use_cache)};
    const char *path = getenv("ASSAY_METAL_SIMULATOR");
    path = path && *path ? path : "libassay_metal_simulator.so";
    assay_status status = load_from(path, path, error);
    if (status == ASSAY_OK)
        status = library_load(path, own, COUNT_OF(own), &objc, error);
    return error_context(error, status,
                         "this is not a Mac, and there is no Metal simulator (set "
                         "ASSAY_METAL_SIMULATOR to its path)");
}
#endif

assay_status objc_load(assay_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_loaded;
    pthread_mutex_lock(&lock);
    assay_status status = is_loaded ? ASSAY_OK : load_libraries(error);
    for (int i = 0; i < MESSAGE_COUNT && !is_loaded && status == ASSAY_OK; i++) {
        objc.selectors[i] = objc.register_name(messages[i].name);
        if (objc.declare)
            objc.declare(objc.selectors[i], messages[i].signature);
    }
    is_loaded = status == ASSAY_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
