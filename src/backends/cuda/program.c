// Running recorded steps. A program that is to be replayed is captured once as a graph, in which
// each kernel may start while the one before it ends: see common/launch.cuh. Where its steps
// make a chain, one resident kernel takes their place: see resident/chain.h.
#include <stdlib.h>

#include "backends/cuda/compile_helper.h"
#include "backends/cuda/launcher.h"
#include "backends/cuda/resident/chain.h"
#include "ops/scales.h"
#include "runtime/custom.h"

typedef struct cuda_program {
    CUgraphExec graph; // NULL for direct launches
    bool has_launchers;
    bool was_captured; // into a caller's graph, which may run it with no event to show that
    chain_list chains;
    bool awaits_chains; // their steps are launched separately while a helper compiles them
    CUevent events[];
} cuda_program;

// The marks come before each stage, and after the last.
enum { EVENT_START, EVENT_END, EVENT_FIRST_MARK };

static view view_of(const program *program, const step *step, int64_t operand) {
    if (operand != SCRATCH_OPERAND)
        return step->problem.views[operand];
    view scratch = step->plan.scratch_tensor;
    scratch.address = program->scratch->address;
    return scratch;
}

static tensor_argument argument_of(const view *operand) {
    tensor_argument tensor = {operand->address, operand->scales_offset};
    for (int axis = 0; axis < operand->rank; axis++)
        tensor.strides[ASSAY_MAX_RANK - operand->rank + axis] = operand->strides[axis];
    return tensor;
}

const view *cuda_scales_of(const problem *problem, argument tensor) {
    int index = tensor.integer == SCRATCH_OPERAND
                    ? NO_SCALES
                    : scales_of_input(problem->op, (int)tensor.integer);
    return index != NO_SCALES && problem->views[index].rank ? &problem->views[index] : NULL;
}

kernel_argument cuda_resolve(const program *program, const step *step, argument given) {
    switch (given.kind) {
    case ARGUMENT_SCRATCH:
        return (kernel_argument){.pointer = program->scratch->address + (uint64_t)given.integer};
    case ARGUMENT_CLAMP_FLAG: return (kernel_argument){.pointer = program->clamped->address};
    case ARGUMENT_I32: return (kernel_argument){.i32 = (int32_t)given.integer};
    case ARGUMENT_I64: return (kernel_argument){.i64 = given.integer};
    case ARGUMENT_F32: return (kernel_argument){.f32 = given.real};
    case ARGUMENT_TILE_MAP: // which encode_tile_map then replaces
    case ARGUMENT_TENSOR: break;
    }
    view operand = view_of(program, step, given.integer);
    const view *scales = cuda_scales_of(&step->problem, given);
    if (!scales)
        return (kernel_argument){.tensor = argument_of(&operand)};
    return (kernel_argument){.scaled = {.values = argument_of(&operand),
                                        .scales = argument_of(scales),
                                        .row_shift = scales_row_shift(scales, &operand)}};
}

static assay_status encode_tile_map(const cuda_driver *driver, view operand, argument given,
                                    CUtensorMap *map, assay_error *error) {
    // Innermost first. An operand of three axes gets a fourth that is broadcast.
    const int *axes = operand.rank == 4  ? (const int[]){3, 1, 2, 0}
                      : given.transposed ? (const int[]){1, 2, 0, 3}
                                         : (const int[]){2, 1, 0, 3};
    uint32_t value_bytes = (uint32_t)format_of(operand.type)->block_bytes;
    uint64_t sizes[4], stride_bytes[4];
    for (int i = 0; i < 4; i++) { // an axis that is broadcast is one of size 1, with any stride
        int64_t stride = axes[i] < operand.rank ? operand.strides[axes[i]] : 0;
        sizes[i] = stride ? (uint64_t)operand.shape[axes[i]] : 1;
        stride_bytes[i] = stride ? value_bytes * (uint64_t)stride : 16;
    }
    const uint32_t box[] = {128 / value_bytes, (uint32_t)given.box_lines, 1, 1},
                   steps[] = {1, 1, 1, 1};
    return CUDA_CALL(driver, error, cuTensorMapEncodeTiled, map,
                     value_bytes == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                     : value_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                        : CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
                     4, operand.address, sizes, stride_bytes + 1, box, steps, 0,
                     CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, 0);
}

