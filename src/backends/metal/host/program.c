// Running recorded steps. Pipelines and arguments are worked out once, but a command buffer can be
// committed only once, so each submit encodes the list again. Its encoder runs them in order.
//
// A program is one command buffer, except that each stage has its own, whose times are the stage's,
// and that one ends before it has so much work that the system's watchdog might end it.
#include <math.h>
#include <stdlib.h>

#include "backends/metal/host/host.h"
#include "base/array.h"
#include "base/sizes.h"
#include "ops/attention.h"
#include "ops/problem.h"

// In operations. An M1 does 2.6e12 a second, so kernels have room to be 25 times slower than that
// and still take 1 s.
#define MOST_WORK 1e11
enum { WORK_OF_A_BYTE = 32, PLAIN_SLOWNESS = 8 };

typedef struct binding {
    int index;
    id buffer; // NULL for `bytes` of the program's values
    size_t offset, bytes;
} binding;

typedef struct launch {
    id pipeline;
    id constants; // which it owns
    mtl_size grid, group;
    bool grid_is_threads;
    size_t threadgroup_bytes;
    int first_binding, end_binding;
    int stage;
    bool begins_commands;
} launch;

typedef struct metal_program {
    launch *launches;
    binding *bindings;
    int launch_count, binding_count;
    text values;
    metal_outcome outcome;
} metal_program;

// ---- Preparing ----

static assay_status add_binding(metal_program *self, binding next, assay_error *error) {
    if (next.index >= BUFFER_SLOTS)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "a kernel may have %d buffers", BUFFER_SLOTS);
    binding *bindings = array_grow(self->bindings, self->binding_count, sizeof *bindings);
    if (!bindings)
        return FAIL_NO_MEMORY(error);
    self->bindings = bindings;
    bindings[self->binding_count++] = next;
    return ASSAY_OK;
}

static void align_values(text *values, size_t alignment) {
    static const char zeros[16];
    text_add_bytes(values, zeros, -values->length % alignment);
}

static void add_value(text *values, const void *value, size_t bytes) {
    align_values(values, bytes < 8 ? bytes : 8);
    text_add_bytes(values, value, bytes);
}

static view view_of(const program *program, const step *step, int64_t operand) {
    if (operand != SCRATCH_OPERAND)
        return step->problem.views[operand];
    view scratch = step->plan.scratch_tensor;
    scratch.buffer = program->scratch;
    scratch.offset = 0;
    return scratch;
}

static metal_tensor layout_of(const view *operand) {
    if (!operand->rank)
        return (metal_tensor){0};
    metal_tensor layout = {.offset = operand->offset,
                           .scales_offset = operand->scales_offset,
                           .type = (int32_t)operand->type,
                           .is_present = true,
                           .is_packed = operand->packing != PACKING_NONE,
                           .is_aligned = view_is_aligned(operand, operand->rank - 1, 16)};
    for (int axis = 0; axis < operand->rank; axis++)
        layout.strides[ASSAY_MAX_RANK - operand->rank + axis] = operand->strides[axis];
    return layout;
}

// Adds what an argument has in the struct, and gives the memory that it binds, if any.
static binding resolve(const program *program, const step *step, argument given, text *values) {
    switch (given.kind) {
    case ARGUMENT_SCRATCH:
        return (binding){.buffer = program->scratch->handle, .offset = (size_t)given.integer};
    case ARGUMENT_CLAMP_FLAG: return (binding){.buffer = program->clamped->handle};
    case ARGUMENT_I32: add_value(values, &(int32_t){(int32_t)given.integer}, 4); break;
    case ARGUMENT_I64: add_value(values, &given.integer, 8); break;
    case ARGUMENT_F32: add_value(values, &given.real, 4); break;
    case ARGUMENT_TILE_MAP: // which no plan here has
    case ARGUMENT_TENSOR: {
        view operand = view_of(program, step, given.integer);
        metal_tensor layout = layout_of(&operand);
        add_value(values, &layout, sizeof layout);
        const metal_device *gpu = program->device->state;
        return (binding){.buffer = operand.rank ? operand.buffer->handle : gpu->nothing};
    }
    }
    return (binding){0};
}

static assay_status bind_ours(const program *program, const step *step, const dispatch *dispatch,
                              launch *result, assay_error *error) {
    metal_program *self = program->prepared;
    result->grid = (mtl_size){(ns_uint)dispatch->groups, 1, 1};
    result->group = (mtl_size){(ns_uint)dispatch->threads, 1, 1};
    size_t start = self->values.length;
    int index = 1;
    for (int i = 0; i < dispatch->argument_count; i++) {
        binding next = resolve(program, step, dispatch->arguments[i], &self->values);
        next.index = index;
        index += next.buffer != NULL;
        if (next.buffer)
            TRY(add_binding(self, next, error));
    }
    align_values(&self->values, 8);
    if (self->values.length > start)
        TRY(add_binding(self, (binding){.offset = start, .bytes = self->values.length - start},
                        error));
    if (!dispatch->fill_constants)
        return ASSAY_OK;
    TRY(metal_new_buffer(program->device->state, (size_t)max_i64(dispatch->constant_bytes, 16),
                         &result->constants, error));
    dispatch->fill_constants(&step->problem, send_contents(result->constants));
    return add_binding(self, (binding){.index = index, .buffer = result->constants}, error);
}

