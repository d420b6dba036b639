// Apple's frameworks from C, through the Objective-C runtime: a typed function for each message
// that the back end sends. Selectors, types and numbers are as in Apple's metal-cpp headers.
//
// Off a Mac the simulator stands in for all of it, and holds each message to its signature here.
// As in Objective-C, a message to NULL does nothing and gives 0. The caller owns what comes of a
// selector that begins with "new"; the rest lasts until the pool is drained.
#pragma once

#include "base/error.h"

typedef struct objc_object *id;
typedef struct objc_selector *selector;
typedef void objc_method(void);

typedef uint64_t ns_uint; // NSUInteger, NSInteger, and the enums
typedef bool ns_bool;
typedef const char *c_string;
typedef void *pointer;
typedef id *id_out;

typedef struct mtl_size {
    ns_uint width, height, depth;
} mtl_size;

typedef struct ns_version {
    ns_uint major, minor, patch;
} ns_version;

enum { NS_UTF8 = 4 };
enum { MTL_FAMILY_APPLE7 = 1007, MTL_FAMILY_METAL4 = 5002 };
enum { MTL_STORAGE_SHARED = 0 };
enum { MTL_MATH_SAFE = 0, MTL_FUNCTIONS_PRECISE = 1 };
enum { MTL_PIPELINE_BINDING_INFO = 1, MTL_PIPELINE_BUFFER_TYPE_INFO = 2 };
enum { MTL_BINDING_BUFFER = 0, MTL_BINDING_THREADGROUP = 1 };
enum { MTL_STATUS_COMPLETED = 4, MTL_STATUS_ERROR = 5 };

// X(result, name, selector, parameters...) gives send_NAME(receiver, parameters...).
#define OBJC_QUESTIONS(X)                                                                          \
    X(id, new, "new")                                                                              \
    X(id, retain, "retain")                                                                        \
    X(ns_bool, responds_to, "respondsToSelector:", selector)                                       \
    X(id, string_with, "stringWithCString:encoding:", c_string, ns_uint)                           \
    X(c_string, utf8, "UTF8String")                                                                \
    X(ns_uint, count, "count")                                                                     \
    X(id, object_at, "objectAtIndex:", ns_uint)                                                    \
    X(id, all_values, "allValues")                                                                 \
    X(id, description, "localizedDescription")                                                     \
    X(id, process_info, "processInfo")                                                             \
    X(id, system_version, "operatingSystemVersionString")                                          \
    X(ns_bool, system_is_at_least, "isOperatingSystemAtLeastVersion:", ns_version)                 \
    X(id, name, "name")                                                                            \
    X(ns_bool, supports_family, "supportsFamily:", ns_uint)                                        \
    X(ns_uint, working_set_bytes, "recommendedMaxWorkingSetSize")                                  \
    X(ns_uint, most_buffer_bytes, "maxBufferLength")                                               \
    X(ns_uint, registry_id, "registryID")                                                          \
    X(id, new_queue, "newCommandQueue")                                                            \
    X(id, new_buffer, "newBufferWithLength:options:", ns_uint, ns_uint)                            \
    X(id, new_buffer_over, "newBufferWithBytesNoCopy:length:options:deallocator:", pointer,        \
      ns_uint, ns_uint, id)                                                                        \
    X(pointer, contents, "contents")                                                               \
    X(id, new_library, "newLibraryWithSource:options:error:", id, id, id_out)                      \
    X(id, function_names, "functionNames")                                                         \
    X(id, new_function, "newFunctionWithName:", id)                                                \
    X(id, new_specialised, "newFunctionWithName:constantValues:error:", id, id, id_out)            \
    X(id, function_constants, "functionConstantsDictionary")                                       \
    X(id, new_pipeline, "newComputePipelineStateWithFunction:options:reflection:error:", id,       \
      ns_uint, id_out, id_out)                                                                     \
    X(ns_uint, most_threads, "maxTotalThreadsPerThreadgroup")                                      \
    X(ns_uint, simd_width, "threadExecutionWidth")                                                 \
    X(ns_uint, threadgroup_bytes, "staticThreadgroupMemoryLength")                                 \
    X(id, bindings, "bindings")                                                                    \
    X(ns_uint, type, "type")                                                                       \
    X(ns_uint, index, "index")                                                                     \
    X(ns_bool, is_used, "isUsed")                                                                  \
    X(ns_uint, data_bytes, "bufferDataSize")                                                       \
    X(ns_uint, data_type, "bufferDataType")                                                        \
    X(id, command_buffer, "commandBuffer")                                                         \
    X(id, compute_encoder, "computeCommandEncoder")                                                \
    X(ns_uint, status, "status")                                                                   \
    X(id, error, "error")                                                                          \
    X(double, start_seconds, "GPUStartTime")                                                       \
    X(double, end_seconds, "GPUEndTime")

