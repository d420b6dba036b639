#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "backends/cuda/cuda.h"
#include "backends/cuda/language/language.h"
#include "backends/cuda/launcher.h"
#include "base/machine.h"

enum { DEPENDENT_LAUNCH_IN_GRAPHS = 12030 };

capabilities cuda_capabilities(int architecture, int compute_units, int shared_bytes) {
    return (capabilities){.compute_units = compute_units,
                          .clustered_units = compute_units * 10 / 11, // until the driver says
                          .architecture = architecture,
                          .shared_bytes = shared_bytes,
                          .dependent_launch = architecture >= 90,
                          .packing = PACKING_FRAGMENTS};
}

static int attribute(const cuda_device *self, int which) {
    int value = 0;
    self->driver.cuDeviceGetAttribute(&value, which, self->handle);
    return value;
}

// Describes a GPU as far as it can, and fails if it cannot be used.
static assay_status inspect(cuda_device *self, assay_device_info *info, capabilities *abilities,
                            assay_error *error) {
    const cuda_driver *driver = &self->driver;
    TRY(CUDA_CALL(driver, error, cuDeviceGet, &self->handle, self->ordinal));
    size_t memory_bytes = 0;
    driver->cuDeviceTotalMem(&memory_bytes, self->handle);
    driver->cuDeviceGetName(info->name, sizeof info->name, self->handle);
    info->is_gpu = true;
    info->multiplies_bf16 = true;
    info->memory_bytes = memory_bytes;
    info->cache_bytes = (uint64_t)attribute(self, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
    info->compute_units = attribute(self, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);

    int architecture = 10 * attribute(self, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(self, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    *abilities =
        cuda_capabilities(architecture, info->compute_units,
                          attribute(self, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
    abilities->dependent_launch &= driver->version >= DEPENDENT_LAUNCH_IN_GRAPHS;
    info->multiplies_f8 = architecture == 90;
    if (architecture < OLDEST_ARCHITECTURE)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE,
                    "it is sm_%d, and the kernels need sm_%d or later", architecture,
                    OLDEST_ARCHITECTURE);
    TRY(cuda_compiler_choose(&self->compiler, driver->version, architecture, error));
    snprintf(info->details, sizeof info->details, "sm_%d, CUDA %d.%d, NVRTC %d.%d", architecture,
             driver->version / 1000, driver->version % 1000 / 10, self->compiler.major,
             self->compiler.minor);
    cuda_target target = cuda_target_for(&self->compiler, architecture);
    if (target.is_ptx)
        string_append(info->details, sizeof info->details, ", through PTX for %s", target.name);
    return ASSAY_OK;
}

static assay_status count_gpus(cuda_driver *driver, int *count, assay_error *error) {
    TRY(cuda_driver_load(driver, error));
    if (driver->cuDeviceGetCount(count) != CUDA_SUCCESS || *count == 0)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "the NVIDIA driver found no GPU");
    return ASSAY_OK;
}

static void list(assay_device_visitor *visit, void *user) {
    cuda_device gpu = {0};
    assay_error error;
    int count = 0;
    if (count_gpus(&gpu.driver, &count, &error) != ASSAY_OK) {
        assay_device_info info = device_info_new(&cuda_backend, -1);
        string_append(info.unavailable, sizeof info.unavailable, "%s", error.message);
        info.is_gpu = access("/dev/nvidiactl", F_OK) == 0;
        string_append(info.name, sizeof info.name, "%s", info.is_gpu ? "An NVIDIA GPU" : "");
        visit(&info, user);
    }
    for (; gpu.ordinal < count; gpu.ordinal++) {
        assay_device_info info = device_info_new(&cuda_backend, gpu.ordinal);
        if (inspect(&gpu, &info, &(capabilities){0}, &error) != ASSAY_OK)
            string_append(info.unavailable, sizeof info.unavailable, "%s", error.message);
        visit(&info, user);
    }
}

static assay_status open_device(assay_device *device, int index,
                                const assay_device_options *options, assay_error *error) {
    cuda_device *self = device->state = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    pthread_mutex_init(&self->kernels_lock, NULL);
    const cuda_driver *driver = &self->driver;
    int count;
    TRY(count_gpus(&self->driver, &count, error));
    if (index >= count)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "no device cuda:%d; the last is cuda:%d", index,
                    count - 1);
    self->ordinal = index;
    device->info = device_info_new(&cuda_backend, index);
    assay_status status = inspect(self, &device->info, &device->capabilities, error);
    TRY(error_context(error, status, "%s", device->info.id));
    device->capabilities.dependent_launch &= !options->no_dependent_launch;
    driver->cuDeviceGetPCIBusId(device->identity, sizeof device->identity, self->handle);

    TRY(CUDA_CALL(driver, error, cuDevicePrimaryCtxRetain, &self->context, self->handle));
    cuda_enter(device);
    status = CUDA_CALL(driver, error, cuStreamCreate, &self->own_stream, CU_STREAM_NON_BLOCKING);
    if (status == ASSAY_OK)
        status =
            CUDA_CALL(driver, error, cuStreamCreate, &self->side_stream, CU_STREAM_NON_BLOCKING);
    self->stream = self->own_stream;
    device->capabilities.clustered_units = cuda_clustered_units(driver, &device->capabilities);
    return cuda_leave(self, status);
}

static void close_device(assay_device *device) {
    cuda_device *self = device->state;
    if (!self)
        return;
    if (self->context) {
        cuda_enter(device);
        cuda_unload_launchers(self);
        cuda_unload_kernels(self);
        if (self->own_stream)
            self->driver.cuStreamDestroy(self->own_stream);
        if (self->side_stream)
            self->driver.cuStreamDestroy(self->side_stream);
        cuda_leave(self, ASSAY_OK);
        self->driver.cuDevicePrimaryCtxRelease(self->handle);
    }
    pthread_mutex_destroy(&self->kernels_lock);
    free(self);
}

static void adopt_stream(assay_device *device, void *stream) {
    cuda_device *self = device->state;
    self->stream = stream ? stream : self->own_stream;
}

static assay_status drain(assay_device *device, assay_error *error) {
    cuda_device *self = cuda_enter(device);
    CUresult result = self->driver.cuCtxSynchronize();
    return cuda_leave(self, cuda_status(&self->driver, result, "cuCtxSynchronize", error));
}

static assay_status describe(assay_device *device, const step *step, const dispatch *dispatch,
                             assay_dispatch_info *info, assay_error *error) {
    (void)step;
    return cuda_describe(device, dispatch, info, error);
}

static void emit(const assay_device *device, const step *step, const dispatch *dispatch,
                 text *source) {
    (void)device, (void)step;
    if (dispatch->custom)
        cuda_assemble_custom(dispatch->custom, text_string(&dispatch->custom->source->text),
                             source);
    else
        cuda_assemble(dispatch, source);
}

// A GPU that shares the host's memory reports the cache of files as taken.
static uint64_t free_bytes(assay_device *device) {
    cuda_device *gpu = cuda_enter(device);
    size_t spare = device->info.memory_bytes, total;
    if (attribute(gpu, CU_DEVICE_ATTRIBUTE_INTEGRATED))
        spare = (size_t)machine_room_bytes();
    else
        gpu->driver.cuMemGetInfo(&spare, &total);
    cuda_leave(gpu, ASSAY_OK);
    return spare;
}

const backend cuda_backend = {
    .name = "cuda",
    .language = &cuda_language,
    .list = list,
    .open = open_device,
    .close = close_device,
    .read_clocks = cuda_read_clocks,
    .free_bytes = free_bytes,
    .adopt_stream = adopt_stream,
    .drain = drain,
    .allocate = cuda_allocate,
    .adopt = cuda_adopt,
    .release = cuda_release,
    .write = cuda_write,
    .read = cuda_read,
    .copy = cuda_copy,
    .prepare = cuda_prepare,
    .submit = cuda_submit,
    .wait = cuda_wait,
    .discard = cuda_discard,
    .read_flag = cuda_read_flag,
    .describe = describe,
    .emit = emit,
    .variants = {CUDA_OPS(ENTER_VARIANTS)},
    .probes = cuda_probes,
};