static assay_status bind_users(const program *program, const step *step,
                               const custom_launch *custom, launch *result, assay_error *error) {
    metal_program *self = program->prepared;
    result->grid = (mtl_size){custom->grid[0], custom->grid[1], custom->grid[2]};
    result->group = (mtl_size){custom->block[0], custom->block[1], custom->block[2]};
    result->grid_is_threads = custom->grid_is_threads;
    size_t start = self->values.length;
    text_add_bytes(&self->values, custom->values, (size_t)custom->value_bytes);
    align_values(&self->values, 8);
    for (int i = 0; i < custom->argument_count; i++) {
        const custom_argument *given = &custom->arguments[i];
        const view *operand = &step->problem.views[given->operand];
        binding next = {.index = given->binding, .offset = (size_t)given->offset};
        if (given->home == CUSTOM_VALUES) {
            next.offset += start;
            next.bytes = (size_t)given->bytes;
        } else {
            bool is_scratch = given->home == CUSTOM_SCRATCH;
            next.buffer = (is_scratch ? program->scratch : operand->buffer)->handle;
            next.offset += (size_t)(is_scratch ? step->scratch_offset : operand->offset);
            if (next.offset % 4)
                return REFUSE(error, "%s is at offset %zu, and Metal needs a multiple of 4",
                              given->name, next.offset);
        }
        TRY(add_binding(self, next, error));
    }
    return ASSAY_OK;
}

static assay_status add_launch(const program *program, const step *step, const dispatch *dispatch,
                               launch start, assay_error *error) {
    metal_program *self = program->prepared;
    const metal_pipeline *pipeline;
    TRY(metal_find_pipeline(program->device->state, dispatch, &pipeline, error));
    if (dispatch->custom)
        TRY(metal_check_arguments(pipeline, dispatch->custom, error));
    launch *launches = array_grow(self->launches, self->launch_count, sizeof *launches);
    if (!launches)
        return FAIL_NO_MEMORY(error);
    self->launches = launches;
    launch *next = &launches[self->launch_count++];
    *next = start;
    next->pipeline = pipeline->state;
    next->threadgroup_bytes = (size_t)round_up(dispatch->shared_bytes, THREADGROUP_MULTIPLE);
    next->first_binding = self->binding_count;
    TRY(dispatch->custom ? bind_users(program, step, dispatch->custom, next, error)
                         : bind_ours(program, step, dispatch, next, error));
    next->end_binding = self->binding_count;
    return self->values.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

// At most: a cache may be full by the time that the step runs.
static double work_of(const step *step) {
    problem worst = step->problem;
    if (worst.op == &op_attention)
        attention_set_ctx(&worst, worst.axes[ATTENTION_CAPACITY] + worst.axes[ATTENTION_ROWS]);
    double flops = worst.op->flops ? worst.op->flops(&worst) : step->plan.probe_flops;
    bool is_slow = (worst.op == &op_matmul || worst.op == &op_attention) &&
                   step->variant == variant_plain(backend_variants(&metal_backend, worst.op));
    return (flops + WORK_OF_A_BYTE * problem_bytes(&worst)) * (is_slow ? PLAIN_SLOWNESS : 1);
}

// A benchmark can do without the rate of matrix products. So when its probe fails, the device
// warns, and takes the next probe from then on, or refuses if none is left.
static bool is_rate_probe(const program *program) {
    return program->step_count && program->steps[0].variant == &metal_probes[PROBE_TENSOR_RATE];
}

static bool give_up_probe(const program *program, const assay_error *cause) {
    if (!is_rate_probe(program) ||
        (cause->status != ASSAY_ERROR_COMPILE && cause->status != ASSAY_ERROR_DEVICE))
        return false;
    char report[sizeof program->device->info.warning] = "";
    string_append(report, sizeof report,
                  "a probe of the rate of matrix products failed, so they may seem to beat their "
                  "limit. Please report this: %s",
                  cause->message);
    device_warn(program->device, report);
    metal_device *gpu = program->device->state;
    gpu->failed_rate_probes++;
    return true;
}

static assay_status add_rate_probe(const program *program, const step *step, launch start,
                                   assay_error *error) {
    metal_device *gpu = program->device->state;
    dispatch kernel = *plan_dispatch(&step->plan, 0);
    for (int i = gpu->failed_rate_probes; i > 0; i--)
        if (!metal_fall_back_probe(&kernel))
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "no probe of matrix products works here");
    return add_launch(program, step, &kernel, start, error);
}

