#include "model/recorder.h"

void record_op(const recorder *self, const char *label, assay_op *op) {
    if (op->kind == ASSAY_OP_MATMUL)
        record_scales(self, (assay_matmul *)op);
    op->math = self->settings.math;
    op->invariant = self->settings.invariant;
    op->variant = self->settings.variant;
    op->label = label;
    if (self->marks)
        assay_batch_mark(self->batch, label);
    assay_batch_add(self->batch, op);
}

void record_projection(const recorder *self, const char *label, assay_tensor norm, assay_op *op) {
    assay_matmul *product = (assay_matmul *)op;
    product->x = pass_rows(self, self->hidden);
    product->norm_weight = norm;
    double scale = pass_hidden_scale(self);
    product->norm_eps = (float)(self->config->norm_eps * scale * scale);
    record_op(self, label, op);
}

void record_branch(const recorder *self, const char *label, assay_tensor x, assay_tensor w,
                   assay_tensor bias, assay_tensor norm) {
    assay_tensor branch = pass_rows(self, self->branch), hidden = pass_rows(self, self->hidden);
    if (!norm.buffer) {
        record_op(self, label,
                  ASSAY_MATMUL(.x = x, .w = w, .bias = bias, .residual = hidden, .out = hidden));
        return;
    }
    record_op(self, label, ASSAY_MATMUL(.x = x, .w = w, .bias = bias, .out = branch));
    record_norm_and_add(self, norm);
}

void record_norm_and_add(const recorder *self, assay_tensor norm) {
    assay_tensor branch = pass_rows(self, self->branch), hidden = pass_rows(self, self->hidden);
    record_op(self, "norm and add",
              ASSAY_RMS_NORM(.x = branch, .weight = norm, .eps = (float)self->config->norm_eps,
                             .residual = hidden, .scale = self->scale, .out = hidden));
}

// Which rows are last is read from a buffer, as an embedding's ids, so one pass serves any amount
// of padding.
static assay_tensor keep_last_rows(const recorder *self, assay_tensor matrix, assay_tensor kept) {
    kept.shape[0] = self->last_rows.shape[0];
    kept.shape[1] = matrix.shape[1];
    record_op(
        self, "last row",
        ASSAY_EMBEDDING(.table = pass_rows(self, matrix), .ids = self->last_rows, .out = kept));
    return kept;
}

assay_tensor record_narrowing(recorder *self, assay_tensor mixed) {
    if (self->narrows) {
        self->hidden = keep_last_rows(self, self->hidden, self->last_hidden);
        if (mixed.buffer)
            mixed = keep_last_rows(self, mixed, self->last_mixed);
        if (self->block_inputs.buffer)
            self->block_inputs = keep_last_rows(self, self->block_inputs, self->block_spare);
        self->position = self->last_position;
        self->rows = self->last_rows.shape[0];
        self->ends = (assay_tensor){0};
        self->narrows = false;
    }
    return pass_rows(self, mixed);
}

assay_tensor pass_rows(const recorder *self, assay_tensor matrix) {
    matrix.shape[0] = self->rows;
    return matrix;
}

// A few rows are rounded as they are read, and a resident kernel hands them over in f32.
assay_type pass_input_type(const recorder *self, assay_tensor w) {
    enum { MOST_FEW_ROWS = 8 };
    bool is_half = (w.type == ASSAY_BF16 || w.type == ASSAY_F16) && w.shape[1] % 8 == 0;
    bool is_packed = w.packing && assay_type_block(w.type) > 1;
    bool is_rounded = self->multiplies_bf16 && self->settings.math == ASSAY_MATH_FAST &&
                      !self->settings.variant && (is_half || is_packed);
    return is_rounded && self->rows > MOST_FEW_ROWS ? ASSAY_BF16 : ASSAY_F32;
}

assay_tensor pass_columns(const recorder *self, assay_tensor matrix, int64_t first, int64_t count) {
    return (assay_tensor){matrix.buffer, .offset = (size_t)first * sizeof(float),
                          .shape = {self->rows, count}, .strides = {matrix.shape[1], 1}};
}

assay_tensor pass_heads(const recorder *self, assay_tensor matrix, int64_t first, int64_t count,
                        int64_t head_dim) {
    return (assay_tensor){matrix.buffer, .offset = (size_t)(first * head_dim) * sizeof(float),
                          .shape = {self->rows, count, head_dim},
                          .strides = {matrix.shape[1], head_dim, 1}};
}