#define OBJC_ORDERS(X)                                                                             \
    X(void, release, "release")                                                                    \
    X(void, set_fast_math, "setFastMathEnabled:", ns_bool)                                         \
    X(void, set_math_mode, "setMathMode:", ns_uint)                                                \
    X(void, set_math_functions, "setMathFloatingPointFunctions:", ns_uint)                         \
    X(void, set_language_version, "setLanguageVersion:", ns_uint)                                  \
    X(void, set_constant, "setConstantValue:type:atIndex:", pointer, ns_uint, ns_uint)             \
    X(void, set_pipeline, "setComputePipelineState:", id)                                          \
    X(void, set_buffer, "setBuffer:offset:atIndex:", id, ns_uint, ns_uint)                         \
    X(void, set_bytes, "setBytes:length:atIndex:", pointer, ns_uint, ns_uint)                      \
    X(void, set_threadgroup_bytes, "setThreadgroupMemoryLength:atIndex:", ns_uint, ns_uint)        \
    X(void, dispatch_groups, "dispatchThreadgroups:threadsPerThreadgroup:", mtl_size, mtl_size)    \
    X(void, dispatch_threads, "dispatchThreads:threadsPerThreadgroup:", mtl_size, mtl_size)        \
    X(void, end_encoding, "endEncoding")                                                           \
    X(void, commit, "commit")                                                                      \
    X(void, wait, "waitUntilCompleted")

// OBJC_EACH(F, selector, types...) is F(type, name) for each of up to four parameters.
#define OBJC_EACH(F, ...)                                                                          \
    OBJC_SIXTH(__VA_ARGS__, OBJC_4, OBJC_3, OBJC_2, OBJC_1, OBJC_0, 0)(F, __VA_ARGS__)
#define OBJC_SIXTH(a, b, c, d, e, sixth, ...) sixth
#define OBJC_0(F, s)
#define OBJC_1(F, s, A) F(A, a)
#define OBJC_2(F, s, A, B) F(A, a) F(B, b)
#define OBJC_3(F, s, A, B, C) F(A, a) F(B, b) F(C, c)
#define OBJC_4(F, s, A, B, C, D) F(A, a) F(B, b) F(C, c) F(D, d)

#define OBJC_NUMBER(result, name, ...) MESSAGE_##name,
enum { OBJC_QUESTIONS(OBJC_NUMBER) OBJC_ORDERS(OBJC_NUMBER) MESSAGE_COUNT };

typedef struct objc_runtime {
    id (*find_class)(const char *name);
    id (*class_of)(id object);
    selector (*register_name)(const char *name);
    objc_method *(*find_method)(id class, selector message);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    id (*copy_devices)(void);

    // Only the simulator has these two.
    void (*declare)(selector message, const char *signature);
    void (*use_cache)(id device, const char *folder);

    selector selectors[MESSAGE_COUNT];
} objc_runtime;

// Valid once objc_load has succeeded. There is one for the process, as there is one runtime.
extern objc_runtime objc;

assay_status objc_load(assay_error *error);

// Whether this is a Mac, or the simulator has been told to play one.
bool objc_is_mac(void);

// NOLINTBEGIN(bugprone-macro-parentheses): types, and lists of arguments
#define OBJC_PARAMETER(type, name) , type name
#define OBJC_ARGUMENT(type, name) , name
#define OBJC_CALL(result, name, ...)                                                               \
    ((result(*)(id, selector OBJC_EACH(OBJC_PARAMETER, __VA_ARGS__)))objc.find_method(             \
        objc.class_of(self), objc.selectors[MESSAGE_##name]))(                                     \
        self, objc.selectors[MESSAGE_##name] OBJC_EACH(OBJC_ARGUMENT, __VA_ARGS__))
#define OBJC_ASK(result, name, ...)                                                                \
    static inline result send_##name(id self OBJC_EACH(OBJC_PARAMETER, __VA_ARGS__)) {             \
        return self ? OBJC_CALL(result, name, __VA_ARGS__) : (result)0;                            \
    }
#define OBJC_TELL(result, name, ...)                                                               \
    static inline void send_##name(id self OBJC_EACH(OBJC_PARAMETER, __VA_ARGS__)) {               \
        if (self)                                                                                  \
            OBJC_CALL(result, name, __VA_ARGS__);                                                  \
    }
// NOLINTEND(bugprone-macro-parentheses)

OBJC_QUESTIONS(OBJC_ASK)
OBJC_ORDERS(OBJC_TELL)

// NULL if it is not UTF-8.
static inline id ns_string(const char *string) {
    return send_string_with(objc.find_class("NSString"), string, NS_UTF8);
}

// An NSString's text, until the pool is drained; never NULL.
static inline const char *ns_text(id string) {
    const char *text = send_utf8(string);
    return text ? text : "";
}

static inline const char *ns_error_text(id error) {
    return error ? ns_text(send_description(error)) : "Metal gave no reason";
}
