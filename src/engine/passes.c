#include "engine/passes.h"

#include <stdlib.h>

#include "base/sizes.h"

// ---- Memory ----

static size_t input_bytes(int64_t tokens) {
    return sizeof(pass_inputs) + (size_t)tokens * sizeof(int32_t);
}

assay_status passes_open(pass_set *self, const assay_model *model, op_settings settings,
                         int64_t most_rows, assay_error *error) {
    *self = (pass_set){.model = model, .settings = settings};
    pass_limits limits = {
        .rows = most_rows, .sequences = 1, .logit_rows = min_i64(most_rows, LOGIT_ROWS)};
    TRY(activations_open(self->activations, model, limits, error));
    self->inputs = calloc(1, input_bytes(most_rows));
    if (!self->inputs)
        return FAIL_NO_MEMORY(error);
    self->device_inputs = assay_buffer_new(model->device, input_bytes(most_rows), error);
    return self->device_inputs ? ASSAY_OK : error->status;
}

void passes_close(pass_set *self) {
    passes_drop(self);
    activations_close(self->activations);
    assay_buffer_free(self->device_inputs);
    free(self->inputs);
    sampler_free(&self->sampler);
}

assay_status passes_write_inputs(pass_set *self, int64_t tokens, assay_error *error) {
    return assay_buffer_write(self->device_inputs, 0, self->inputs, input_bytes(tokens), error);
}

// ---- Keeping passes for reuse ----

// NULL if it has not been recorded. One row is always every row.
static assay_batch *find(const pass_set *self, pass_shape shape) {
    for (int i = 0; i < MOST_PASSES; i++) {
        pass_shape known = self->recorded[i].shape;
        if (self->recorded[i].batch && known.rows == shape.rows && known.step == shape.step &&
            (known.every_row == shape.every_row || shape.rows == 1))
            return self->recorded[i].batch;
    }
    return NULL;
}

// Those of a round have places of their own, so none is lost before its flag is read.
static assay_batch *record_and_keep(pass_set *self, const state_pool *state, pass_shape shape) {
    int64_t place = shape.step;
    if (shape.rows > 1)
        place = MOST_STEPS + self->recorded_count++ % (MOST_PASSES - MOST_STEPS);
    assay_batch_free(self->recorded[place].batch);
    self->recorded[place].shape = shape;
    self->recorded[place].batch = passes_record(self, state, shape, false);
    return self->recorded[place].batch;
}

static void drop_first(pass_set *self, int count) {
    for (int i = 0; i < count; i++) {
        assay_batch_free(self->recorded[i].batch);
        self->recorded[i].batch = NULL;
    }
}

void passes_drop(pass_set *self) {
    drop_first(self, MOST_PASSES);
}

void passes_set_length(pass_set *self, int64_t positions) {
    bool fits = positions <= SHORT_CACHE;
    if (fits != self->fits_short_cache)
        drop_first(self, MOST_STEPS);
    self->fits_short_cache = fits;
}

void passes_set_sampling(pass_set *self, assay_sampling sampling) {
    if (!sampling_equals(sampling, self->sampler.settings))
        passes_drop(self);
    self->sampler.settings = sampling;
}

// A batch keeps its first error, so one that has failed, as for lack of memory, is recorded anew.
assay_status passes_submit(pass_set *self, const state_pool *state, pass_shape shape,
                           assay_error *error) {
    assay_batch *batch = find(self, shape);
    self->latest_rows = shape.rows;
    assay_status status =
        assay_batch_submit(batch ? batch : record_and_keep(self, state, shape), error);
    if (status != ASSAY_OK)
        passes_drop(self);
    return status;
}

assay_status passes_read_clamped(pass_set *self, pass_shape shape, bool *clamped,
                                 assay_error *error) {
    return assay_batch_read_clamped(find(self, shape), clamped, error);
}