void cuda_point_to_arguments(const program *program, const step *step, const custom_launch *custom,
                             custom_pointers *result) {
    for (int i = 0; i < custom->argument_count; i++) {
        const custom_argument *next = &custom->arguments[i];
        if (next->home == CUSTOM_VALUES) {
            result->addresses[i] = 0;
            result->pointers[i] = (void *)&custom->values[next->offset];
            continue;
        }
        result->addresses[i] = (uint64_t)next->offset +
                               (next->home == CUSTOM_SCRATCH
                                    ? program->scratch->address + (uint64_t)step->scratch_offset
                                    : step->problem.views[next->operand].address);
        result->pointers[i] = &result->addresses[i];
    }
}

static assay_status launch_custom(const program *program, const step *step,
                                  const custom_launch *custom, CUfunction function, CUstream stream,
                                  assay_error *error) {
    custom_pointers arguments;
    cuda_point_to_arguments(program, step, custom, &arguments);
    CUlaunchConfig config = {.shared_bytes = (unsigned)custom->shared_bytes, .stream = stream};
    memcpy(config.grid, custom->grid, sizeof config.grid);
    memcpy(config.block, custom->block, sizeof config.block);
    cuda_device *gpu = program->device->state;
    return CUDA_CALL(&gpu->driver, error, cuLaunchKernelEx, &config, function, arguments.pointers,
                     NULL);
}

assay_status cuda_launch(assay_device *device, const dispatch *dispatch, CUfunction function,
                         void **arguments, CUstream stream, bool early, assay_error *error) {
    cuda_device *gpu = device->state;
    CUlaunchAttribute may_start_early = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                         {1}};
    CUlaunchConfig config = {.grid = {(unsigned)dispatch->groups, 1, 1},
                             .block = {(unsigned)dispatch->threads, 1, 1},
                             .shared_bytes = (unsigned)dispatch->shared_bytes,
                             .stream = stream,
                             .attributes = &may_start_early,
                             .attribute_count = early};
    return CUDA_CALL(&gpu->driver, error, cuLaunchKernelEx, &config, function, arguments, NULL);
}

static assay_status launch(const program *program, const step *step, const dispatch *dispatch,
                           CUstream stream, bool early, assay_error *error) {
    cuda_device *gpu = program->device->state;
    if (dispatch->custom && dispatch->custom->is_launcher)
        return cuda_call_launcher(program, step, dispatch, error);
    CUfunction function;
    TRY(cuda_find_kernel(program->device, dispatch, &function, error));
    if (dispatch->custom)
        return launch_custom(program, step, dispatch->custom, function, stream, error);
    kernel_argument values[DISPATCH_MAX_ARGUMENTS];
    void *pointers[DISPATCH_MAX_ARGUMENTS];
    for (int i = 0; i < dispatch->argument_count; i++) {
        argument given = dispatch->arguments[i];
        values[i] = cuda_resolve(program, step, given);
        if (given.kind == ARGUMENT_TILE_MAP)
            TRY(encode_tile_map(&gpu->driver, view_of(program, step, given.integer), given,
                                &values[i].tile_map, error));
        pointers[i] = &values[i];
    }
    return cuda_launch(program->device, dispatch, function, pointers, stream, early, error);
}

static assay_status enqueue(const program *program, CUstream stream, assay_error *error) {
    const cuda_driver *driver = &((cuda_device *)program->device->state)->driver;
    const cuda_program *self = program->prepared;
    const CUevent *mark = self->events + EVENT_FIRST_MARK;
    bool captured = program->mode == LAUNCH_REPLAYED && !self->has_launchers;
    bool overlap = captured && program->device->capabilities.dependent_launch;
    unsigned record_flags = captured ? CU_EVENT_RECORD_EXTERNAL : 0;

    // A kernel may start early only behind one of Assay's own, which are known to wait in turn for
    // the kernel before them. A user's kernel, a peer's call and a timestamp each break that chain.
    bool follows_ours = false;
    for (const step *step = program->steps; step < program->steps + program->step_count; step++) {
        if (step->begins_stage)
            TRY(CUDA_CALL(driver, error, cuEventRecordWithFlags, *mark++, stream, record_flags));
        variant_form form = step->variant->form;
        if (form == VARIANT_CALLS)
            TRY(step->variant->call(step->variant, &step->problem, stream, error));
        if (step->begins_stage || form == VARIANT_CALLS)
            follows_ours = false;
        const resident_chain *resident = chain_at(&self->chains, step);
        if (resident && resident->memory) {
            TRY(resident_launch(resident, program, stream, follows_ours, error));
            follows_ours = true;
            step += resident->step_count - 1;
            continue;
        }
        for (int i = 0; i < step->plan.dispatch_count; i++) {
            const dispatch *next = plan_dispatch(&step->plan, i);
            bool may_start_early = (overlap && follows_ours) || next->joins_previous;
            TRY(launch(program, step, next, stream, may_start_early, error));
            follows_ours = form == VARIANT_PLANS;
        }
    }
    if (program->stage_count)
        TRY(CUDA_CALL(driver, error, cuEventRecordWithFlags, *mark, stream, record_flags));
    return ASSAY_OK;
}

