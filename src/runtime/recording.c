// Turning calls into a batch's steps: validated, planned, and lowered where they must be.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/sizes.h"
#include "ops/lowering.h"
#include "ops/problem.h"
#include "runtime/batch_state.h"
#include "runtime/bind.h"
#include "runtime/choice.h"
#include "runtime/probe.h"

// The first written range that ends after `address`, or their count.
static int first_written_after(const assay_batch *self, uint64_t address) {
    int low = 0;
    for (int high = self->written_count; low < high;) {
        int middle = low + (high - low) / 2;
        if (self->written[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_settled(const assay_batch *self, const view *operand) {
    int first = first_written_after(self, operand->address);
    return first == self->written_count ||
           self->written[first].begin >= operand->address + (uint64_t)operand->bytes;
}

static assay_status note_write(assay_batch *self, const view *output, assay_error *error) {
    written_range *written = array_grow(self->written, self->written_count, sizeof *written);
    if (!written)
        return FAIL_NO_MEMORY(error);
    self->written = written;
    written_range next = {output->address, output->address + (uint64_t)output->bytes};
    int first = first_written_after(self, next.begin), end = first;
    for (; end < self->written_count && written[end].begin < next.end; end++) { // it takes these in
        next.begin = written[end].begin < next.begin ? written[end].begin : next.begin;
        next.end = written[end].end > next.end ? written[end].end : next.end;
    }
    memmove(written + first + 1, written + end, (size_t)(self->written_count - end) * sizeof next);
    written[first] = next;
    self->written_count += 1 - (end - first);
    return ASSAY_OK;
}

static assay_status choose(const assay_device *device, const variant *forced, step *next,
                           assay_error *error) {
    const variant *list = backend_variants(device->backend, next->problem.op);
    if (!forced && !list->name)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s does not have this op", device->info.id);
    bool is_named = forced != NULL;
    if (!is_named) {
        next->variant = device_choose(device, &next->problem, &next->plan);
        if (next->variant)
            return ASSAY_OK;
        forced = variant_plain(list); // whose reason is the one that matters
    }
    next->variant = forced;
    const char *refusal = variant_plan(forced, &next->problem, &device->capabilities, &next->plan);
    if (refusal)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "variant %s %s", forced->name, refusal);
    refusal = is_named ? NULL : device_distrust(device, forced, &next->problem, &next->plan);
    return refusal ? FAIL(error, ASSAY_ERROR_DEVICE, "%s", refusal) : ASSAY_OK;
}

static assay_status make_clamp_flag(program *program, assay_error *error) {
    if (program->clamped)
        return ASSAY_OK;
    program->clamped = assay_buffer_new(program->device, sizeof(int32_t), error);
    if (!program->clamped)
        return error->status;
    return assay_buffer_write(program->clamped, 0, &(int32_t){0}, sizeof(int32_t), error);
}

static assay_status plan_step(const assay_batch *self, const variant *forced, step *next,
                              assay_error *error) {
    FOR_EACH (i, next->problem.op->operands)
        next->problem.views[i].settled = is_settled(self, &next->problem.views[i]);
    TRY(choose(self->program.device, forced, next, error));
    if (next->variant->form != VARIANT_LAUNCHES || !next->variant->launches.watched)
        return ASSAY_OK;
    FOR_EACH (i, next->problem.op->operands) {
        const assay_buffer *buffer = next->problem.views[i].buffer;
        next->is_watched |= buffer && buffer->guard_bytes == FAR_GUARD_BYTES;
    }
    if (next->is_watched)
        next->plan = *next->variant->launches.watched;
    return ASSAY_OK;
}

static assay_status append(assay_batch *self, const step *planned, assay_error *error) {
    const op *op = planned->problem.op;
    const view *views = planned->problem.views;
    FOR_EACH (i, op->operands)
        if (views[i].rank && operand_is(op, i, OPERAND_OUTPUT))
            TRY(note_write(self, &views[i], error));
    if (op->may_clamp)
        TRY(make_clamp_flag(&self->program, error));
    step *steps = array_grow(self->steps, self->program.step_count, sizeof *steps);
    if (!steps)
        return FAIL_NO_MEMORY(error);
    self->program.steps = self->steps = steps;
    step *next = &steps[self->program.step_count++];
    memcpy(next, planned, offsetof(step, plan) + plan_used_bytes(&planned->plan));
    FOR_EACH (i, op->operands)
        if (views[i].buffer)
            buffer_retain(views[i].buffer);

    next->begins_stage = self->stage_pending;
    self->program.stage_count += self->stage_pending;
    self->stage_pending = false;
    int dispatches = step_dispatch_count(next);
    self->profile.dispatches += dispatches;
    if (self->program.stage_count)
        self->stages[self->program.stage_count - 1].dispatches += dispatches;
    return ASSAY_OK;
}

typedef struct lowered_op {
    assay_batch *batch;
    const variant *core;
    bool is_forced;
} lowered_op;

static assay_status plan_part(const lowering *parts, step *next, assay_error *error) {
    const lowered_op *whole = parts->context;
    const variant *forced = variant_for_part(whole->batch->program.device, parts, &next->problem,
                                             whole->core, whole->is_forced, &next->plan);
    assay_status status = plan_step(whole->batch, forced, next, error);
    if (status != ASSAY_OK)
        return error_context(error, status, "its %s", next->problem.op->name);
    if (next->plan.lowered)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "variant %s refuses its own part",
                    next->variant->name);
    return ASSAY_OK;
}

static assay_status record_part(const lowering *parts, const problem *part, assay_error *error) {
    step *next = calloc(1, sizeof *next);
    if (!next)
        return FAIL_NO_MEMORY(error);
    next->problem = *part;
    assay_status status = plan_part(parts, next, error);
    if (status == ASSAY_OK)
        status = append(((const lowered_op *)parts->context)->batch, next, error);
    free(next);
    return status;
}

static assay_status record_parts(assay_batch *self, const step *whole, bool is_forced,
                                 assay_error *error) {
    size_t bytes = (size_t)whole->plan.temporary_bytes;
    if (assay_buffer_bytes(self->temporaries) < bytes) {
        assay_buffer_free(self->temporaries); // the steps that use it keep it
        self->temporaries = assay_buffer_new(self->program.device, bytes, error);
        if (!self->temporaries)
            return error_context(error, error->status, "temporaries");
    }
    lowering parts = {
        &whole->problem, whole->plan.lowered, record_part,
        &(lowered_op){self, whole->variant, is_forced},
        .room = {.buffer = self->temporaries, .address = bytes ? self->temporaries->address : 0}};
    return whole->problem.op->lower(&parts, error);
}

static assay_status record(assay_batch *self, const op_call *call, const variant *forced,
                           assay_error *error) {
    batch_unprepare(self);
    step *whole = calloc(1, sizeof *whole); // too large for a caller's small stack
    if (!whole)
        return FAIL_NO_MEMORY(error);
    assay_status status = call_bind(self->program.device, call, &whole->problem, error);
    if (status == ASSAY_OK)
        status = plan_step(self, forced, whole, error);
    if (status == ASSAY_OK && whole->plan.lowered)
        status = record_parts(self, whole, forced != NULL, error);
    else if (status == ASSAY_OK)
        status = append(self, whole, error);
    problem_release(&whole->problem);
    self->op_count += status == ASSAY_OK;
    self->last_variant = whole->variant;
    free(whole);
    return status;
}

static assay_status name_op(assay_batch *self, assay_status status, const op *op,
                            const char *label) {
    return error_context(&self->error, status, "op %d (%s%s%s)", self->op_count,
                         op ? op->name : "unknown", label ? " " : "", label ? label : "");
}

assay_status batch_add_call(assay_batch *self, const op_call *call, const variant *forced) {
    TRY(batch_first_error(self, NULL));
    return name_op(self, record(self, call, forced, &self->error), call->op, call->label);
}

void batch_keep(assay_batch *self, batch_belonging *belonging) {
    belonging->next = self->belongings;
    self->belongings = belonging;
}

assay_status batch_refuse(assay_batch *self, assay_status status, const assay_error *cause) {
    TRY(batch_first_error(self, NULL));
    if (status != ASSAY_OK)
        self->error = *cause;
    return error_context(&self->error, status, "op %d (kernel)", self->op_count);
}

const assay_device *batch_device(const assay_batch *self) {
    return self->program.device;
}

assay_status assay_batch_add(assay_batch *batch, const assay_op *op) {
    TRY(batch_first_error(batch, NULL));
    op_call call;
    TRY(name_op(batch, call_read(op, &call, &batch->error), op ? op_of((int)op->kind) : NULL,
                NULL));
    const variant *forced = NULL;
    assay_status status = ASSAY_OK;
    if (op->variant)
        status = variant_find(backend_variants(batch->program.device->backend, call.op),
                              op->variant, &forced, &batch->error);
    if (status == ASSAY_OK)
        status = record(batch, &call, forced, &batch->error);
    return name_op(batch, status, call.op, op->label);
}

assay_status batch_add_probe(assay_batch *self, probe kind, probe_range source,
                             probe_range target) {
    TRY(batch_first_error(self, NULL));
    op_call call = {.op = &probe_op};
    const probe_range ranges[] = {[PROBE_SOURCE] = source, [PROBE_TARGET] = target};
    for (int i = 0; i < COUNT_OF(ranges); i++) {
        int64_t first = ranges[i].offset / 2, end = ceil_div(ranges[i].offset + ranges[i].bytes, 2);
        call.tensors[i] = ASSAY_TENSOR(ranges[i].buffer, ASSAY_F16, end - first);
        call.tensors[i].offset = (size_t)(2 * first);
    }
    return batch_add_call(self, &call, &self->program.device->backend->probes[kind]);
}

assay_status batch_add_bare(assay_batch *self, const variant *calls) {
    return batch_add_call(self, &(op_call){.op = &probe_op}, calls);
}

const char *plan_any_call(const problem *problem, const capabilities *device, plan *plan) {
    (void)problem, (void)device, (void)plan;
    return NULL;
}

assay_status assay_batch_mark(assay_batch *batch, const char *name) {
    TRY(batch_first_error(batch, NULL));
    assay_stage *stages = array_grow(batch->stages, batch->program.stage_count, sizeof *stages);
    if (!stages)
        return FAIL_NO_MEMORY(&batch->error);
    batch->stages = stages;
    assay_stage *next = &stages[batch->program.stage_count];
    *next = (assay_stage){0};
    snprintf(next->name, sizeof next->name, "%s", name ? name : "");
    batch->stage_pending = true;
    return ASSAY_OK;
}

const step *batch_last_step(const assay_batch *self) {
    bool has_steps = batch_first_error(self, NULL) == ASSAY_OK && self->program.step_count > 0;
    return has_steps ? &self->steps[self->program.step_count - 1] : NULL;
}

const variant *batch_last_variant(const assay_batch *self) {
    return self->last_variant;
}
