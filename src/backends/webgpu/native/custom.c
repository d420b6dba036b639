// Pipelines and bind groups for the kernels that users write.
#include <stdlib.h>

#include "backends/webgpu/native/native.h"
#include "base/clock.h"

static int group_count(const custom_launch *launch) {
    int count = 1;
    for (int i = 0; i < launch->argument_count; i++)
        count = (int)max_i64(count, launch->arguments[i].group + 1);
    return count;
}

// Layouts with equal entries are interchangeable, so these are made when needed and not kept.
static WGPUBindGroupLayout create_layout(const webgpu_device *gpu, const custom_launch *launch,
                                         int group) {
    WGPUBindGroupLayoutEntry entries[CUSTOM_MAX_ARGUMENTS];
    size_t count = 0;
    for (int i = 0; i < launch->argument_count; i++) {
        const custom_argument *next = &launch->arguments[i];
        if (next->group == group)
            entries[count++] = (WGPUBindGroupLayoutEntry){
                .binding = (uint32_t)next->binding,
                .visibility = WGPUShaderStage_Compute,
                .buffer.type = next->home == CUSTOM_VALUES ? WGPUBufferBindingType_Uniform
                               : next->writable            ? WGPUBufferBindingType_Storage
                                                           : WGPUBufferBindingType_ReadOnlyStorage};
    }
    return gpu->wgpu->DeviceCreateBindGroupLayout(
        gpu->handle, &(WGPUBindGroupLayoutDescriptor){.entryCount = count, .entries = entries});
}

static assay_status create(webgpu_device *gpu, const custom_launch *launch, WGPUShaderModule module,
                           assay_error *error) {
    const wgpu_library *wgpu = gpu->wgpu;
    WGPUBindGroupLayout layouts[CUSTOM_MAX_GROUPS] = {0};
    int count = group_count(launch);
    for (int group = 0; group < count; group++)
        layouts[group] = create_layout(gpu, launch, group);
    WGPUComputePipelineDescriptor descriptor = {
        .layout = wgpu->DeviceCreatePipelineLayout(
            gpu->handle, &(WGPUPipelineLayoutDescriptor){.bindGroupLayoutCount = (size_t)count,
                                                         .bindGroupLayouts = layouts}),
        .compute = {.module = module,
                    .entryPoint = string_view(*launch->entry ? launch->entry : NULL)}};
    WGPUComputePipeline handle = wgpu->DeviceCreateComputePipeline(gpu->handle, &descriptor);
    wgpu->PipelineLayoutRelease(descriptor.layout);
    for (int group = 1; group < count; group++)
        wgpu->BindGroupLayoutRelease(layouts[group]);

    assay_status status = webgpu_take_error(gpu, error);
    pipeline *fresh = status == ASSAY_OK ? malloc(sizeof *fresh) : NULL;
    if (!fresh) {
        wgpu->ComputePipelineRelease(handle);
        wgpu->BindGroupLayoutRelease(layouts[0]);
        return status == ASSAY_OK ? FAIL_NO_MEMORY(error) : status;
    }
    *fresh = (pipeline){gpu->pipelines, launch->key, layouts[0], handle};
    gpu->pipelines = fresh;
    return ASSAY_OK;
}

assay_status webgpu_find_custom(assay_device *device, const custom_launch *launch,
                                const pipeline **result, assay_error *error) {
    webgpu_device *gpu = device->state;
    for (*result = gpu->pipelines; *result; *result = (*result)->next)
        if ((*result)->key == launch->key)
            return ASSAY_OK;
    int shared_bytes;
    TRY(webgpu_measure_shared(device, launch->source, launch->entry, &shared_bytes, error));
    double start_us = clock_us();
    WGPUShaderModule module;
    TRY(webgpu_compile(gpu, launch->source, &module, error));
    double compiled_us = clock_us();
    assay_status status = create(gpu, launch, module, error);
    gpu->wgpu->ShaderModuleRelease(module);
    TRY(status);
    gpu->pipelines->shared_bytes = shared_bytes;
    device_account(device,
                   (assay_device_profile){.kernels = 1,
                                          .source_bytes = (int64_t)launch->source->text.length,
                                          .compile_us = compiled_us - start_us,
                                          .pipeline_us = clock_us() - compiled_us});
    *result = gpu->pipelines;
    return ASSAY_OK;
}

static WGPUBindGroupEntry locate(const program *program, const step *step,
                                 const custom_launch *launch, const custom_argument *argument,
                                 WGPUBindGroupEntry values) {
    WGPUBindGroupEntry entry = {.binding = (uint32_t)argument->binding,
                                .offset = (uint64_t)argument->offset,
                                .size = (uint64_t)round_up(argument->bytes, 4)};
    int64_t guard_bytes = argument->guard_bytes;
    if (argument->home == CUSTOM_OPERAND) {
        const view *operand = &step->problem.views[argument->operand];
        entry.buffer = operand->buffer->handle;
        entry.offset += (uint64_t)operand->offset;
        bool is_the_end = argument->offset + argument->bytes == operand->bytes;
        guard_bytes = is_the_end ? operand->buffer->guard_bytes : 0;
    } else if (argument->home == CUSTOM_SCRATCH) {
        entry.buffer = program->scratch->handle;
        entry.offset += (uint64_t)step->scratch_offset;
    } else {
        entry.buffer = values.buffer;
        entry.offset = values.offset;
    }
    int64_t room = program->device->capabilities.binding_bytes - (int64_t)entry.size;
    if (argument->writable && launch->binds_guards)
        entry.size += (uint64_t)clamp_i64(room, 0, guard_bytes);
    return entry;
}

void webgpu_bind_custom(const program *program, const step *step, const custom_launch *launch,
                        WGPUBindGroupEntry values, WGPUBindGroup groups[CUSTOM_MAX_GROUPS]) {
    const webgpu_device *gpu = program->device->state;
    for (int group = 0; group < group_count(launch); group++) {
        WGPUBindGroupEntry entries[CUSTOM_MAX_ARGUMENTS];
        WGPUBindGroupDescriptor descriptor = {.layout = create_layout(gpu, launch, group),
                                              .entries = entries};
        for (int i = 0; i < launch->argument_count; i++)
            if (launch->arguments[i].group == group)
                entries[descriptor.entryCount++] =
                    locate(program, step, launch, &launch->arguments[i], values);
        groups[group] = gpu->wgpu->DeviceCreateBindGroup(gpu->handle, &descriptor);
        gpu->wgpu->BindGroupLayoutRelease(descriptor.layout);
    }
}