static assay_status prepare(const program *program, assay_error *error) {
    const metal_program *self = program->prepared;
    int stage = 0;
    double work = 0; // in the command buffer so far
    for (const step *step = program->steps; step < program->steps + program->step_count; step++) {
        stage += step->begins_stage;
        double share = work_of(step) / step->plan.dispatch_count;
        for (int i = 0; i < step->plan.dispatch_count; i++) {
            bool begins = self->launch_count == 0 || work + share > MOST_WORK ||
                          self->launches[self->launch_count - 1].stage != stage;
            work = (begins ? 0 : work) + share;
            launch start = {.stage = stage, .begins_commands = begins};
            TRY(step->variant == &metal_probes[PROBE_TENSOR_RATE]
                    ? add_rate_probe(program, step, start, error)
                    : add_launch(program, step, plan_dispatch(&step->plan, i), start, error));
        }
    }
    return ASSAY_OK;
}

assay_status metal_prepare(program *program, assay_error *error) {
    metal_program *self = program->prepared = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY(error);
    self->outcome.times = calloc((size_t)program->stage_count + 1, sizeof *self->outcome.times);
    if (!self->outcome.times)
        return FAIL_NO_MEMORY(error);
    assay_error cause;
    void *pool = objc.push_pool();
    if (metal_leave(pool, prepare(program, &cause)) == ASSAY_OK)
        return ASSAY_OK;
    if (!give_up_probe(program, &cause))
        return FAIL(error, cause.status, "%s", cause.message);
    metal_discard(program);
    return metal_prepare(program, error);
}

void metal_discard(program *program) {
    metal_program *self = program->prepared;
    if (!self)
        return;
    void *pool = objc.push_pool();
    for (int i = 0; i < self->launch_count; i++)
        send_release(self->launches[i].constants);
    objc.pop_pool(pool);
    free(self->launches);
    free(self->bindings);
    free(self->outcome.times);
    text_free(&self->values);
    free(self);
}

// ---- Running ----

static void encode(const metal_program *self, const launch *launch, id encoder) {
    send_set_pipeline(encoder, launch->pipeline);
    for (int i = launch->first_binding; i < launch->end_binding; i++) {
        const binding *next = &self->bindings[i];
        if (next->buffer)
            send_set_buffer(encoder, next->buffer, next->offset, (ns_uint)next->index);
        else
            send_set_bytes(encoder, self->values.data + next->offset, next->bytes,
                           (ns_uint)next->index);
    }
    if (launch->threadgroup_bytes != (launch->begins_commands ? 0 : launch[-1].threadgroup_bytes))
        send_set_threadgroup_bytes(encoder, launch->threadgroup_bytes, 0);
    (launch->grid_is_threads ? send_dispatch_threads : send_dispatch_groups)(encoder, launch->grid,
                                                                             launch->group);
}

// Sends the command buffer that begins at launch `*next`, and moves past it.
static assay_status send_commands(metal_device *gpu, metal_program *self, int *next,
                                  assay_error *error) {
    metal_make_room(gpu);
    const launch *first = &self->launches[*next];
    metal_flight flight = {.commands = send_command_buffer(gpu->queue),
                           .outcome = &self->outcome,
                           .stage = first->stage,
                           .begins_submit = *next == 0,
                           .begins_stage = *next == 0 || first[-1].stage != first->stage};
    id encoder = send_compute_encoder(flight.commands);
    if (!encoder)
        return FAIL(error, ASSAY_ERROR_DEVICE, "Metal gave no command buffer");
    do
        encode(self, &self->launches[(*next)++], encoder);
    while (*next < self->launch_count && !self->launches[*next].begins_commands);
    send_end_encoding(encoder);
    metal_commit(gpu, flight);
    return ASSAY_OK;
}

assay_status metal_submit(program *program, assay_error *error) {
    metal_device *gpu = program->device->state;
    metal_program *self = program->prepared;
    assay_status status = ASSAY_OK;
    pthread_mutex_lock(&gpu->queue_lock);
    for (int next = 0; next < self->launch_count && status == ASSAY_OK;) {
        void *pool = objc.push_pool();
        status = metal_leave(pool, send_commands(gpu, self, &next, error));
    }
    pthread_mutex_unlock(&gpu->queue_lock);
    return status;
}

assay_status metal_wait(program *program, double *times_us, assay_error *error) {
    metal_program *self = program->prepared;
    assay_error cause;
    if (metal_await(program->device->state, &self->outcome, &cause) != ASSAY_OK) {
        if (!give_up_probe(program, &cause))
            return FAIL(error, cause.status, "%s", cause.message);
        metal_discard(program);
        TRY(metal_prepare(program, error));
        TRY(metal_submit(program, error));
        return metal_wait(program, times_us, error);
    }
    for (int i = 0; times_us && i <= program->stage_count; i++) {
        metal_interval time = self->outcome.times[i];
        if (i > 1) // a stage that shares no buffer with the one before may overlap it
            time.start = fmax(time.start, self->outcome.times[i - 1].end);
        times_us[i] = time.start > 0 && time.end > time.start ? 1e6 * (time.end - time.start) : 0;
    }
    return ASSAY_OK;
}
