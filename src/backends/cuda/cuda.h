// The CUDA back end: what its files share.
#pragma once

#include "backends/cuda/custom.h"
#include "backends/cuda/driver.h"
#include "backends/cuda/ops.h"

extern const backend cuda_backend;

typedef struct loaded_kernel loaded_kernel;
typedef struct cuda_launchers cuda_launchers;
typedef struct chain_list chain_list; // see resident/chain.h

typedef struct cuda_device {
    cuda_driver driver;
    cuda_compiler compiler;
    CUdevice handle;
    int ordinal;
    CUcontext context; // the primary one, so that pointers from other libraries work here
    CUstream own_stream;
    CUstream side_stream; // for reading flags
    CUstream _Atomic stream;
    pthread_mutex_t kernels_lock;
    loaded_kernel *kernels;
    cuda_launchers *launchers; // NULL until there is one
} cuda_device;

// Calls into the driver go between these two, which leave the thread's own context as it was.
static inline cuda_device *cuda_enter(const assay_device *device) {
    cuda_device *self = device->state;
    self->driver.cuCtxPushCurrent(self->context);
    return self;
}

static inline assay_status cuda_leave(const cuda_device *self, assay_status status) {
    self->driver.cuCtxPopCurrent(&(CUcontext){0});
    return status;
}

// What plans may assume of an architecture; the device fills in its own counts.
capabilities cuda_capabilities(int architecture, int compute_units, int shared_bytes);

// clusters.c: asks the driver, in the current context. 0 if it does not say.
enum { LARGEST_CLUSTER = 8 };
int cuda_clustered_units(const cuda_driver *driver, const capabilities *device);

enum { WARP = 32 };

#define NEEDS_HOPPER "needs Hopper (sm_90)"

// clocks.c
device_clocks cuda_read_clocks(assay_device *device);

// kernels.c: these two compile and load what the device does not have yet. A program's kernels are
// compiled side by side, with those of its chains in place of their steps'.
assay_status cuda_load_kernels(const program *program, const chain_list *chains,
                               assay_error *error);
assay_status cuda_find_kernel(assay_device *device, const dispatch *dispatch, CUfunction *result,
                              assay_error *error);
assay_status cuda_describe(assay_device *device, const dispatch *dispatch,
                           assay_dispatch_info *info, assay_error *error);
// These two are for a user's entry that has been loaded.
assay_status cuda_check_arguments(assay_device *device, const dispatch *dispatch,
                                  assay_error *error);
const cubin *cuda_find_library(assay_device *device, const dispatch *dispatch);
custom_target cuda_custom_target(const assay_device *device); // which may be a stand-in
assay_status cuda_reset_globals(assay_device *device, const dispatch *dispatch, bool *changed,
                                assay_error *error);
void cuda_unload_kernels(cuda_device *self);

// memory.c
assay_status cuda_allocate(assay_buffer *buffer, assay_error *error);
assay_status cuda_adopt(assay_buffer *buffer, assay_error *error);
void cuda_release(assay_buffer *buffer);
assay_status cuda_write(assay_buffer *buffer, size_t offset, const void *data, size_t bytes,
                        assay_error *error);
assay_status cuda_read(assay_buffer *buffer, size_t offset, void *data, size_t bytes,
                       assay_error *error);
assay_status cuda_copy(assay_buffer *buffer, size_t to, size_t from, size_t bytes,
                       assay_error *error);

// As `struct tensor` in common/tensor.cuh.
typedef struct tensor_argument {
    CUdeviceptr data;
    int64_t scales_offset;
    int64_t strides[ASSAY_MAX_RANK]; // the last axis comes last, whatever the rank
} tensor_argument;

// As that struct in common/scaled.cuh.
typedef struct scaled_argument {
    tensor_argument values, scales;
    int32_t row_shift;
} scaled_argument;

// Those that go with a tensor as one argument; NULL if it has none.
const view *cuda_scales_of(const problem *problem, argument tensor);

typedef union kernel_argument {
    tensor_argument tensor;
    scaled_argument scaled;
    CUtensorMap tile_map;
    CUdeviceptr pointer;
    int32_t i32;
    int64_t i64;
    float f32;
} kernel_argument;

// program.c
typedef struct custom_pointers {
    CUdeviceptr addresses[CUSTOM_MAX_ARGUMENTS]; // of the tensors; 0 for a value
    void *pointers[CUSTOM_MAX_ARGUMENTS];        // to one of those, or to a value
} custom_pointers;

void cuda_point_to_arguments(const program *program, const step *step, const custom_launch *custom,
                             custom_pointers *result);
kernel_argument cuda_resolve(const program *program, const step *step, argument given);
// `early` lets it start before the kernel ahead of it has ended.
assay_status cuda_launch(assay_device *device, const dispatch *dispatch, CUfunction function,
                         void **arguments, CUstream stream, bool early, assay_error *error);
assay_status cuda_prepare(program *program, assay_error *error);
assay_status cuda_submit(program *program, assay_error *error);
assay_status cuda_wait(program *program, double *times_us, assay_error *error);
assay_status cuda_read_flag(program *program, int32_t *flag, assay_error *error);
void cuda_discard(program *program);

extern const variant cuda_probes[];
