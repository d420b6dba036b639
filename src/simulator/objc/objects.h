// The simulator's stand-in for the Objective-C runtime, Foundation and Metal, so that the host code
// which a Mac runs is what runs here. It has little more than the methods that Assay calls.
//
// It ends the process for what Apple's would crash on, leak or let pass: an unknown selector, a
// wrong signature, a leak, a use after release, or a call that Metal's validation layer refuses.
// It shares no declaration with the back end, so that each is a check on the other.
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "simulator/core/msl.h"

typedef struct objc_selector *selector;
typedef struct objc_object object;
typedef void implementation(void);

typedef struct method {
    const char *name;      // NULL ends a list
    const char *signature; // the result and the parameters; any 64-bit integer is Q
    implementation *function;
    int since; // the first macOS to have it, if that matters
} method;

#define METHOD(name_, signature_, function_)                                                       \
    { .name = (name_), .signature = (signature_), .function = (implementation *)(function_) }

// A method that gives a field of its object.
// NOLINTBEGIN(bugprone-macro-parentheses): types
#define GETTER(class, result, field)                                                               \
    static result class##_##field(const class *self, selector message) {                           \
        (void)message;                                                                             \
        return (result)self->field;                                                                \
    }
// NOLINTEND(bugprone-macro-parentheses)

typedef struct objc_class {
    const char *name;
    size_t bytes;
    const method *methods;
    void (*dealloc)(void *self); // may be NULL
} objc_class;

struct objc_object {
    const objc_class *class;
    atomic_int references; // 0 once it is dead
    bool is_immortal;
    object *previous, *next; // among the living
};

#define IMMORTAL(class_)                                                                           \
    { .class = (class_), .references = 1, .is_immortal = true }

// ---- runtime.c ----

// What the library exports.
ASSAY_API object *objc_getClass(const char *name);
ASSAY_API const objc_class *object_getClass(object *self);
ASSAY_API selector sel_registerName(const char *name);
ASSAY_API implementation *class_getMethodImplementation(const objc_class *class, selector message);
ASSAY_API void *objc_autoreleasePoolPush(void);
ASSAY_API void objc_autoreleasePoolPop(void *pool);
ASSAY_API object *MTLCopyAllDevices(void);

// C cannot tell a method how it was called, so the caller says beforehand.
ASSAY_API void simulator_declare(selector message, const char *signature);
ASSAY_API void simulator_use_cache(object *device, const char *folder);

// For tests.
ASSAY_API int simulator_count_objects(void);
ASSAY_API int simulator_count_commits(void);

_Noreturn void misuse(const char *format, ...) PRINTF_LIKE(1);

// These end the process if there is no memory, as Apple's runtime does.
void *object_new(const objc_class *class);
void *allocate_zeros(size_t count, size_t bytes);
char *copy_string(const char *string);

// Each takes NULL.
void *retain(void *self);
void release(void *self);
void *autorelease(void *self);

// An argument of a message, which must be a live object of that class.
void *expect(object *argument, const objc_class *class, selector message);

// ---- foundation.c: what these make is the caller's ----

extern const objc_class string_class;
extern object string_maker, process_maker;

object *string_new(const char *text);
const char *string_text(object *given, selector message);

object *array_new(void);
void array_give(object *given, void *item); // with the caller's reference to it
object *dictionary_of(object *values);      // likewise

object *error_new(const char *description);

// Sets `*out`, unless that is NULL, to an autoreleased error, and frees the description.
object *fail_with(object **out, char *description);

// ---- role.c ----

// The Mac that $ASSAY_METAL_MAC asks the simulator to play: see docs/metal.md.
bool role_is_mac(void);
int role_number(const char *name, int usual);

// Whether it has NAME=TEXT, for some TEXT that is in `source`.
bool role_names_source(const char *name, const char *source);

static inline int role_macos(void) {
    return role_number("macos", 26);
}

// ---- device.c ----

typedef struct sim_device {
    object header;
    char *cache_folder; // NULL for none
} sim_device;

typedef struct sim_buffer {
    object header;
    uint8_t *memory;
    size_t length;
    bool is_owned;
} sim_buffer;

extern const objc_class buffer_class;

// ---- library.c ----

typedef struct sim_pipeline {
    object header;
    msl_pipeline *core;
    int most_threads;
    bool is_wrong, is_faulty; // by the role
} sim_pipeline;

extern const objc_class pipeline_class;
extern object options_maker, constants_maker;

object *device_new_library(sim_device *self, selector message, object *source, object *options,
                           object **error);
object *device_new_pipeline(sim_device *self, selector message, object *given, uint64_t options,
                            object **reflected, object **error);

// ---- commands.c ----

object *device_new_queue(sim_device *self, selector message);
