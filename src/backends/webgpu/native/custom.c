// Pipelines and bind groups for the kernels that users write.
#include "backends/webgpu/native/native.h"

static int group_count(const custom_launch *launch) {
    int count = 1;
    for (int i = 0; i < launch->argument_count; i++)
        count = (int)max_i64(count, launch->arguments[i].group + 1);
    return count;
}

// Layouts with equal entries are interchangeable, so these are made when needed and not kept.
static WGPUBindGroupLayout create_layout(const webgpu_device *gpu, const void *bindings,
                                         int group) {
    const custom_launch *launch = bindings;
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

assay_status webgpu_find_custom(assay_device *device, const custom_launch *launch,
                                const pipeline **result, assay_error *error) {
    *result = webgpu_known_pipeline(device->state, launch->key);
    if (*result)
        return ASSAY_OK;
    pipeline_recipe recipe = {launch->key,         launch->source, launch->entry,
                              group_count(launch), create_layout,  launch};
    assay_status status = webgpu_add_pipeline(device, &recipe, result, error);
    if (status != ASSAY_OK && launch->unwatched) // whose error quotes the user's own line
        TRY(webgpu_find_custom(device, launch->unwatched, result, error));
    return status;
}

static WGPUBindGroupEntry locate(const program *program, const step *step,
                                 const custom_argument *argument, WGPUBindGroupEntry values) {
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
    if (argument->writable)
        entry.size += (uint64_t)clamp_i64(room, 0, guard_bytes);
    return entry;
}

void webgpu_bind_custom(const program *program, const step *step, const custom_launch *launch,
                        WGPUBindGroupEntry values, WGPUBindGroup groups[WGSL_MAX_GROUPS]) {
    const webgpu_device *gpu = program->device->state;
    for (int group = 0; group < group_count(launch); group++) {
        WGPUBindGroupEntry entries[CUSTOM_MAX_ARGUMENTS];
        WGPUBindGroupDescriptor descriptor = {.layout = create_layout(gpu, launch, group),
                                              .entries = entries};
        for (int i = 0; i < launch->argument_count; i++)
            if (launch->arguments[i].group == group)
                entries[descriptor.entryCount++] =
                    locate(program, step, &launch->arguments[i], values);
        groups[group] = gpu->wgpu->DeviceCreateBindGroup(gpu->handle, &descriptor);
        gpu->wgpu->BindGroupLayoutRelease(descriptor.layout);
    }
}
