// The kernels that a device has compiled. They stay until it closes. wgpu-native has no way to save
// them, so what is kept between runs is up to the driver.
#include <stdlib.h>

#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/native/native.h"
#include "base/clock.h"

#define MODULE_LABEL "wgsl" // which the compiler's messages use as the name of the file

// The error names the line of the template that the compiler's first complaint came from.
static assay_status compile(webgpu_device *self, const expansion *source, WGPUShaderModule *result,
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
    static const char preamble_end[] = "Shader '" MODULE_LABEL "' ";
    const char *all = text_string(&self->lines), *cause = strstr(all, preamble_end);
    cause = cause ? cause + strlen(preamble_end) : all;
    int length = (int)strlen(cause);
    while (length > 0 && strchr(" \n", cause[length - 1]))
        length--;
    return FAIL(error, ASSAY_ERROR_COMPILE, "%s:%d: %.*s", origin.path ? origin.path : "WGSL",
                origin.number, length, cause);
}

static void release(const webgpu_device *self, pipeline *kernel) {
    self->wgpu->ComputePipelineRelease(kernel->handle);
    self->wgpu->BindGroupLayoutRelease(kernel->layout);
    free(kernel);
}

static assay_status create(webgpu_device *self, const pipeline_recipe *recipe,
                           WGPUShaderModule module, int shared_bytes, assay_error *error) {
    const wgpu_library *wgpu = self->wgpu;
    pipeline *fresh = malloc(sizeof *fresh);
    if (!fresh)
        return FAIL_NO_MEMORY(error);
    WGPUBindGroupLayout layouts[WGSL_MAX_GROUPS] = {0};
    for (int group = 0; group < recipe->group_count; group++)
        layouts[group] = recipe->create_layout(self, recipe->bindings, group);
    WGPUPipelineLayoutDescriptor whole = {.bindGroupLayoutCount = (size_t)recipe->group_count,
                                          .bindGroupLayouts = layouts};
    WGPUComputePipelineDescriptor descriptor = {
        .layout = wgpu->DeviceCreatePipelineLayout(self->handle, &whole),
        .compute = {.module = module,
                    .entryPoint = string_view(*recipe->entry ? recipe->entry : NULL)}};
    *fresh = (pipeline){self->pipelines, recipe->key, layouts[0],
                        wgpu->DeviceCreateComputePipeline(self->handle, &descriptor), shared_bytes};
    wgpu->PipelineLayoutRelease(descriptor.layout);
    for (int group = 1; group < recipe->group_count; group++)
        wgpu->BindGroupLayoutRelease(layouts[group]);
    assay_status status = webgpu_take_error(self, error);
    if (status == ASSAY_OK)
        self->pipelines = fresh;
    else
        release(self, fresh);
    return status;
}

const pipeline *webgpu_known_pipeline(const webgpu_device *self, uint64_t key) {
    const pipeline *known = self->pipelines;
    while (known && known->key != key)
        known = known->next;
    return known;
}

assay_status webgpu_add_pipeline(assay_device *device, const pipeline_recipe *recipe,
                                 const pipeline **result, assay_error *error) {
    webgpu_device *gpu = device->state;
    const text *code = &recipe->source->text;
    int64_t shared_bytes = wgsl_workgroup_bytes(text_string(code), recipe->entry);
    if (shared_bytes > device->capabilities.shared_bytes)
        return FAIL(error, ASSAY_ERROR_COMPILE,
                    "it declares %s of workgroup memory, and may have %s",
                    bytes_in_words((double)shared_bytes).string,
                    bytes_in_words(device->capabilities.shared_bytes).string);
    double assembled_us = clock_us();
    WGPUShaderModule module;
    TRY(compile(gpu, recipe->source, &module, error));
    double compiled_us = clock_us();
    assay_status status = create(gpu, recipe, module, (int)shared_bytes, error);
    gpu->wgpu->ShaderModuleRelease(module);
    TRY(status);
    device_account(device, (assay_device_profile){.source_bytes = (int64_t)code->length,
                                                  .assemble_us = recipe->assemble_us,
                                                  .compile_us = compiled_us - assembled_us,
                                                  .pipeline_us = clock_us() - compiled_us});
    *result = gpu->pipelines;
    return ASSAY_OK;
}

void webgpu_release_pipelines(webgpu_device *self) {
    while (self->pipelines) {
        pipeline *kernel = self->pipelines;
        self->pipelines = kernel->next;
        release(self, kernel);
    }
}

// ---- The library's own kernels ----

// The arguments, then each window. An automatic layout would drop those that the kernel never uses.
static WGPUBindGroupLayout create_layout(const webgpu_device *self, const void *bindings,
                                         int group) {
    (void)group;
    const binding_set *set = bindings;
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

assay_status webgpu_find_pipeline(assay_device *device, const kernel_call *call,
                                  const pipeline **result, assay_error *error) {
    uint64_t key = kernel_key(call);
    *result = webgpu_known_pipeline(device->state, key);
    if (*result)
        return ASSAY_OK;
    double start_us = clock_us();
    expansion source = {0};
    assay_status status = kernel_source(call, &source, error);
    pipeline_recipe recipe = {
        key, &source, "main", 1, create_layout, &call->bindings, clock_us() - start_us};
    if (status == ASSAY_OK)
        status = webgpu_add_pipeline(device, &recipe, result, error);
    expansion_free(&source);
    return error_context(error, status, "kernel %s", call->dispatch->entry);
}
