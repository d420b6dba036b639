#include <stdio.h>
#include <stdlib.h>

#include "backends/webgpu/native/native.h"
#include "base/hash.h"
#include "base/machine.h"

// Apple's GPUs and browsers give no more, so no kernel is written to need it.
enum { MOST_SHARED_BYTES = 32 * 1024 };

enum { LAVAPIPE_LOOP_LIMIT = 65535 };

static void on_error(const WGPUDevice *device, WGPUErrorType type, WGPUStringView message,
                     void *self, void *unused) {
    (void)device, (void)unused;
    webgpu_note_error(
        self, type == WGPUErrorType_OutOfMemory ? ASSAY_ERROR_MEMORY : ASSAY_ERROR_DEVICE, message);
}

static void on_loss(const WGPUDevice *device, WGPUDeviceLostReason reason, WGPUStringView message,
                    void *self, void *unused) {
    (void)device, (void)reason, (void)unused;
    webgpu_note_error(self, ASSAY_ERROR_DEVICE, message);
    ((webgpu_device *)self)->is_lost = true;
}

static void on_device(WGPURequestDeviceStatus status, WGPUDevice device, WGPUStringView message,
                      void *self, void *unused) {
    (void)unused;
    ((webgpu_device *)self)->handle = device;
    if (status != WGPURequestDeviceStatus_Success)
        webgpu_note_error(self, ASSAY_ERROR_NO_DEVICE, message);
}

// Asks for the adapter's own limits, and for those of its features that kernels can use.
static assay_status request(webgpu_device *self, WGPUAdapter adapter, bool default_limits,
                            capabilities *abilities, assay_error *error) {
    const struct {
        WGPUFeatureName name;
        bool *offered;
    } wanted[] = {
        {WGPUFeatureName_TimestampQuery, &self->has_timestamps},
        {WGPUFeatureName_ShaderF16, &abilities->f16},
        {(WGPUFeatureName)WGPUNativeFeature_Subgroup, &abilities->subgroups},
        {(WGPUFeatureName)WGPUNativeFeature_SubgroupBarrier, &abilities->subgroup_barrier},
    };
    WGPUFeatureName features[COUNT_OF(wanted)];
    size_t feature_count = 0;
    for (int i = 0; i < COUNT_OF(wanted) && !default_limits; i++) {
        *wanted[i].offered = self->wgpu->AdapterHasFeature(adapter, wanted[i].name);
        if (*wanted[i].offered)
            features[feature_count++] = wanted[i].name;
    }
    abilities->packed_dot = !default_limits; // wgpu emulates it where the hardware has none

    WGPULimits limits = {0};
    self->wgpu->AdapterGetLimits(adapter, &limits);
    const WGPUCallbackMode at_once = WGPUCallbackMode_AllowSpontaneous;
    WGPUDeviceDescriptor descriptor = {
        .requiredFeatureCount = feature_count,
        .requiredFeatures = features,
        .requiredLimits = default_limits ? NULL : &limits,
        .deviceLostCallbackInfo = {.mode = at_once, .callback = on_loss, .userdata1 = self},
        .uncapturedErrorCallbackInfo = {.callback = on_error, .userdata1 = self},
    };
    self->wgpu->AdapterRequestDevice(
        adapter, &descriptor,
        (WGPURequestDeviceCallbackInfo){.mode = at_once, .callback = on_device, .userdata1 = self});
    TRY(webgpu_take_error(self, error));
    return self->handle ? ASSAY_OK
                        : FAIL(error, ASSAY_ERROR_NO_DEVICE, "the adapter did not answer");
}

static void describe(assay_device *device, int index, bool default_limits) {
    webgpu_device *self = device->state;
    WGPULimits limits = {0};
    self->wgpu->DeviceGetLimits(self->handle, &limits);
    assay_device_info *info = &device->info;
    *info = adapter_describe(&self->found, index, &limits);
    snprintf(device->identity, sizeof device->identity, "webgpu-%d-%08x", index,
             (unsigned)hash_string(HASH_START, info->name));

    self->max_threads = (int)limits.maxComputeInvocationsPerWorkgroup;
    capabilities *abilities = &device->capabilities;
    abilities->shared_bytes =
        (int)min_i64(limits.maxComputeWorkgroupStorageSize, MOST_SHARED_BYTES);
    abilities->storage_bindings =
        (int)min_i64(limits.maxStorageBuffersPerShaderStage, MOST_WINDOWS);
    abilities->binding_bytes = (int64_t)limits.maxStorageBufferBindingSize;
    // Software has room for anything. It takes both sides, so that both kinds of kernel are
    // checked.
    abilities->many_registers =
        info->is_emulated ? !default_limits : strncmp(info->name, "NVIDIA", strlen("NVIDIA")) == 0;
    abilities->slows_when_idle = info->is_gpu;
    abilities->is_emulated = info->is_emulated;
    if (info->is_emulated)
        abilities->compute_units = machine_threads();
    if (strncmp(info->name, "llvmpipe", strlen("llvmpipe")) == 0)
        abilities->loop_limit = LAVAPIPE_LOOP_LIMIT;
    string_append(info->details, sizeof info->details, "%s%s%s",
                  default_limits ? ", default limits" : "",
                  abilities->subgroups ? ", subgroups" : "", abilities->f16 ? ", f16" : "");
}

assay_status webgpu_open(assay_device *device, int index, const assay_device_options *options,
                         assay_error *error) {
    webgpu_device *self = device->state = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    pthread_mutex_init(&self->lock, NULL);
    self->wgpu = &self->found.library;
    TRY(adapters_find(&self->found, error));
    if (index >= self->found.count)
        return FAIL(error, ASSAY_ERROR_NO_DEVICE, "no device webgpu:%d; the last is webgpu:%d",
                    index, self->found.count - 1);
    device->capabilities = webgpu_default_capabilities();
    assay_status status = request(self, self->found.adapters[index], options->default_limits,
                                  &device->capabilities, error);
    TRY(error_context(error, status, "webgpu:%d", index));
    self->queue = self->wgpu->DeviceGetQueue(self->handle);
    describe(device, index, options->default_limits);
    timestamps_open(self);
    return webgpu_new_buffer(self, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst, STAGING_BYTES,
                             &self->staging, error);
}

void webgpu_close(assay_device *device) {
    webgpu_device *self = device->state;
    if (!self)
        return;
    webgpu_release_pipelines(self);
    if (self->queries)
        self->wgpu->QuerySetRelease(self->queries);
    if (self->staging)
        self->wgpu->BufferRelease(self->staging);
    if (self->queue)
        self->wgpu->QueueRelease(self->queue);
    // Releasing a device waits for it, and wgpu-native aborts if that fails.
    if (self->handle && !self->is_lost)
        self->wgpu->DeviceRelease(self->handle);
    adapters_free(&self->found);
    pthread_mutex_destroy(&self->lock);
    text_free(&self->message);
    text_free(&self->lines);
    free(self);
}
