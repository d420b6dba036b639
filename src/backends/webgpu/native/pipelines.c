// The kernels that a device has compiled. They stay until it closes. wgpu-native has no way to save
// them, so what is kept between runs is up to the driver.
#include <stdlib.h>

#include "backends/webgpu/native/native.h"
#include "base/clock.h"
#include "runtime/wgsl.h"

#define MODULE_LABEL "wgsl" // which the compiler's messages use as the name of the file

assay_status webgpu_compile(webgpu_device *self, const expansion *source, WGPUShaderModule *result,
                            assay_error *error) {
    WGPUShaderSourceWGSL code = {{.sType = WGPUSType_ShaderSourceWGSL},
                                 string_view(text_string(&source->text))};
    *result = self->wgpu->DeviceCreateShaderModule(
        self->handle, &(WGPUShaderModuleDescriptor){&code.chain, string_view(MODULE_LABEL)});
    if (webgpu_take_error(self, error) == ASSAY_OK)
        return ASSAY_OK;
    self->wgpu->ShaderModuleRelease(*result);
    const char *place = strstr(text_string(&self->message), MODULE_LABEL ":");
    source_line origin =
        expansion_origin(source, place ? (int)strtol(place + sizeof MODULE_LABEL, NULL, 10) : 0);
    return error_context(error, ASSAY_ERROR_COMPILE, "%s:%d", origin.path ? origin.path : "WGSL",
                         origin.number);
}

// The arguments, then each window. An automatic layout would drop those that the kernel never uses.
static WGPUBindGroupLayout create_layout(const webgpu_device *self, const binding_set *set) {
    WGPUBindGroupLayoutEntry entries[1 + MOST_WINDOWS] = {
        {.visibility = WGPUShaderStage_Compute, .buffer.type = WGPUBufferBindingType_Uniform}};
    uint32_t count = 1;
    for (const binding *range = set->bindings; range < set->bindings + set->binding_count; range++)
        for (int window = 0; window < range->window_count; window++, count++)
            entries[count] = (WGPUBindGroupLayoutEntry){
                .binding = count,
                .visibility = WGPUShaderStage_Compute,
                .buffer.type = range->writable ? WGPUBufferBindingType_Storage
                                               : WGPUBufferBindingType_ReadOnlyStorage};
    return self->wgpu->DeviceCreateBindGroupLayout(
        self->handle, &(WGPUBindGroupLayoutDescriptor){.entryCount = count, .entries = entries});
}

static void release(const webgpu_device *self, pipeline *kernel) {
    self->wgpu->ComputePipelineRelease(kernel->handle);
    self->wgpu->BindGroupLayoutRelease(kernel->layout);
    free(kernel);
}

static assay_status create(webgpu_device *self, WGPUShaderModule module, const binding_set *set,
                           uint64_t key, assay_error *error) {
    const wgpu_library *wgpu = self->wgpu;
    pipeline *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return FAIL_NO_MEMORY(error);
    *fresh = (pipeline){self->pipelines, key, create_layout(self, set)};
    WGPUComputePipelineDescriptor descriptor = {
        .layout = wgpu->DeviceCreatePipelineLayout(
            self->handle, &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = 1,
                                                          .bindGroupLayouts = &fresh->layout}),
        .compute = {.module = module, .entryPoint = string_view("main")}};
    fresh->handle = wgpu->DeviceCreateComputePipeline(self->handle, &descriptor);
    wgpu->PipelineLayoutRelease(descriptor.layout);
    assay_status status = webgpu_take_error(self, error);
    if (status == ASSAY_OK)
        self->pipelines = fresh;
    else
        release(self, fresh);
    return status;
}

assay_status webgpu_measure_shared(const assay_device *device, const expansion *source,
                                   const char *entry, int *result, assay_error *error) {
    int64_t bytes = wgsl_workgroup_bytes(text_string(&source->text), entry);
    if (bytes > device->capabilities.shared_bytes)
        return FAIL(error, ASSAY_ERROR_COMPILE,
                    "it declares %s of workgroup memory, and may have %s",
                    bytes_in_words((double)bytes).string,
                    bytes_in_words(device->capabilities.shared_bytes).string);
    *result = (int)bytes;
    return ASSAY_OK;
}

static assay_status build(assay_device *device, const kernel_call *call, uint64_t key,
                          expansion *source, assay_error *error) {
    webgpu_device *gpu = device->state;
    double start_us = clock_us();
    TRY(kernel_source(call, source, error));
    int shared_bytes;
    TRY(webgpu_measure_shared(device, source, "", &shared_bytes, error));
    double assembled_us = clock_us();
    WGPUShaderModule module;
    TRY(webgpu_compile(gpu, source, &module, error));
    double compiled_us = clock_us();
    assay_status status = create(gpu, module, &call->bindings, key, error);
    gpu->wgpu->ShaderModuleRelease(module);
    TRY(status);
    gpu->pipelines->shared_bytes = shared_bytes;
    device_account(device, (assay_device_profile){.kernels = 1,
                                                  .source_bytes = (int64_t)source->text.length,
                                                  .assemble_us = assembled_us - start_us,
                                                  .compile_us = compiled_us - assembled_us,
                                                  .pipeline_us = clock_us() - compiled_us});
    return ASSAY_OK;
}

assay_status webgpu_find_pipeline(assay_device *device, const kernel_call *call,
                                  const pipeline **result, assay_error *error) {
    const webgpu_device *gpu = device->state;
    uint64_t key = kernel_key(call);
    for (*result = gpu->pipelines; *result; *result = (*result)->next)
        if ((*result)->key == key)
            return ASSAY_OK;
    expansion source = {0};
    assay_status status = build(device, call, key, &source, error);
    expansion_free(&source);
    *result = gpu->pipelines;
    return error_context(error, status, "kernel %s", call->dispatch->entry);
}

void webgpu_release_pipelines(webgpu_device *self) {
    while (self->pipelines) {
        pipeline *kernel = self->pipelines;
        self->pipelines = kernel->next;
        release(self, kernel);
    }
}
