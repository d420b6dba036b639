// MTLDevice and MTLBuffer.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/machine.h"
#include "simulator/objc/objects.h"

enum { FAMILY_APPLE1 = 1001, FAMILY_APPLE7 = 1007, FAMILY_METAL3 = 5001, FAMILY_METAL4 = 5002 };
enum { STORAGE_SHARED = 0 };

// ---- MTLBuffer ----

static void buffer_dealloc(void *given) {
    const sim_buffer *self = given;
    if (self->is_owned)
        munmap(self->memory, self->length);
}

static void *buffer_contents(sim_buffer *self, selector message) {
    (void)message;
    return self->memory;
}

GETTER(sim_buffer, uint64_t, length)

const objc_class buffer_class = {"MTLBuffer", sizeof(sim_buffer),
                                 (const method[]){METHOD("contents", "^v", buffer_contents),
                                                  METHOD("length", "Q", sim_buffer_length),
                                                  {0}},
                                 buffer_dealloc};

static uint64_t working_set_bytes(sim_device *self, selector message) {
    (void)self, (void)message;
    return (uint64_t)machine_memory_bytes() / 4 * 3;
}

static uint64_t most_buffer_bytes(sim_device *self, selector message) {
    return working_set_bytes(self, message) / 4 * 3;
}

static void check_buffer(sim_device *self, selector message, uint64_t length, uint64_t options) {
    if (length == 0 || length > most_buffer_bytes(self, message))
        misuse("a buffer cannot have %llu bytes", (unsigned long long)length);
    if (options != STORAGE_SHARED)
        misuse("only buffers with shared storage are simulated");
}

static object *buffer_over(void *memory, uint64_t length, bool is_owned) {
    sim_buffer *self = object_new(&buffer_class);
    self->memory = memory;
    self->length = length;
    self->is_owned = is_owned;
    return &self->header;
}

static object *new_buffer(sim_device *self, selector message, uint64_t length, uint64_t options) {
    check_buffer(self, message, length, options);
    void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : buffer_over(memory, length, true);
}

static object *new_buffer_no_copy(sim_device *self, selector message, void *memory, uint64_t length,
                                  uint64_t options, object *deallocator) {
    check_buffer(self, message, length, options);
    if (((uintptr_t)memory | length) % (uint64_t)sysconf(_SC_PAGESIZE) || deallocator)
        misuse("a buffer with no copy takes whole pages, and here no deallocator");
    return role_number("wraps", 1) ? buffer_over(memory, length, false) : NULL;
}

// ---- MTLDevice ----

// 1 for an M1, and so on; 0 for a GPU that is not Apple's.
static int chip(void) {
    return role_number("m", 1);
}

static object *device_name(sim_device *self, selector message) {
    (void)self, (void)message;
    char name[48];
    snprintf(name, sizeof name, chip() ? "Played M%d" : "Played Radeon", chip());
    return autorelease(string_new(role_is_mac() ? name : "Metal simulator"));
}

static bool supports_family(sim_device *self, selector message, uint64_t family) {
    (void)self, (void)message;
    return family == FAMILY_METAL3 ||
           (chip() && ((family >= FAMILY_APPLE1 && family <= FAMILY_APPLE7) ||
                       (family == FAMILY_METAL4 && role_macos() >= 26)));
}

static uint64_t registry_id(sim_device *self, selector message) {
    (void)self, (void)message;
    return 1;
}

static void device_dealloc(void *self) {
    free(((sim_device *)self)->cache_folder);
}

static const method device_methods[] = {
    METHOD("name", "@", device_name),
    METHOD("registryID", "Q", registry_id),
    METHOD("supportsFamily:", "BQ", supports_family),
    METHOD("recommendedMaxWorkingSetSize", "Q", working_set_bytes),
    METHOD("maxBufferLength", "Q", most_buffer_bytes),
    METHOD("newCommandQueue", "@", device_new_queue),
    METHOD("newBufferWithLength:options:", "@QQ", new_buffer),
    METHOD("newBufferWithBytesNoCopy:length:options:deallocator:", "@^vQQ@", new_buffer_no_copy),
    METHOD("newLibraryWithSource:options:error:", "@@@^@", device_new_library),
    METHOD("newComputePipelineStateWithFunction:options:reflection:error:", "@@Q^@^@",
           device_new_pipeline),
    {0},
};

static const objc_class device_class = {"MTLDevice", sizeof(sim_device), device_methods,
                                        device_dealloc};

// A Mac gives the same device each time. A new one lets leaks be found when the last is released.
object *MTLCopyAllDevices(void) {
    object *all = array_new();
    array_give(all, object_new(&device_class));
    return all;
}

void simulator_use_cache(object *device, const char *folder) {
    sim_device *self = expect(device, &device_class, sel_registerName("simulator_use_cache"));
    free(self->cache_folder);
    self->cache_folder = *folder ? copy_string(folder) : NULL;
}
