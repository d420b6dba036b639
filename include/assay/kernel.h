// Your own WGSL, Metal or CUDA, compiled for a device and launched in a batch among the built-in
// ops.
//
// Assay validates the ranges that a launch is given. It cannot keep CUDA or Metal within them.
#ifndef ASSAY_KERNEL_H
#define ASSAY_KERNEL_H

#include <assay/assay.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct assay_kernel assay_kernel;

typedef struct assay_kernel_source {
    uint32_t size;              // sizeof(assay_kernel_source)
    const char *code;           // in the language of the device's back end
    const char *name;           // what the compiler's messages call it; NULL: "source"
    const char *entry;          // C++ names too, such as "sgemm<64>"; NULL: the only one
    const char *const *options; // for NVRTC or Metal, then NULL; may be NULL
} assay_kernel_source;

#define ASSAY_KERNEL(...) (&(assay_kernel_source){.size = sizeof(assay_kernel_source), __VA_ARGS__})

// Compiles the source, and keeps no pointer into it. Returns NULL on failure.
ASSAY_API assay_kernel *assay_kernel_new(assay_device *device, const assay_kernel_source *source,
                                         assay_error *error);
ASSAY_API void assay_kernel_free(assay_kernel *kernel);

#define ASSAY_MAX_ARGUMENTS 24 // of which 12 may be buffers

// A range of a buffer, or a value. In CUDA each is a parameter, and in Metal the next
// [[buffer(N)]]. In WGSL the buffers go to the storage bindings in order of group and binding, and
// the one value goes to the uniform binding.
typedef struct assay_argument {
    assay_buffer *buffer;
    const void *value; // instead of `buffer`; copied when the launch is recorded
    size_t offset;     // on WebGPU a multiple of 256, and on Metal of 4
    size_t bytes;      // of the value, or of the range, where 0 is the rest of the buffer
    bool read_only;    // a promise, without which a range may not overlap another
} assay_argument;

typedef struct assay_launch {
    uint32_t size; // sizeof(assay_launch)
    assay_kernel *kernel;
    uint32_t grid[3];                              // workgroups or blocks; 0 counts as 1
    uint32_t block[3];                             // CUDA and Metal: threads in a block, likewise
    int shared_bytes;                              // CUDA: dynamic; Metal: [[threadgroup(0)]]
    assay_argument arguments[ASSAY_MAX_ARGUMENTS]; // up to the first with no buffer and no value
} assay_launch;

#define ASSAY_LAUNCH(...) (&(assay_launch){.size = sizeof(assay_launch), __VA_ARGS__})

// As assay_batch_add. The batch keeps the kernel and the buffers alive.
ASSAY_API assay_status assay_batch_launch(assay_batch *batch, const assay_launch *launch);

#ifdef __cplusplus
}
#endif

#endif
