// A batch's life: preparing its steps, running them, and reading its profile.
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "ops/problem.h"
#include "runtime/batch_state.h"
#include "runtime/bind.h"

assay_batch *batch_new(assay_device *device, launch_mode mode) {
    assay_batch *self = calloc(1, sizeof *self);
    if (self && device)
        self->program = (program){.device = device_retain(device), .mode = mode};
    else if (self)
        error_set(&self->error, ASSAY_ERROR_ARGUMENT, "the batch's device is NULL");
    return self;
}

assay_batch *assay_batch_new(assay_device *device) {
    return batch_new(device, LAUNCH_REPLAYED);
}

assay_status batch_first_error(const assay_batch *self, assay_error *error) {
    if (!self)
        return FAIL(error, ASSAY_ERROR_MEMORY, "the batch is NULL: out of host memory");
    if (error && self->error.status != ASSAY_OK)
        *error = self->error;
    return self->error.status;
}

void batch_unprepare(assay_batch *self) {
    if (!self->is_prepared)
        return;
    const backend *backend = self->program.device->backend;
    if (self->was_submitted)
        backend->wait(&self->program, NULL, NULL);
    backend->discard(&self->program);
    assay_buffer_free(self->program.scratch);
    self->program.scratch = NULL;
    self->program.prepared = NULL;
    self->is_prepared = self->was_submitted = false;
}

void assay_batch_free(assay_batch *batch) {
    if (!batch)
        return;
    batch_unprepare(batch);
    for (int i = 0; i < batch->program.step_count; i++)
        problem_release(&batch->steps[i].problem);
    while (batch->belongings) {
        batch_belonging *last = batch->belongings;
        batch->belongings = last->next;
        last->release(last);
    }
    assay_buffer_free(batch->program.clamped);
    assay_buffer_free(batch->temporaries);
    assay_buffer_free(batch->offered_scratch);
    assay_device_close(batch->program.device);
    free(batch->steps);
    free(batch->stages);
    free(batch->written);
    free(batch);
}

// ---- Running ----

// No launch of a user's kernel may find what another left, or it could remember its result.
static bool has_own_scratch(const step *self) {
    return self->variant->form == VARIANT_LAUNCHES && self->plan.scratch_bytes > 0;
}

assay_status assay_batch_prepare(assay_batch *batch, assay_error *error) {
    TRY(batch_first_error(batch, error));
    if (batch->is_prepared)
        return ASSAY_OK;
    program *program = &batch->program;
    int64_t scratch_bytes = 0; // ops run one after another, so they all use the same
    for (int i = 0; i < program->step_count; i++)
        if (!has_own_scratch(&batch->steps[i]))
            scratch_bytes = max_i64(scratch_bytes, batch->steps[i].plan.scratch_bytes);
    for (step *next = batch->steps; next < batch->steps + program->step_count; next++) {
        bool has_own = has_own_scratch(next);
        next->scratch_offset = has_own ? round_up(scratch_bytes, SCRATCH_ALIGNMENT) : 0;
        if (has_own)
            scratch_bytes = next->scratch_offset + next->plan.scratch_bytes;
    }
    assay_error cause;
    program->scratch = batch->offered_scratch;
    batch->offered_scratch = NULL;
    if ((size_t)scratch_bytes > assay_buffer_bytes(program->scratch)) {
        assay_buffer_free(program->scratch);
        program->scratch = assay_buffer_new(program->device, (size_t)scratch_bytes, &cause);
        if (!program->scratch)
            return FAIL(error, cause.status, "scratch: %s", cause.message);
    }
    batch->is_prepared = true;
    assay_status status = program->device->backend->prepare(program, error);
    if (status != ASSAY_OK)
        batch_unprepare(batch);
    return status;
}

void assay_batch_share_scratch(assay_batch *batch, const assay_batch *other) {
    if (!batch || !other || !other->program.scratch ||
        batch->program.device != other->program.device)
        return;
    assay_buffer_free(batch->offered_scratch);
    batch->offered_scratch = buffer_retain(other->program.scratch);
}

assay_status batch_poison_scratch(assay_batch *self, assay_error *error) {
    TRY(assay_batch_prepare(self, error));
    assay_buffer *scratch = self->program.scratch;
    if (!scratch)
        return ASSAY_OK;
    void *poison = malloc(scratch->bytes);
    if (!poison)
        return FAIL_NO_MEMORY(error);
    memset(poison, 0xff, scratch->bytes);
    assay_status status = assay_buffer_write(scratch, 0, poison, scratch->bytes, error);
    free(poison);
    return status;
}

// `count` launches of one kernel, whose scratches follow each other.
static assay_status restore_launches(assay_buffer *scratch, const step *first, int count,
                                     assay_error *error) {
    size_t bytes = (size_t)first->plan.scratch_bytes, start = (size_t)first->scratch_offset;
    uint8_t *contents = malloc(bytes);
    if (!contents)
        return FAIL_NO_MEMORY(error);
    memset(contents, 0xff, bytes);
    if (first->variant->launches.fill_scratch)
        first->variant->launches.fill_scratch(first->variant, contents);
    assay_status status = assay_buffer_write(scratch, start, contents, bytes, error);
    free(contents);
    for (int done = 1; done < count && status == ASSAY_OK; done *= 2) {
        const step *last = &first[min_i64(done, count - done) - 1];
        status =
            scratch->device->backend->copy(scratch, (size_t)first[done].scratch_offset, start,
                                           (size_t)last->scratch_offset + bytes - start, error);
    }
    return status;
}

