#include "model/recorder.h"

enum { ROW_ALIGNMENT = 16, MOST_FLOAT_ROWS = 8 };

int64_t scaled_columns_for(int64_t length) {
    return round_up(length, ROW_ALIGNMENT) / (int64_t)sizeof(float) +
           ceil_div(length, ASSAY_SCALE_BLOCK);
}

static const matrix_scales *scales_of(const recorder *self, assay_tensor w) {
    for (int i = 0; w.type == ASSAY_F8_E4M3 && i < self->scaled->count; i++)
        if (self->scaled->all[i].matrix == w.buffer)
            return &self->scaled->all[i];
    return NULL;
}

// A few rows wait only for the weights, so a launch that quantizes them would be a loss.
static bool quantizes(const recorder *self) {
    return self->scaled->quantizes_inputs && self->settings.math == ASSAY_MATH_FAST &&
           (self->rows > MOST_FLOAT_ROWS || self->settings.invariant);
}

static assay_tensor values_in(const recorder *self, assay_buffer *room, int64_t length) {
    return (assay_tensor){room, .type = ASSAY_F8_E4M3, .shape = {self->rows, length},
                          .strides = {round_up(length, ROW_ALIGNMENT), 1}};
}

// They follow the values. A kernel wants those of many rows at once, so such are neighbours.
static assay_tensor scales_after(assay_tensor values, bool are_groups) {
    int64_t rows = values.shape[0];
    return (assay_tensor){
        values.buffer, .offset = (size_t)(rows * values.strides[0]),
        .shape = {rows, are_groups ? ceil_div(values.shape[1], ASSAY_SCALE_BLOCK) : 1},
        .strides = {1, rows}};
}

// As the folders have it: activations are in groups of 128 if the weights are.
static void quantize_input(const recorder *self, const matrix_scales *scales,
                           assay_matmul *product) {
    assay_tensor values = values_in(self, self->quantized_input, product->x.shape[1]), own = {0};
    if (!scales->of_input.buffer)
        own = scales_after(values, scales->of_weights.shape[1] > 1);
    record_op(self, "quantize",
              ASSAY_QUANTIZE_ROWS(.x = product->x, .out = values, .scales = own,
                                  .stored_scale = scales->of_input,
                                  .norm_weight = product->norm_weight,
                                  .norm_eps = product->norm_eps));
    product->x = values;
    product->x_scales = own;
    product->norm_weight = (assay_tensor){0};
}

void record_scales(const recorder *self, assay_matmul *product) {
    const matrix_scales *scales = scales_of(self, product->w);
    if (!scales)
        return;
    product->w_scales = scales->of_weights;
    if (product->x.type == ASSAY_F8_E4M3)
        product->x_scales = scales_after(product->x, true);
    else if (quantizes(self))
        quantize_input(self, scales, product);
    if (product->x.type == ASSAY_F8_E4M3 && scales->of_input.buffer)
        product->x_scales = scales->of_input;
}

// A tile cannot see a whole row, so here even weights with a scale for each row get groups.
assay_tensor pass_output_for(const recorder *self, assay_op *op, assay_tensor next_w) {
    assay_matmul *product = (assay_matmul *)op;
    const matrix_scales *next = scales_of(self, next_w);
    if (!next || !quantizes(self))
        return product->out;
    product->out = values_in(self, self->quantized_output, product->out.shape[1]);
    if (next->of_input.buffer)
        product->stored_scale = next->of_input;
    else
        product->out_scales = scales_after(product->out, true);
    return product->out;
}
