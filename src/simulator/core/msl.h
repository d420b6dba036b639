// The simulator's core: it compiles Metal Shading Language with clang, and runs the kernels on the
// CPU. It knows nothing of Objective-C.
//
// A call that fails returns NULL or false, and sets `*message` to text that the caller frees.
// Libraries and pipelines may be used from any thread.
#ifndef ASSAY_SIMULATOR_MSL_H
#define ASSAY_SIMULATOR_MSL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The limits of Apple's GPUs, from the M1 on.
enum {
    MSL_SIMD_WIDTH = 32,
    MSL_MOST_THREADS = 1024,            // in a threadgroup
    MSL_MOST_THREADGROUP_BYTES = 32768, // its own arrays and its arguments together
    MSL_THREADGROUP_LENGTH_MULTIPLE = 16,
    MSL_BUFFER_SLOTS = 31,
    MSL_THREADGROUP_SLOTS = 31,
};

typedef struct msl_library msl_library;
typedef struct msl_pipeline msl_pipeline;

// ---- Libraries ----

typedef struct {
    const char *source;        // messages call it program_source, unless it has a #line
    const char *const *macros; // each "NAME=VALUE" or "NAME"
    int macro_count;
    int language_version;     // as __METAL_VERSION__ has it, such as 310; 0 is the newest, 400
    const char *cache_folder; // keeps what is compiled; NULL for a folder that lasts until exit
} msl_source;

// The numbers are MTLDataType's. A vector of n has its scalar's number + n - 1.
typedef enum {
    MSL_TYPE_OTHER = 0,
    MSL_TYPE_STRUCT = 1,
    MSL_TYPE_FLOAT = 3,
    MSL_TYPE_HALF = 16,
    MSL_TYPE_INT = 29,
    MSL_TYPE_UINT = 33,
    MSL_TYPE_SHORT = 37,
    MSL_TYPE_USHORT = 41,
    MSL_TYPE_CHAR = 45,
    MSL_TYPE_UCHAR = 49,
    MSL_TYPE_BOOL = 53,
    MSL_TYPE_LONG = 81,
    MSL_TYPE_ULONG = 85,
    MSL_TYPE_BFLOAT = 121,
} msl_type;

// A function constant. A library's own have no value; a caller's is found by name if it has one,
// and otherwise by index.
typedef struct {
    const char *name;
    int index;
    msl_type type;
    unsigned char value[32];
} msl_constant;

// On failure the message is the compiler's log, with the user's lines.
msl_library *msl_library_compile(const msl_source *source, char **message);
void msl_library_free(msl_library *library); // its pipelines stay valid

// Kernels, by their host_name if they have one.
int msl_library_function_count(const msl_library *library);
const char *msl_library_function_name(const msl_library *library, int index);

// Every function constant that the source declares.
int msl_library_constant_count(const msl_library *library);
const msl_constant *msl_library_constant(const msl_library *library, int index);

// ---- Pipelines ----

typedef enum { MSL_ARGUMENT_BUFFER, MSL_ARGUMENT_THREADGROUP } msl_argument_kind;

typedef struct {
    const char *name;
    msl_argument_kind kind;
    int index;              // of [[buffer(N)]] or [[threadgroup(N)]]
    bool is_writable;       // neither `constant` nor const
    bool is_reference;      // T & and not T *
    msl_type type;          // of what it points to
    size_t size, alignment; // of that; 0 and 1 for void
} msl_argument;

typedef struct {
    const msl_argument *arguments; // without those that a function constant leaves out
    int argument_count;
    size_t threadgroup_bytes; // of the kernel's own arrays
    int most_threads;         // [[max_total_threads_per_threadgroup]], or MSL_MOST_THREADS
} msl_reflection;

// Fails if there is no such kernel, a constant has the wrong type, or a limit is passed.
msl_pipeline *msl_pipeline_create(msl_library *library, const char *function,
                                  const msl_constant *constants, int constant_count,
                                  char **message);
void msl_pipeline_free(msl_pipeline *pipeline);
const msl_reflection *msl_pipeline_reflection(const msl_pipeline *pipeline);

// ---- Running ----

// The kernel gets `memory + offset`, and may touch [memory, memory + length) and nothing else.
typedef struct {
    void *memory; // NULL if nothing is bound
    size_t length, offset;
    bool is_read_only; // as setBytes' copy is, and a file that is mapped for reading
} msl_buffer;

typedef struct {
    uint32_t grid[3]; // in threadgroups, or in threads if `grid_is_threads` (dispatchThreads)
    bool grid_is_threads;
    uint32_t threads[3]; // of a threadgroup
    msl_buffer buffers[MSL_BUFFER_SLOTS];
    size_t threadgroup_lengths[MSL_THREADGROUP_SLOTS];
    double patience_s; // the processor time after which a threadgroup is taken to hang; 0 for 10 s
} msl_dispatch;

// Runs a dispatch to its end, on every core. Fails if it passes a limit or lacks an argument, or if
// the kernel faults: an access out of bounds or misaligned, a race on threadgroup memory, a barrier
// that not all reach, or a hang. The message then names the thread and the line.
bool msl_run(const msl_pipeline *pipeline, const msl_dispatch *dispatch, char **message);

#endif
