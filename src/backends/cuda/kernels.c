// The kernels that a device has loaded. They stay until it closes.
#include <stdlib.h>

#include "backends/cuda/cuda.h"
#include "base/clock.h"
#include "base/hash.h"

struct loaded_kernel {
    loaded_kernel *next;
    uint64_t key;
    CUmodule module;
    CUfunction function;
};

static uint64_t key_of(const dispatch *dispatch) {
    uint64_t key = hash_string(hash_string(HASH_START, dispatch->source), dispatch->entry);
    for (int i = 0; i < dispatch->define_count; i++)
        key = hash_string(hash_string(key, dispatch->defines[i].name), dispatch->defines[i].value);
    return key;
}

static assay_status load_module(assay_device *device, const dispatch *dispatch, CUmodule *module,
                                assay_error *error) {
    cuda_device *gpu = device->state;
    double start_us = clock_us();
    text source = {0};
    cuda_assemble(dispatch, &source);
    double assembled_us = clock_us();
    cubin code = {0};
    assay_status status =
        source.failed ? FAIL_NO_MEMORY(error)
                      : cuda_compile(&gpu->compiler, source.data, device->capabilities.architecture,
                                     device->cache_directory, &code, error);
    double compiled_us = clock_us();
    if (status == ASSAY_OK)
        status = CUDA_CALL(&gpu->driver, error, cuModuleLoadData, module, code.data);
    if (status == ASSAY_OK)
        device_account(device, (assay_device_profile){.cache_hits = code.was_cached,
                                                      .source_bytes = (int64_t)source.length,
                                                      .assemble_us = assembled_us - start_us,
                                                      .compile_us = compiled_us - assembled_us,
                                                      .pipeline_us = clock_us() - compiled_us});
    free(code.data);
    text_free(&source);
    return status;
}

static assay_status find_entry(assay_device *device, const char *entry, loaded_kernel *kernel,
                               assay_error *error) {
    const cuda_driver *driver = &((cuda_device *)device->state)->driver;
    TRY(CUDA_CALL(driver, error, cuModuleGetFunction, &kernel->function, kernel->module, entry));
    // A kernel gets more than 48 KiB of shared memory only if it asks.
    int declared = 0;
    driver->cuFuncGetAttribute(&declared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel->function);
    return CUDA_CALL(driver, error, cuFuncSetAttribute, kernel->function,
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                     device->capabilities.shared_bytes - declared);
}

static assay_status find_or_load(assay_device *device, const dispatch *dispatch, CUfunction *result,
                                 assay_error *error) {
    cuda_device *gpu = device->state;
    uint64_t key = key_of(dispatch);
    loaded_kernel *kernel = gpu->kernels;
    while (kernel && kernel->key != key)
        kernel = kernel->next;
    if (!kernel) {
        loaded_kernel fresh = {.next = gpu->kernels, .key = key};
        TRY(load_module(device, dispatch, &fresh.module, error));
        kernel = malloc(sizeof *kernel);
        assay_status status =
            kernel ? find_entry(device, dispatch->entry, &fresh, error) : FAIL_NO_MEMORY(error);
        if (status != ASSAY_OK) {
            gpu->driver.cuModuleUnload(fresh.module);
            free(kernel);
            return status;
        }
        *kernel = fresh;
        gpu->kernels = kernel;
    }
    *result = kernel->function;
    return ASSAY_OK;
}

assay_status cuda_find_kernel(assay_device *device, const dispatch *dispatch, CUfunction *result,
                              assay_error *error) {
    cuda_device *gpu = device->state;
    pthread_mutex_lock(&gpu->kernels_lock);
    assay_status status = find_or_load(device, dispatch, result, error);
    pthread_mutex_unlock(&gpu->kernels_lock);
    return error_context(error, status, "kernel %s", dispatch->entry);
}

assay_status cuda_describe(assay_device *device, const dispatch *dispatch,
                           assay_dispatch_info *info, assay_error *error) {
    cuda_device *gpu = cuda_enter(device);
    const cuda_driver *driver = &gpu->driver;
    CUfunction function = NULL;
    assay_status status = cuda_find_kernel(device, dispatch, &function, error);
    if (status == ASSAY_OK) {
        driver->cuDeviceGetAttribute(&info->max_threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
                                     gpu->handle);
        driver->cuDeviceGetAttribute(&info->subgroup_width, CU_DEVICE_ATTRIBUTE_WARP_SIZE,
                                     gpu->handle);
        driver->cuFuncGetAttribute(&info->registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function);
        driver->cuFuncGetAttribute(&info->static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                                   function);
    }
    return cuda_leave(gpu, status);
}

void cuda_unload_kernels(cuda_device *self) {
    while (self->kernels) {
        loaded_kernel *kernel = self->kernels;
        self->kernels = kernel->next;
        self->driver.cuModuleUnload(kernel->module);
        free(kernel);
    }
}