assay_status batch_restore_scratch(assay_batch *self, assay_error *error) {
    TRY(assay_batch_prepare(self, error));
    for (int first = 0, end = 0; first < self->program.step_count; first = end) {
        const step *next = &self->steps[first];
        while (end < self->program.step_count && self->steps[end].variant == next->variant)
            end++;
        if (has_own_scratch(next) && !next->is_watched)
            TRY(restore_launches(self->program.scratch, next, end - first, error));
    }
    return ASSAY_OK;
}

probe_range batch_last_scratch(const assay_batch *self) {
    const step *last = batch_last_step(self);
    return (probe_range){self->program.scratch, last->scratch_offset, last->plan.scratch_bytes};
}

assay_status assay_batch_submit(assay_batch *batch, assay_error *error) {
    TRY(assay_batch_prepare(batch, error));
    batch->was_submitted = true;
    return batch->program.device->backend->submit(&batch->program, error);
}

assay_status assay_batch_wait(assay_batch *batch, assay_error *error) {
    TRY(batch_first_error(batch, error));
    if (!batch->was_submitted)
        return ASSAY_OK;
    return batch->program.device->backend->wait(&batch->program, NULL, error);
}

assay_status batch_run(assay_batch *self, assay_error *error) {
    TRY(batch_restore_scratch(self, error));
    TRY(assay_batch_submit(self, error));
    return assay_batch_wait(self, error);
}

assay_status assay_batch_read_clamped(assay_batch *batch, bool *clamped, assay_error *error) {
    TRY(assay_batch_wait(batch, error));
    if (!clamped)
        return REFUSE(error, "clamped is NULL");
    int32_t flag = 0;
    const backend *owner = batch->program.device->backend;
    if (batch->program.clamped)
        TRY(owner->read_flag
                ? owner->read_flag(&batch->program, &flag, error)
                : assay_buffer_read(batch->program.clamped, 0, &flag, sizeof flag, error));
    *clamped = flag != 0;
    return flag ? assay_buffer_write(batch->program.clamped, 0, &(int32_t){0}, sizeof flag, error)
                : ASSAY_OK;
}

// ---- Profiles ----

void step_name_dispatch(const step *self, int index, assay_dispatch_info *info) {
    const char *entry = plan_dispatch(&self->plan, index)->entry;
    info->op = self->problem.op->name;
    info->variant = self->variant->name;
    info->kernel = entry ? entry : self->variant->name;
}

assay_status assay_batch_describe_dispatch(assay_batch *batch, int index, assay_dispatch_info *info,
                                           assay_error *error) {
    TRY(batch_first_error(batch, error));
    if (!info)
        return REFUSE(error, "the info is NULL");
    TRY(CHECK_STRUCT_SIZE(assay_dispatch_info, info->size, error));
    assay_device *device = batch->program.device;
    int left = index;
    for (const step *next = batch->steps;
         left >= 0 && next < batch->steps + batch->program.step_count; next++) {
        if (left >= step_dispatch_count(next)) {
            left -= step_dispatch_count(next);
            continue;
        }
        const dispatch *kernel = plan_dispatch(&next->plan, left);
        assay_dispatch_info ours = {.size = sizeof ours,
                                    .groups = kernel->groups,
                                    .threads = kernel->threads,
                                    .dynamic_shared_bytes = kernel->shared_bytes};
        step_name_dispatch(next, left, &ours);
        if (device->backend->describe && next->variant->form != VARIANT_CALLS)
            TRY(device->backend->describe(device, next, kernel, &ours, error));
        *info = ours;
        return ASSAY_OK;
    }
    return REFUSE(error, "there is no dispatch %d: the batch has %d", index,
                  batch->profile.dispatches);
}

static assay_status read_profile(assay_batch *self, assay_error *error) {
    TRY(batch_first_error(self, error));
    if (!self->was_submitted)
        return REFUSE(error, "the batch has not been submitted since it last changed");
    program *program = &self->program;
    double *times_us = calloc((size_t)program->stage_count + 1, sizeof *times_us);
    if (!times_us)
        return FAIL_NO_MEMORY(error);
    assay_status status = program->device->backend->wait(program, times_us, error);
    self->profile.device_us = times_us[0];
    self->profile.stage_count = program->stage_count;
    self->profile.stages = self->stages;
    for (int i = 0; i < program->stage_count; i++)
        self->stages[i].device_us = times_us[i + 1];
    free(times_us);
    return status;
}

const assay_batch_profile *assay_batch_read_profile(assay_batch *batch, assay_error *error) {
    return read_profile(batch, error) == ASSAY_OK ? &batch->profile : NULL;
}
