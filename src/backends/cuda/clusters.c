// A cluster stays within one group of multiprocessors. Chips differ in their groups, of which the
// driver tells only how many clusters of a given kernel fit.
#include "backends/cuda/cuda.h"

static const char empty_kernel[] =
    ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n";

static int count_clusters(const cuda_driver *driver, CUmodule module, int shared_bytes) {
    CUlaunchAttribute size = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                              .value = {LARGEST_CLUSTER, 1, 1}};
    CUlaunchConfig config = {.grid = {LARGEST_CLUSTER, 1, 1},
                             .block = {1, 1, 1},
                             .shared_bytes = (unsigned)shared_bytes,
                             .attributes = &size,
                             .attribute_count = 1};
    CUfunction function;
    int count;
    if (driver->cuModuleGetFunction(&function, module, "empty") != CUDA_SUCCESS ||
        driver->cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   shared_bytes) != CUDA_SUCCESS ||
        driver->cuOccupancyMaxActiveClusters(&count, function, &config) != CUDA_SUCCESS)
        return 0;
    return count;
}

int cuda_clustered_units(const cuda_driver *driver, const capabilities *device) {
    CUmodule module;
    if (device->architecture != 90 ||
        driver->cuModuleLoadData(&module, empty_kernel) != CUDA_SUCCESS)
        return 0;
    int count = count_clusters(driver, module, device->shared_bytes);
    driver->cuModuleUnload(module);
    return LARGEST_CLUSTER * count;
}
