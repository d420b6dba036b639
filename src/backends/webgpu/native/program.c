// Running recorded steps. Pipelines, arguments and bind groups are made once, but a command buffer
// can be submitted only once, so each submit needs the list encoded again. That takes half as long
// as a small model's step runs, so a program that is repeated does it while it is waited for.
//
// Only a whole pass can have timestamps on every GPU, so each stage is a pass.
//
// A program that is too much for one submit (see watchdog.c) is sent as several, and a dispatch
// that is too much by itself as several launches, each of a slice of its groups.
#include <math.h>
#include <stdlib.h>

#include "backends/webgpu/native/native.h"

enum { MOST_GROUPS_ACROSS = 65535 };

typedef struct launch {
    WGPUComputePipeline pipeline;
    WGPUBindGroup bindings[WGSL_MAX_GROUPS]; // our own kernels have one
    uint32_t grid[3];
    int pass;
    double work;
} launch;

typedef struct webgpu_program {
    WGPUBuffer arguments;
    timestamps times;     // two for each pass; none if they cannot be had
    WGPUBuffer flag_copy; // which each submit ends by filling, so that reading it needs no other
    bool flag_is_copied;
    WGPUCommandBuffer next_commands; // or NULL
    uint32_t next_first_query;       // the `times.first` that they were encoded for
    int64_t whole_submits;           // those that were not cut into several
    double submit_work;
    WGPUSubmissionIndex ticket;
    int pass_count, launch_count;
    launch launches[];
} webgpu_program;

// ---- Preparing ----

// A dispatch's part of the program's buffer of arguments: its `args`, then its constants.
static size_t bytes_of_arguments(const dispatch *dispatch) {
    return (size_t)(ARGUMENTS_BYTES + round_up(dispatch->constant_bytes, 256));
}

// Each of a step's dispatches is taken to do all of its work. A user's kernel cannot be cut.
static int64_t count_slices(const step *step, const dispatch *dispatch, double submit_work) {
    double wanted = dispatch->custom ? 1 : ceil(webgpu_step_work(step) / submit_work);
    return (int64_t)fmax(fmin(wanted, (double)dispatch->groups), 1);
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
    *next = (launch){kernel->handle, .pass = self->pass_count - 1, .work = webgpu_step_work(step)};
    memcpy(next->grid, custom->grid, sizeof next->grid);
    webgpu_bind_custom(program, step, custom,
                       (WGPUBindGroupEntry){.buffer = self->arguments, .offset = offset},
                       next->bindings);
    return webgpu_take_error(program->device->state, error);
}

static assay_status add_launch(const program *program, const step *step, const dispatch *dispatch,
                               int64_t slice, int64_t slices, uint32_t *arguments, size_t offset,
                               assay_error *error) {
    if (dispatch->custom)
        return add_custom(program, step, dispatch->custom, arguments, offset, error);
    webgpu_program *self = program->prepared;
    kernel_call call;
    kernel_call_new(&call, &program->device->capabilities, step, dispatch);
    const pipeline *kernel;
    TRY(webgpu_find_pipeline(program->device, &call, &kernel, error));
    call.first_group = dispatch->groups * slice / slices;
    call.end_group = dispatch->groups * (slice + 1) / slices;
    kernel_arguments(&call, arguments + offset / sizeof *arguments);
    if (dispatch->fill_constants)
        dispatch->fill_constants(&step->problem,
                                 arguments + (offset + ARGUMENTS_BYTES) / sizeof *arguments);
    int64_t groups = call.end_group - call.first_group;
    int64_t rows = ceil_div(groups, MOST_GROUPS_ACROSS); // see common/prelude.wgsl
    self->launches[self->launch_count++] =
        (launch){kernel->handle,
                 {bind(program, &call.bindings, kernel->layout, offset)},
                 {(uint32_t)ceil_div(groups, rows), (uint32_t)rows, 1},
                 self->pass_count - 1,
                 webgpu_step_work(step) / (double)slices};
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
            const dispatch *next = plan_dispatch(&step->plan, i);
            int64_t slices = count_slices(step, next, self->submit_work);
            for (int64_t slice = 0; slice < slices; slice++) {
                TRY(add_launch(program, step, next, slice, slices, arguments, offset, error));
                offset += bytes_of_arguments(next);
            }
        }
    }
    gpu->wgpu->QueueWriteBuffer(gpu->queue, self->arguments, 0, arguments, arguments_bytes);
    TRY(webgpu_take_error(gpu, error));

    if (program->clamped)
        TRY(webgpu_new_buffer(gpu, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst,
                              sizeof(int32_t), &self->flag_copy, error));
    if (!gpu->queries || 2 * self->pass_count > MOST_TIMESTAMPS)
        return ASSAY_OK;
    self->times.count = 2 * (uint32_t)self->pass_count;
    self->times.saved = calloc(self->times.count, sizeof *self->times.saved);
    return self->times.saved ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

