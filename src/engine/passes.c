#include "engine/passes.h"

#include <stdlib.h>

#include "base/sizes.h"

// ---- Memory ----

static void shape_activations(pass_set *self, int64_t rows) {
    const assay_model *model = self->model;
    int64_t block_inputs = model->config.blocks * model->config.block_input_dim;
    int64_t columns[ACTIVATION_COUNT] = {
        [HIDDEN] = model->config.dim,      [BRANCH] = model->config.dim,
        [BLOCK_INPUTS] = block_inputs,     [BLOCK_SPARE] = block_inputs,
        [LAST_HIDDEN] = model->config.dim, [LOGITS] = model->config.vocab};
    for (int index = 0; index < model->layout.layer_count; index++) {
        const placed_layer *placed = &model->layout.layers[index];
        int64_t *scratch = &columns[FIRST_SCRATCH + placed->row * MOST_SCRATCH];
        for (int i = 0; i < MOST_SCRATCH; i++) {
            scratch[i] = max_i64(scratch[i], placed->needs.scratch[i]);
            columns[LAST_MIXED] = max_i64(columns[LAST_MIXED], scratch[i]);
        }
    }
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        self->activations[i] = ASSAY_TENSOR(NULL, ASSAY_F32, rows, columns[i]);
    self->activations[LAST_HIDDEN].shape[0] = 1;
    self->activations[LAST_MIXED].shape[0] = 1;
    self->activations[LOGITS].shape[0] = min_i64(rows, LOGIT_ROWS);
}

static int64_t bytes_of(const assay_tensor *activation) {
    return saturating_mul(activation->shape[0] * (int64_t)sizeof(float), activation->shape[1]);
}

static size_t input_bytes(int64_t tokens) {
    return sizeof(pass_inputs) + (size_t)tokens * sizeof(int32_t);
}

assay_status passes_open(pass_set *self, const assay_model *model, op_settings settings,
                         int64_t most_rows, assay_error *error) {
    *self = (pass_set){.model = model, .settings = settings};
    shape_activations(self, most_rows);
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        self->activation_bytes =
            saturating_add(self->activation_bytes, bytes_of(&self->activations[i]));
    TRY(model_check_room(model, saturating_add(model->info.weight_bytes, self->activation_bytes),
                         "the weights and the activations", error));
    for (int i = 0; i < ACTIVATION_COUNT; i++) {
        assay_tensor *tensor = &self->activations[i];
        if (bytes_of(tensor) == 0)
            continue;
        tensor->buffer = assay_buffer_new(model->device, (size_t)bytes_of(tensor), error);
        if (!tensor->buffer)
            return error->status;
    }
    self->inputs = calloc(1, input_bytes(most_rows));
    if (!self->inputs)
        return FAIL_NO_MEMORY(error);
    self->device_inputs = assay_buffer_new(model->device, input_bytes(most_rows), error);
    return self->device_inputs ? ASSAY_OK : error->status;
}

void passes_close(pass_set *self) {
    passes_drop(self);
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        assay_buffer_free(self->activations[i].buffer);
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