// A chain for whose mail there is no room is left to separate launches.
static assay_status upload_chains(program *program, CUstream stream, assay_error *error) {
    chain_list *list = &((cuda_program *)program->prepared)->chains;
    for (resident_chain *next = list->chains; next < list->chains + list->count; next++) {
        assay_status status = resident_upload(next, program, stream, error);
        if (status != ASSAY_OK && (status != ASSAY_ERROR_MEMORY || next->memory))
            return status;
    }
    return ASSAY_OK;
}

// Captures on a stream of its own, so that other threads can go on using the device's.
static assay_status capture(const program *program, CUstream stream, assay_error *error) {
    const cuda_driver *driver = &((cuda_device *)program->device->state)->driver;
    cuda_program *self = program->prepared;
    TRY(CUDA_CALL(driver, error, cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    assay_status status = enqueue(program, stream, error);
    CUgraph graph = NULL;
    CUresult ended = driver->cuStreamEndCapture(stream, &graph);
    if (status == ASSAY_OK)
        status = cuda_status(driver, ended, "cuStreamEndCapture", error);
    if (status == ASSAY_OK)
        status = CUDA_CALL(driver, error, cuGraphInstantiateWithFlags, &self->graph, graph, 0);
    if (graph)
        driver->cuGraphDestroy(graph);
    return status;
}

// Replaces any earlier graph, which the driver keeps for as long as it is still running.
static assay_status build_graph(program *program, const cuda_driver *driver, assay_error *error) {
    cuda_program *self = program->prepared;
    CUstream stream;
    TRY(CUDA_CALL(driver, error, cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
    if (self->graph)
        driver->cuGraphExecDestroy(self->graph);
    self->graph = NULL;
    assay_status status = self->awaits_chains ? ASSAY_OK : upload_chains(program, stream, error);
    if (status == ASSAY_OK)
        status = capture(program, stream, error);
    driver->cuStreamDestroy(stream);
    return status;
}

static void write_chain(const void *chain, text *source) {
    resident_assemble(chain, source);
}

static bool leave_chains_to_helpers(const program *program) {
    const chain_list *list = &((const cuda_program *)program->prepared)->chains;
    custom_target target = cuda_custom_target(program->device);
    bool any = false;
    for (int i = 0; i < list->count; i++)
        any |= cuda_leave_to_helper(&target, dispatch_kernel_key(&list->chains[i].launch),
                                    write_chain, &list->chains[i]);
    return any;
}

static assay_status switch_to_chains(program *program, const cuda_driver *driver,
                                     assay_error *error) {
    cuda_program *self = program->prepared;
    TRY(cuda_load_kernels(program, &self->chains, error));
    self->awaits_chains = false;
    return build_graph(program, driver, error);
}

static int event_count(const program *program) {
    return EVENT_FIRST_MARK + (program->stage_count ? program->stage_count + 1 : 0);
}

static assay_status prepare(program *program, const cuda_driver *driver, assay_error *error) {
    cuda_program *self = program->prepared =
        calloc(1, sizeof *self + (size_t)event_count(program) * sizeof(CUevent));
    if (!self)
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < event_count(program); i++)
        TRY(CUDA_CALL(driver, error, cuEventCreate, &self->events[i], 0));

    self->has_launchers = cuda_has_launchers(program);
    if (program->mode == LAUNCH_REPLAYED && !self->has_launchers)
        TRY(resident_find_chains(program->steps, program->step_count,
                                 &program->device->capabilities, &self->chains, error));
    self->awaits_chains = leave_chains_to_helpers(program);
    // Everything compiles before anything runs, so a failure leaves the buffers as they were.
    TRY(cuda_load_kernels(program, self->awaits_chains ? &(chain_list){0} : &self->chains, error));
    for (const step *step = program->steps; step < program->steps + program->step_count; step++) {
        for (int i = 0; i < step->plan.dispatch_count; i++) {
            const dispatch *next = plan_dispatch(&step->plan, i);
            if (next->custom)
                TRY(cuda_check_arguments(program->device, next, error));
        }
    }
    if (self->has_launchers)
        return cuda_prepare_launchers(program, error);
    if (program->mode == LAUNCH_DIRECT || program->step_count == 0)
        return ASSAY_OK;
    return build_graph(program, driver, error);
}

assay_status cuda_prepare(program *program, assay_error *error) {
    cuda_device *gpu = cuda_enter(program->device);
    return cuda_leave(gpu, prepare(program, &gpu->driver, error));
}

static assay_status submit(program *program, const cuda_driver *driver, CUstream stream,
                           assay_error *error) {
    cuda_program *self = program->prepared;
    int is_capturing = 0;
    TRY(CUDA_CALL(driver, error, cuStreamIsCapturing, stream, &is_capturing));
    self->was_captured |= is_capturing;
    if (is_capturing) // into the caller's graph, where nothing runs yet that could be waited for
        return enqueue(program, stream, error);
    if (self->awaits_chains && !leave_chains_to_helpers(program))
        TRY(switch_to_chains(program, driver, error));
    TRY(CUDA_CALL(driver, error, cuEventRecordWithFlags, self->events[EVENT_START], stream, 0));
    TRY(self->graph ? CUDA_CALL(driver, error, cuGraphLaunch, self->graph, stream)
                    : enqueue(program, stream, error));
    return CUDA_CALL(driver, error, cuEventRecordWithFlags, self->events[EVENT_END], stream, 0);
}

assay_status cuda_submit(program *program, assay_error *error) {
    cuda_device *gpu = cuda_enter(program->device);
    bool has_launchers = ((const cuda_program *)program->prepared)->has_launchers;
    assay_status status =
        has_launchers ? cuda_begin_launchers(program, gpu->stream, error) : ASSAY_OK;
    if (status == ASSAY_OK)
        status = submit(program, &gpu->driver, gpu->stream, error);
    if (has_launchers)
        cuda_end_launchers(program);
    return cuda_leave(gpu, status);
}

static assay_status await(const program *program, const cuda_driver *driver, double *times_us,
                          assay_error *error) {
    const cuda_program *self = program->prepared;
    TRY(CUDA_CALL(driver, error, cuEventSynchronize, self->events[EVENT_END]));
    for (int i = 0; times_us && i <= program->stage_count; i++) {
        float milliseconds;
        const CUevent *pair = &self->events[i ? EVENT_FIRST_MARK + i - 1 : EVENT_START];
        TRY(CUDA_CALL(driver, error, cuEventElapsedTime, &milliseconds, pair[0], pair[1]));
        times_us[i] = 1e3 * milliseconds;
    }
    return ASSAY_OK;
}

assay_status cuda_wait(program *program, double *times_us, assay_error *error) {
    cuda_device *gpu = cuda_enter(program->device);
    return cuda_leave(gpu, await(program, &gpu->driver, times_us, error));
}

// The program has ended, so this need not queue behind those that were submitted after it.
assay_status cuda_read_flag(program *program, int32_t *flag, assay_error *error) {
    const cuda_program *self = program->prepared;
    cuda_device *gpu = cuda_enter(program->device);
    CUstream stream = self && !self->was_captured ? gpu->side_stream : gpu->stream;
    assay_status status = CUDA_CALL(&gpu->driver, error, cuMemcpyDtoHAsync, flag,
                                    program->clamped->address, sizeof *flag, stream);
    if (status == ASSAY_OK)
        status = CUDA_CALL(&gpu->driver, error, cuStreamSynchronize, stream);
    return cuda_leave(gpu, status);
}

void cuda_discard(program *program) {
    cuda_program *self = program->prepared;
    if (!self)
        return;
    cuda_device *gpu = cuda_enter(program->device);
    if (self->graph)
        gpu->driver.cuGraphExecDestroy(self->graph);
    for (int i = 0; i < event_count(program) && self->events[i]; i++)
        gpu->driver.cuEventDestroy(self->events[i]);
    for (int i = 0; i < self->chains.count; i++)
        resident_release(&self->chains.chains[i], &gpu->driver);
    cuda_leave(gpu, ASSAY_OK);
    resident_free_chains(&self->chains);
    free(self);
}
