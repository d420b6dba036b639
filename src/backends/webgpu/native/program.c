// Running recorded steps. Pipelines, arguments and bind groups are made once, but a command buffer
// can be submitted only once, so each submit encodes the list again.
//
// Only a whole pass can have timestamps on every GPU, so each stage is a pass.
#include <stdlib.h>

#include "backends/webgpu/native/native.h"

enum { MOST_GROUPS_ACROSS = 65535, MOST_TIMESTAMPS = 4096 };

typedef struct launch {
    WGPUComputePipeline pipeline;
    WGPUBindGroup bindings[CUSTOM_MAX_GROUPS]; // our own kernels have one
    uint32_t grid[3];
    int pass;
} launch;

typedef struct webgpu_program {
    WGPUBuffer arguments;
    WGPUQuerySet timestamps; // two for each pass; NULL if they cannot be had
    WGPUSubmissionIndex ticket;
    int pass_count, launch_count;
    launch launches[];
} webgpu_program;

// ---- Preparing ----

// A dispatch's part of the program's buffer of arguments: its `args`, then its constants.
static size_t bytes_of_arguments(const dispatch *dispatch) {
    return (size_t)(ARGUMENTS_BYTES + round_up(dispatch->constant_bytes, 256));
}

static WGPUBuffer buffer_of(const program *program, const binding *range) {
    switch (range->home) {
    case IN_SCRATCH: return program->scratch->handle;
    case IN_FLAG: return program->clamped->handle;
    case IN_CONSTANTS: return ((const webgpu_program *)program->prepared)->arguments;
    default: return range->buffer->handle;
    }
}

static WGPUBindGroup bind(const program *program, const binding_set *set,
                          WGPUBindGroupLayout layout, size_t arguments_offset) {
    const webgpu_device *gpu = program->device->state;
    const webgpu_program *self = program->prepared;
    WGPUBindGroupEntry entries[1 + MOST_WINDOWS] = {
        {.buffer = self->arguments, .offset = arguments_offset, .size = ARGUMENTS_BYTES}};
    uint32_t count = 1;
    for (const binding *range = set->bindings; range < set->bindings + set->binding_count;
         range++) {
        size_t origin = range->home == IN_CONSTANTS ? arguments_offset + ARGUMENTS_BYTES : 0;
        for (int64_t at = range->begin; at < range->end; at += range->window_bytes, count++)
            entries[count] = (WGPUBindGroupEntry){
                .binding = count,
                .buffer = buffer_of(program, range),
                .offset = origin + (uint64_t)at,
                .size = (uint64_t)min_i64(range->window_bytes, range->end - at)};
    }
    return gpu->wgpu->DeviceCreateBindGroup(
        gpu->handle,
        &(WGPUBindGroupDescriptor){.layout = layout, .entryCount = count, .entries = entries});
}

static assay_status add_custom(const program *program, const step *step,
                               const custom_launch *custom, uint32_t *arguments, size_t offset,
                               assay_error *error) {
    _Static_assert((int)CUSTOM_MAX_VALUE_BYTES <= (int)ARGUMENTS_BYTES,
                   "the values take the place of `args`");
    webgpu_program *self = program->prepared;
    const pipeline *kernel;
    TRY(webgpu_find_custom(program->device, custom, &kernel, error));
    memcpy(arguments + offset / sizeof *arguments, custom->values, sizeof custom->values);
    launch *next = &self->launches[self->launch_count++];
    *next = (launch){kernel->handle, .pass = self->pass_count - 1};
    memcpy(next->grid, custom->grid, sizeof next->grid);
    webgpu_bind_custom(program, step, custom,
                       (WGPUBindGroupEntry){.buffer = self->arguments, .offset = offset},
                       next->bindings);
    return webgpu_take_error(program->device->state, error);
}

