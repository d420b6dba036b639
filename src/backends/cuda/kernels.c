// The kernels that a device has loaded. They stay until it closes.
#include <stdlib.h>

#include "backends/cuda/cuda.h"
#include "backends/cuda/globals.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/library.h"
#include "runtime/custom.h"

struct loaded_kernel {
    loaded_kernel *next;
    uint64_t key;
    CUmodule module;
    CUfunction function;
    cuda_global *globals; // of a user's kernel
};

static uint64_t key_of(const dispatch *dispatch) {
    if (dispatch->custom)
        return dispatch->custom->key;
    uint64_t key = hash_string(hash_string(HASH_START, dispatch->source), dispatch->entry);
    for (int i = 0; i < dispatch->define_count; i++)
        key = hash_string(hash_string(key, dispatch->defines[i].name), dispatch->defines[i].value);
    return key;
}

static assay_status load_module(assay_device *device, const dispatch *dispatch,
                                loaded_kernel *kernel, text *symbol, assay_error *error) {
    cuda_device *gpu = device->state;
    double start_us = clock_us();
    text source = {0};
    if (!dispatch->custom)
        cuda_assemble(dispatch, &source);
    double assembled_us = clock_us();
    cubin code = {0};
    int architecture = device->capabilities.architecture;
    assay_status status = source.failed ? FAIL_NO_MEMORY(error)
                          : dispatch->custom
                              ? cuda_compile_custom(&gpu->compiler, dispatch->custom, architecture,
                                                    &code, symbol, error)
                              : cuda_compile(&gpu->compiler, source.data, architecture,
                                             device->cache_directory, &code, error);
    double compiled_us = clock_us();
    if (status == ASSAY_OK)
        status = CUDA_CALL(&gpu->driver, error, cuModuleLoadData, &kernel->module, code.data);
    if (status == ASSAY_OK && dispatch->custom)
        status = cuda_note_globals(&gpu->driver, gpu->own_stream, kernel->module, &code,
                                   &kernel->globals, error);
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

// The driver would read a user's arguments as whatever the kernel declares. One from before
// CUDA 12.4 cannot say what that is.
assay_status cuda_check_arguments(const custom_launch *launch, CUfunction function,
                                  assay_error *error) {
    static const library_symbol symbol = {"cuFuncGetParamInfo", 0};
    CUresult (*describe)(CUfunction, size_t, size_t *, size_t *);
    if (library_load("libcuda.so.1", &symbol, 1, &describe, NULL) != ASSAY_OK)
        return ASSAY_OK;
    int count = 0;
    for (size_t offset, bytes; describe(function, (size_t)count, &offset, &bytes) == CUDA_SUCCESS;
         count++) {
        if (count >= launch->argument_count)
            continue;
        const custom_argument *given = &launch->arguments[count];
        size_t given_bytes =
            given->home == CUSTOM_VALUES ? (size_t)given->bytes : sizeof(CUdeviceptr);
        if (bytes != given_bytes)
            return FAIL(error, ASSAY_ERROR_ARGUMENT,
                        "parameter %d of %s has %zu bytes, but is given %s, which has %zu",
                        count + 1, launch->entry, bytes, given->name, given_bytes);
    }
    if (count != launch->argument_count)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%s has %d parameters, but is given %d (%s)",
                    launch->entry, count, launch->argument_count,
                    custom_names(launch->arguments, launch->argument_count).string);
    return ASSAY_OK;
}

static assay_status load(assay_device *device, const dispatch *dispatch, loaded_kernel *kernel,
                         assay_error *error) {
    text symbol = {0};
    assay_status status = load_module(device, dispatch, kernel, &symbol, error);
    if (status == ASSAY_OK)
        status = find_entry(device, symbol.data ? symbol.data : dispatch->entry, kernel, error);
    text_free(&symbol);
    return status;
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
        kernel = malloc(sizeof *kernel);
        assay_status status =
            kernel ? load(device, dispatch, &fresh, error) : FAIL_NO_MEMORY(error);
        if (status != ASSAY_OK) {
            if (fresh.module)
                gpu->driver.cuModuleUnload(fresh.module);
            cuda_free_globals(fresh.globals);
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

assay_status cuda_reset_globals(assay_device *device, const dispatch *dispatch, bool *changed,
                                assay_error *error) {
    cuda_device *gpu = cuda_enter(device);
    pthread_mutex_lock(&gpu->kernels_lock);
    const loaded_kernel *kernel = gpu->kernels;
    while (kernel && kernel->key != key_of(dispatch))
        kernel = kernel->next;
    pthread_mutex_unlock(&gpu->kernels_lock);
    return cuda_leave(gpu, cuda_restore_globals(&gpu->driver, gpu->stream,
                                                kernel ? kernel->globals : NULL, changed, error));
}

void cuda_unload_kernels(cuda_device *self) {
    while (self->kernels) {
        loaded_kernel *kernel = self->kernels;
        self->kernels = kernel->next;
        self->driver.cuModuleUnload(kernel->module);
        cuda_free_globals(kernel->globals);
        free(kernel);
    }
}
