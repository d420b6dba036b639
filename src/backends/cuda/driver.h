// The part of the CUDA driver API that Assay uses, declared here so that building needs no toolkit.
// Names and numbers are those of NVIDIA's cuda.h.
#pragma once

#include "base/error.h"

typedef int CUresult, CUdevice;
typedef uint64_t CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
typedef struct CUgraphExec_st *CUgraphExec;

enum {
    CUDA_SUCCESS = 0,
    CUDA_ERROR_OUT_OF_MEMORY = 2,

    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_WARP_SIZE = 10,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_INTEGRATED = 18,
    CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE = 38,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,

    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,

    CU_FUNC_ATTRIBUTE_NUM_REGS = 4,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,

    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_EVENT_RECORD_EXTERNAL = 1,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION = 4,
    CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,

    CU_TENSOR_MAP_DATA_TYPE_UINT8 = 0,
    CU_TENSOR_MAP_DATA_TYPE_UINT16 = 1,
    CU_TENSOR_MAP_DATA_TYPE_FLOAT32 = 7,
    CU_TENSOR_MAP_SWIZZLE_128B = 3,
    CU_TENSOR_MAP_L2_PROMOTION_L2_256B = 3,
};

typedef struct CUtensorMap {
    _Alignas(64) uint64_t opaque[16];
} CUtensorMap;

typedef struct CUlaunchAttribute {
    int id;
    _Alignas(8) int value[16];
} CUlaunchAttribute;

typedef struct CUlaunchConfig {
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
    CUlaunchAttribute *attributes;
    unsigned attribute_count;
} CUlaunchConfig;

// Each function's name, the version suffix of its symbol, and its parameters.
// clang-format off
#define CUDA_FUNCTIONS(X)                                                                          \
    X(cuInit, "", unsigned)                                                                        \
    X(cuDriverGetVersion, "", int *)                                                               \
    X(cuGetErrorString, "", CUresult, const char **)                                               \
    X(cuDeviceGetCount, "", int *)                                                                 \
    X(cuDeviceGet, "", CUdevice *, int)                                                            \
    X(cuDeviceGetName, "", char *, int, CUdevice)                                                  \
    X(cuDeviceGetPCIBusId, "", char *, int, CUdevice)                                              \
    X(cuDeviceGetAttribute, "", int *, int, CUdevice)                                              \
    X(cuMemGetInfo, "_v2", size_t *, size_t *) \
    X(cuDeviceTotalMem, "_v2", size_t *, CUdevice)                                                 \
    X(cuDevicePrimaryCtxRetain, "", CUcontext *, CUdevice)                                         \
    X(cuDevicePrimaryCtxRelease, "_v2", CUdevice)                                                  \
    X(cuCtxPushCurrent, "_v2", CUcontext)                                                          \
    X(cuCtxPopCurrent, "_v2", CUcontext *)                                                         \
    X(cuCtxSynchronize, "", void)                                                                  \
    X(cuMemAlloc, "_v2", CUdeviceptr *, size_t)                                                    \
    X(cuMemFree, "_v2", CUdeviceptr)                                                               \
    X(cuPointerGetAttribute, "", void *, int, CUdeviceptr)                                         \
    X(cuMemcpyHtoDAsync, "_v2", CUdeviceptr, const void *, size_t, CUstream)                       \
    X(cuMemcpyDtoHAsync, "_v2", void *, CUdeviceptr, size_t, CUstream)                             \
    X(cuMemcpyDtoDAsync, "_v2", CUdeviceptr, CUdeviceptr, size_t, CUstream)                        \
    X(cuMemsetD32Async, "", CUdeviceptr, unsigned, size_t, CUstream)                               \
    X(cuStreamCreate, "", CUstream *, unsigned)                                                    \
    X(cuStreamDestroy, "_v2", CUstream)                                                            \
    X(cuStreamSynchronize, "", CUstream)                                                           \
    X(cuStreamBeginCapture, "_v2", CUstream, int)                                                  \
    X(cuStreamIsCapturing, "", CUstream, int *)                                                    \
    X(cuStreamEndCapture, "", CUstream, CUgraph *)                                                 \
    X(cuGraphInstantiateWithFlags, "", CUgraphExec *, CUgraph, unsigned long long)                 \
    X(cuGraphLaunch, "", CUgraphExec, CUstream)                                                    \
    X(cuGraphDestroy, "", CUgraph)                                                                 \
    X(cuGraphExecDestroy, "", CUgraphExec)                                                         \
    X(cuEventCreate, "", CUevent *, unsigned)                                                      \
    X(cuEventDestroy, "_v2", CUevent)                                                              \
    X(cuEventRecordWithFlags, "", CUevent, CUstream, unsigned)                                     \
    X(cuEventSynchronize, "", CUevent)                                                             \
    X(cuEventElapsedTime, "", float *, CUevent, CUevent)                                           \
    X(cuModuleLoadData, "", CUmodule *, const void *)                                              \
    X(cuModuleUnload, "", CUmodule)                                                                \
    X(cuModuleGetFunction, "", CUfunction *, CUmodule, const char *)                               \
    X(cuFuncGetAttribute, "", int *, int, CUfunction)                                              \
    X(cuFuncSetAttribute, "", CUfunction, int, int)                                                \
    X(cuOccupancyMaxActiveClusters, "", int *, CUfunction, const CUlaunchConfig *)                 \
    X(cuTensorMapEncodeTiled, "", CUtensorMap *, int, uint32_t, CUdeviceptr, const uint64_t *,     \
      const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)                    \
    X(cuLaunchKernelEx, "", const CUlaunchConfig *, CUfunction, void **, void **)
// clang-format on

typedef struct cuda_driver {
#define DECLARE(name, suffix, ...) CUresult (*name)(__VA_ARGS__); // NOLINT(bugprone-macro-*)
    CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
    int version; // of CUDA: 13000 for 13.0
} cuda_driver;

// Loads and starts the driver.
assay_status cuda_driver_load(cuda_driver *self, assay_error *error);

// Turns the result of the function `name` into a status.
assay_status cuda_status(const cuda_driver *self, CUresult result, const char *name,
                         assay_error *error);

#define CUDA_CALL(driver, error, name, ...)                                                        \
    cuda_status(driver, (driver)->name(__VA_ARGS__), #name, error)