static assay_status add_launch(const program *program, const step *step, const dispatch *dispatch,
                               uint32_t *arguments, size_t offset, assay_error *error) {
    if (dispatch->custom)
        return add_custom(program, step, dispatch->custom, arguments, offset, error);
    webgpu_program *self = program->prepared;
    kernel_call call;
    kernel_call_new(&call, &program->device->capabilities, step, dispatch);
    const pipeline *kernel;
    TRY(webgpu_find_pipeline(program->device, &call, &kernel, error));
    kernel_arguments(&call, arguments + offset / sizeof *arguments);
    if (dispatch->fill_constants)
        dispatch->fill_constants(&step->problem,
                                 arguments + (offset + ARGUMENTS_BYTES) / sizeof *arguments);
    int64_t rows = ceil_div(dispatch->groups, MOST_GROUPS_ACROSS); // see common/prelude.wgsl
    self->launches[self->launch_count++] =
        (launch){kernel->handle,
                 {bind(program, &call.bindings, kernel->layout, offset)},
                 {(uint32_t)ceil_div(dispatch->groups, rows), (uint32_t)rows, 1},
                 self->pass_count - 1};
    return webgpu_take_error(program->device->state, error);
}

static assay_status prepare(const program *program, uint32_t *arguments, size_t arguments_bytes,
                            assay_error *error) {
    webgpu_device *gpu = program->device->state;
    webgpu_program *self = program->prepared;
    TRY(webgpu_new_buffer(
        gpu, WGPUBufferUsage_Uniform | WGPUBufferUsage_Storage | WGPUBufferUsage_CopyDst,
        (int64_t)arguments_bytes, &self->arguments, error));
    size_t offset = 0;
    for (const step *step = program->steps; step < program->steps + program->step_count; step++) {
        self->pass_count += step->begins_stage || step == program->steps;
        for (int i = 0; i < step->plan.dispatch_count; i++) {
            TRY(add_launch(program, step, plan_dispatch(&step->plan, i), arguments, offset, error));
            offset += bytes_of_arguments(plan_dispatch(&step->plan, i));
        }
    }
    gpu->wgpu->QueueWriteBuffer(gpu->queue, self->arguments, 0, arguments, arguments_bytes);
    TRY(webgpu_take_error(gpu, error));

    if (!gpu->has_timestamps || 2 * self->pass_count > MOST_TIMESTAMPS)
        return ASSAY_OK;
    self->timestamps = gpu->wgpu->DeviceCreateQuerySet(
        gpu->handle, &(WGPUQuerySetDescriptor){.type = WGPUQueryType_Timestamp,
                                               .count = 2 * (uint32_t)self->pass_count});
    if (webgpu_take_error(gpu, NULL) != ASSAY_OK) { // the batch can run without them
        gpu->wgpu->QuerySetRelease(self->timestamps);
        self->timestamps = NULL;
    }
    return ASSAY_OK;
}

assay_status webgpu_prepare(program *program, assay_error *error) {
    size_t count = 0, bytes = 0;
    for (const step *step = program->steps; step < program->steps + program->step_count; step++)
        for (int i = 0; i < step->plan.dispatch_count; i++, count++)
            bytes += bytes_of_arguments(plan_dispatch(&step->plan, i));
    if (count == 0)
        return ASSAY_OK;
    program->prepared = calloc(1, sizeof(webgpu_program) + count * sizeof(launch));
    uint32_t *arguments = calloc(1, bytes);
    webgpu_device *gpu = webgpu_enter(program->device);
    assay_status status = program->prepared && arguments ? prepare(program, arguments, bytes, error)
                                                         : FAIL_NO_MEMORY(error);
    free(arguments);
    return webgpu_leave(gpu, status);
}

void webgpu_discard(program *program) {
    webgpu_program *self = program->prepared;
    if (!self)
        return;
    webgpu_device *gpu = webgpu_enter(program->device);
    for (int i = 0; i < self->launch_count; i++)
        for (int group = 0; group < CUSTOM_MAX_GROUPS && self->launches[i].bindings[group]; group++)
            gpu->wgpu->BindGroupRelease(self->launches[i].bindings[group]);
    if (self->arguments)
        gpu->wgpu->BufferRelease(self->arguments);
    if (self->timestamps)
        gpu->wgpu->QuerySetRelease(self->timestamps);
    webgpu_leave(gpu, ASSAY_OK);
    free(self);
}

// ---- Running ----

