// Recording one pass: the embedding, each layer of the model, the logits and the draw.
#include "engine/passes.h"

#define IN_SLOT(step, field) ((size_t)(step) * sizeof(slot) + offsetof(slot, field))

static assay_tensor input_at(const pass_set *self, size_t offset, assay_type type, int64_t count) {
    return (assay_tensor){self->device_inputs, .offset = offset, .type = type, .shape = {count}};
}

// Those that the host has not seen: what the earlier steps of a round drew, or a draft.
static assay_tensor uncounted_tokens(const pass_set *self, int step, int64_t rows) {
    if (rows > 1)
        return input_at(self, offsetof(pass_inputs, tokens) + sizeof(int32_t), ASSAY_I32, rows - 1);
    assay_tensor drawn = input_at(self, IN_SLOT(1, drawn), ASSAY_I32, step);
    drawn.strides[0] = sizeof(slot) / sizeof(int32_t);
    return step > 0 ? drawn : (assay_tensor){0};
}

static void record_into(assay_batch *batch, const pass_set *self, const state_pool *state,
                        pass_shape shape, bool marks) {
    recorder pass = {
        .batch = batch,
        .settings = self->settings,
        .marks = marks,
        .routers = self->routers,
        .rows = shape.rows,
        .is_long_text = self->is_long_text,
        .position = input_at(self, IN_SLOT(shape.step, position), ASSAY_I32, 1),
        .last_rows = input_at(self, IN_SLOT(shape.step, last_row), ASSAY_I32, 1),
        .last_position = input_at(self, IN_SLOT(shape.step, last_position), ASSAY_I32, 1),
        .ends = input_at(self, IN_SLOT(shape.step, live_rows), ASSAY_I32, 1),
        .read_slots = input_at(self, IN_SLOT(shape.step, read_snapshot), ASSAY_I32, 1),
        .write_slots = input_at(self, IN_SLOT(shape.step, write_snapshot), ASSAY_I32, 1),
    };
    if (shape.every_row && shape.rows > 1 && shape.rows <= FEW_ROWS)
        pass.row_slots = input_at(self, IN_SLOT(0, row_snapshots), ASSAY_I32, shape.rows);
    size_t ids = shape.rows > 1 ? offsetof(pass_inputs, tokens) : IN_SLOT(shape.step, drawn);
    const forward_pass forward = {
        .model = self->model,
        .activations = self->activations,
        .states = state->layers,
        .ids = input_at(self, ids, ASSAY_I32, shape.rows),
        .every_row = shape.every_row || shape.rows == 1,
        .most_slots = self->fits_short_cache ? SHORT_CACHE : 0,
    };
    assay_tensor logits = forward_record(&forward, &pass);
    if (pass.rows <= FEW_ROWS)
        sampler_record(&self->sampler, &pass, logits, uncounted_tokens(self, shape.step, pass.rows),
                       input_at(self, IN_SLOT(shape.step, uniforms), ASSAY_F32, pass.rows),
                       input_at(self, IN_SLOT(shape.step + 1, drawn), ASSAY_I32, pass.rows));
}

assay_batch *passes_record(const pass_set *self, const state_pool *state, pass_shape shape,
                           bool marks) {
    assay_batch *batch = assay_batch_new(self->model->device);
    record_into(batch, self, state, shape, marks);
    return batch;
}

assay_status passes_compile(const pass_set *self, const state_pool *state, const pass_shape *shapes,
                            int count, assay_error *error) {
    assay_batch *all = assay_batch_new(self->model->device);
    for (int i = 0; i < count; i++)
        record_into(all, self, state, shapes[i], false);
    assay_status status = assay_batch_prepare(all, error);
    assay_batch_free(all);
    return status;
}