assay_status webgpu_prepare(program *program, assay_error *error) {
    double submit_work;
    TRY(webgpu_limit_submits(program, &submit_work, error));
    size_t count = 0, bytes = 0;
    for (const step *step = program->steps; step < program->steps + program->step_count; step++) {
        for (int i = 0; i < step->plan.dispatch_count; i++) {
            const dispatch *next = plan_dispatch(&step->plan, i);
            size_t slices = (size_t)count_slices(step, next, submit_work);
            count += slices;
            bytes += slices * bytes_of_arguments(next);
        }
    }
    if (count == 0)
        return ASSAY_OK;
    webgpu_program *self = program->prepared = calloc(1, sizeof *self + count * sizeof(launch));
    if (!self)
        return FAIL_NO_MEMORY(error);
    self->submit_work = submit_work;
    uint32_t *arguments = calloc(1, bytes);
    webgpu_device *gpu = webgpu_enter(program->device);
    assay_status status =
        arguments ? prepare(program, arguments, bytes, error) : FAIL_NO_MEMORY(error);
    free(arguments);
    return webgpu_leave(gpu, status);
}

void webgpu_discard(program *program) {
    webgpu_program *self = program->prepared;
    if (!self)
        return;
    webgpu_device *gpu = webgpu_enter(program->device);
    for (int i = 0; i < self->launch_count; i++)
        for (int group = 0; group < WGSL_MAX_GROUPS && self->launches[i].bindings[group]; group++)
            gpu->wgpu->BindGroupRelease(self->launches[i].bindings[group]);
    if (self->arguments)
        gpu->wgpu->BufferRelease(self->arguments);
    if (self->next_commands)
        gpu->wgpu->CommandBufferRelease(self->next_commands);
    if (self->flag_copy)
        gpu->wgpu->BufferRelease(self->flag_copy);
    timestamps_release(gpu, &self->times);
    webgpu_leave(gpu, ASSAY_OK);
    free(self->times.saved);
    free(self);
}

// ---- Running ----

// The launches [begin, end), which are all or a part of one stage.
static void encode_pass(const webgpu_device *gpu, const webgpu_program *self, int begin, int end,
                        WGPUCommandEncoder encoder) {
    const wgpu_library *wgpu = gpu->wgpu;
    int index = self->launches[begin].pass;
    bool opens = begin == 0 || self->launches[begin - 1].pass != index;
    bool closes = end == self->launch_count || self->launches[end].pass != index;
    uint32_t query = self->times.first + 2 * (uint32_t)index;
    WGPUComputePassTimestampWrites writes = {gpu->queries,
                                             opens ? query : WGPU_QUERY_SET_INDEX_UNDEFINED,
                                             closes ? query + 1 : WGPU_QUERY_SET_INDEX_UNDEFINED};
    bool is_timed = self->times.count && (opens || closes);
    WGPUComputePassEncoder pass = wgpu->CommandEncoderBeginComputePass(
        encoder, &(WGPUComputePassDescriptor){.timestampWrites = is_timed ? &writes : NULL});
    for (const launch *next = self->launches + begin; next < self->launches + end; next++) {
        wgpu->ComputePassEncoderSetPipeline(pass, next->pipeline);
        for (uint32_t group = 0; group < WGSL_MAX_GROUPS && next->bindings[group]; group++)
            wgpu->ComputePassEncoderSetBindGroup(pass, group, next->bindings[group], 0, NULL);
        wgpu->ComputePassEncoderDispatchWorkgroups(pass, next->grid[0], next->grid[1],
                                                   next->grid[2]);
    }
    wgpu->ComputePassEncoderEnd(pass);
    wgpu->ComputePassEncoderRelease(pass);
}

