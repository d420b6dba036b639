#include "engine/forward.h"

#include "base/sizes.h"

// ---- Memory ----

static void shape_activations(assay_tensor *activations, const assay_model *model,
                              pass_limits limits) {
    int64_t block_inputs = model->config.blocks * model->config.block_input_dim;
    int64_t columns[ACTIVATION_COUNT] = {
        [HIDDEN] = model->config.dim,      [BRANCH] = model->config.dim,
        [BLOCK_INPUTS] = block_inputs,     [BLOCK_SPARE] = block_inputs,
        [LAST_HIDDEN] = model->config.dim, [LOGITS] = model->config.vocab};
    columns[QUANTIZED_INPUT] = columns[QUANTIZED_OUTPUT] = model->scaled.quantized_columns;
    for (int index = 0; index < model->layout.layer_count; index++) {
        const placed_layer *placed = &model->layout.layers[index];
        int64_t *scratch = &columns[FIRST_SCRATCH + placed->row * MOST_SCRATCH];
        for (int i = 0; i < MOST_SCRATCH; i++) {
            scratch[i] = max_i64(scratch[i], placed->needs.scratch[i]);
            columns[LAST_MIXED] = max_i64(columns[LAST_MIXED], scratch[i]);
        }
    }
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        activations[i] = ASSAY_TENSOR(NULL, ASSAY_F32, limits.rows, columns[i]);
    activations[LAST_HIDDEN].shape[0] = limits.sequences;
    activations[LAST_MIXED].shape[0] = limits.sequences;
    activations[LOGITS].shape[0] = limits.logit_rows;
}

static int64_t bytes_of(const assay_tensor *activation) {
    return saturating_mul(activation->shape[0] * (int64_t)sizeof(float), activation->shape[1]);
}

int64_t activations_bytes(const assay_tensor *activations) {
    int64_t bytes = 0;
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        bytes = saturating_add(bytes, bytes_of(&activations[i]));
    return bytes;
}

assay_status activations_open(assay_tensor *activations, const assay_model *model,
                              pass_limits limits, assay_error *error) {
    shape_activations(activations, model, limits);
    int64_t bytes = saturating_add(model->info.weight_bytes, activations_bytes(activations));
    TRY(model_check_room(model, bytes, "the weights and the activations", error));
    for (assay_tensor *next = activations; next < activations + ACTIVATION_COUNT; next++) {
        if (bytes_of(next) == 0)
            continue;
        next->buffer = assay_buffer_new(model->device, (size_t)bytes_of(next), error);
        if (!next->buffer)
            return error->status;
    }
    return ASSAY_OK;
}

void activations_close(assay_tensor *activations) {
    for (int i = 0; i < ACTIVATION_COUNT; i++)
        assay_buffer_free(activations[i].buffer);
}

// ---- Recording ----

// The caches as they would be had they grown no further. Those of a shorter window are rings.
static layer_state shorten_caches(layer_state state, int64_t slots) {
    for (int i = 0; i < MOST_STATES && (!state.window || state.window > slots); i++)
        state.tensors[i].shape[0] = min_i64(state.tensors[i].shape[0], slots);
    return state;
}

static void record_layer(const forward_pass *self, int index, recorder *pass) {
    const assay_model *model = self->model;
    const placed_layer *placed = &model->layout.layers[index];
    assay_tensor scratch[MOST_SCRATCH];
    for (int i = 0; i < MOST_SCRATCH; i++) {
        scratch[i] = self->activations[FIRST_SCRATCH + placed->row * MOST_SCRATCH + i];
        scratch[i].shape[1] = placed->needs.scratch[i];
    }
    layer_state own = self->states[placed->state_owner];
    if (pass->rows == 1 && self->most_slots)
        own = shorten_caches(own, self->most_slots);
    const layer_call call = {
        .layer = &model->config.layers[placed->row],
        .block = placed->block,
        .weights = &model->weights[layout_first_weight(index)],
        .state = &own,
        .scratch = scratch,
    };
    pass->scale = placed->scale;
    call.layer->kind->record(pass, &call);
}

static bool layers_are_alike(const assay_model *model, int first, int second) {
    const placed_layer *one = &model->layout.layers[first], *other = &model->layout.layers[second];
    const assay_tensor *ones = &model->weights[layout_first_weight(first)];
    const assay_tensor *others = &model->weights[layout_first_weight(second)];
    bool alike = one->row == other->row && one->needs.window == other->needs.window;
    for (int i = 0; alike && i < MOST_WEIGHTS; i++)
        alike = ones[i].type == others[i].type && ones[i].shape[0] == others[i].shape[0];
    return alike;
}

static bool repeats_a_layer(const assay_model *model, int first, int index) {
    for (int earlier = first; earlier < index; earlier++)
        if (layers_are_alike(model, earlier, index))
            return true;
    return false;
}

assay_tensor forward_record(const forward_pass *self, recorder *pass) {
    const assay_model *model = self->model;
    pass->config = &model->config;
    pass->own_weights = model->weights;
    pass->scaled = &model->scaled;
    pass->quantized_input = self->activations[QUANTIZED_INPUT].buffer;
    pass->quantized_output = self->activations[QUANTIZED_OUTPUT].buffer;
    pass->multiplies_bf16 = assay_device_describe(model->device)->multiplies_bf16;
    pass->hidden = self->activations[HIDDEN];
    pass->branch = self->activations[BRANCH];
    pass->block_inputs = self->activations[BLOCK_INPUTS];
    pass->block_spare = self->activations[BLOCK_SPARE];
    pass->last_hidden = self->activations[LAST_HIDDEN];
    pass->last_mixed = self->activations[LAST_MIXED];

    record_embedding(pass, self->ids);
    int narrowing_layer = self->every_row ? -1 : (int)max_i64(model->layout.last_with_state, 0);
    for (int index = 0; index < model->layout.layer_count; index++) {
        pass->narrows = index == narrowing_layer;
        int first_of_size = index > narrowing_layer ? narrowing_layer + 1 : 0;
        if (!self->skips_repeats || pass->narrows || !repeats_a_layer(model, first_of_size, index))
            record_layer(self, index, pass);
        record_narrowing(pass, (assay_tensor){0}); // if the layer has not
    }
    assay_tensor logits = pass_rows(pass, self->activations[LOGITS]);
    record_logits(pass, logits);
    return logits;
}