static void encode(const webgpu_program *self, const wgpu_library *wgpu,
                   WGPUCommandEncoder encoder) {
    const launch *next = self->launches, *end = next + self->launch_count;
    for (int index = 0; index < self->pass_count; index++) {
        WGPUComputePassTimestampWrites writes = {self->timestamps, 2 * (uint32_t)index,
                                                 2 * (uint32_t)index + 1};
        WGPUComputePassEncoder pass = wgpu->CommandEncoderBeginComputePass(
            encoder,
            &(WGPUComputePassDescriptor){.timestampWrites = self->timestamps ? &writes : NULL});
        for (; next < end && next->pass == index; next++) {
            wgpu->ComputePassEncoderSetPipeline(pass, next->pipeline);
            for (uint32_t group = 0; group < CUSTOM_MAX_GROUPS && next->bindings[group]; group++)
                wgpu->ComputePassEncoderSetBindGroup(pass, group, next->bindings[group], 0, NULL);
            wgpu->ComputePassEncoderDispatchWorkgroups(pass, next->grid[0], next->grid[1],
                                                       next->grid[2]);
        }
        wgpu->ComputePassEncoderEnd(pass);
        wgpu->ComputePassEncoderRelease(pass);
    }
}

assay_status webgpu_submit(program *program, assay_error *error) {
    webgpu_program *self = program->prepared;
    if (!self)
        return ASSAY_OK;
    webgpu_device *gpu = webgpu_enter(program->device);
    WGPUCommandEncoder encoder = gpu->wgpu->DeviceCreateCommandEncoder(gpu->handle, NULL);
    encode(self, gpu->wgpu, encoder);
    return webgpu_leave(gpu, webgpu_send(gpu, encoder, &self->ticket, error));
}

// Only once the work is complete: some drivers give zeros if they are resolved along with it.
static assay_status read_ticks(webgpu_device *gpu, const webgpu_program *self, uint64_t *ticks,
                               assay_error *error) {
    uint32_t count = 2 * (uint32_t)self->pass_count;
    size_t bytes = count * sizeof *ticks;
    WGPUBuffer resolved;
    TRY(webgpu_new_buffer(gpu, WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc,
                          (int64_t)bytes, &resolved, error));
    WGPUCommandEncoder encoder = gpu->wgpu->DeviceCreateCommandEncoder(gpu->handle, NULL);
    gpu->wgpu->CommandEncoderResolveQuerySet(encoder, self->timestamps, 0, count, resolved, 0);
    assay_status status = webgpu_send(gpu, encoder, NULL, error);
    if (status == ASSAY_OK)
        status = webgpu_fetch(gpu, resolved, 0, ticks, bytes, error);
    gpu->wgpu->BufferRelease(resolved);
    return status;
}

// A time that is not known stays 0.
static assay_status await(const program *program, double *times_us, assay_error *error) {
    webgpu_device *gpu = program->device->state;
    const webgpu_program *self = program->prepared;
    TRY(webgpu_await(gpu, self->ticket, error));
    if (!times_us || !self->timestamps)
        return ASSAY_OK;
    uint64_t ticks[MOST_TIMESTAMPS];
    TRY(read_ticks(gpu, self, ticks, error));
    double tick_us = 1e-3 * gpu->wgpu->QueueGetTimestampPeriod(gpu->queue);
    int unmarked = self->pass_count - program->stage_count; // a pass before the first mark
    for (int i = 0; i <= program->stage_count; i++) {
        int first = i ? unmarked + i - 1 : 0, last = i ? first : self->pass_count - 1;
        uint64_t begin = ticks[2 * first], end = ticks[2 * last + 1];
        times_us[i] = begin > 0 && end > begin ? (double)(end - begin) * tick_us : 0;
    }
    return ASSAY_OK;
}

assay_status webgpu_wait(program *program, double *times_us, assay_error *error) {
    const webgpu_program *self = program->prepared;
    if (!self || !self->ticket) // nothing was sent
        return ASSAY_OK;
    webgpu_device *gpu = webgpu_enter(program->device);
    return webgpu_leave(gpu, await(program, times_us, error));
}