static WGPUCommandBuffer encode(webgpu_device *gpu, const program *program, int begin, int end) {
    const webgpu_program *self = program->prepared;
    WGPUCommandEncoder encoder = gpu->wgpu->DeviceCreateCommandEncoder(gpu->handle, NULL);
    for (int next = begin + 1; next <= end; next++) {
        if (next == end || self->launches[next].pass != self->launches[begin].pass) {
            encode_pass(gpu, self, begin, next, encoder);
            begin = next;
        }
    }
    if (self->flag_copy && end == self->launch_count)
        gpu->wgpu->CommandEncoderCopyBufferToBuffer(encoder, program->clamped->handle, 0,
                                                    self->flag_copy, 0, sizeof(int32_t));
    return webgpu_finish(gpu, encoder);
}

static assay_status send(webgpu_device *gpu, const program *program, int begin, int end,
                         assay_error *error) {
    webgpu_program *self = program->prepared;
    WGPUCommandBuffer commands = self->next_commands;
    self->next_commands = NULL;
    if (commands && self->next_first_query != self->times.first) {
        gpu->wgpu->CommandBufferRelease(commands);
        commands = NULL;
    }
    self->whole_submits += end - begin == self->launch_count;
    return webgpu_send_finished(gpu, commands ? commands : encode(gpu, program, begin, end),
                                &self->ticket, error);
}

static assay_status send_all(webgpu_device *gpu, const program *program, assay_error *error) {
    webgpu_program *self = program->prepared;
    TRY(timestamps_claim(gpu, &self->times, error));
    int begin = 0;
    double work = 0;
    for (int next = 0; next < self->launch_count; next++) {
        if (next > begin && work + self->launches[next].work > self->submit_work) {
            TRY(send(gpu, program, begin, next, error));
            begin = next;
            work = 0;
        }
        work += self->launches[next].work;
    }
    return send(gpu, program, begin, self->launch_count, error);
}

assay_status webgpu_submit(program *program, assay_error *error) {
    webgpu_program *self = program->prepared;
    if (!self)
        return ASSAY_OK;
    webgpu_device *gpu = webgpu_enter(program->device);
    assay_status status = send_all(gpu, program, error);
    self->flag_is_copied = self->flag_copy && status == ASSAY_OK;
    if (status != ASSAY_OK) // reading a timestamp that was never written may wait for ever
        timestamps_release(gpu, &self->times);
    return webgpu_leave(gpu, status);
}

// A time that is not known stays 0.
static assay_status await(const program *program, double *times_us, assay_error *error) {
    webgpu_device *gpu = program->device->state;
    webgpu_program *self = program->prepared;
    if (self->whole_submits > 1 && !self->next_commands) {
        TRY(webgpu_take_error(gpu, error));
        self->next_commands = encode(gpu, program, 0, self->launch_count);
        self->next_first_query = self->times.first;
    }
    TRY(webgpu_await(gpu, self->ticket, error));
    if (!times_us || !self->times.count)
        return ASSAY_OK;
    TRY(timestamps_read(gpu, &self->times, error));
    const uint64_t *ticks = self->times.saved;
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

// The copy serves once, since the reader then clears the flag.
assay_status webgpu_read_flag(program *program, int32_t *flag, assay_error *error) {
    webgpu_program *self = program->prepared;
    if (!self || !self->flag_is_copied)
        return webgpu_read(program->clamped, 0, flag, sizeof *flag, error);
    self->flag_is_copied = false;
    webgpu_device *gpu = webgpu_enter(program->device);
    return webgpu_leave(
        gpu, webgpu_read_mapped(gpu, self->flag_copy, self->ticket, 0, flag, sizeof *flag, error));
}
