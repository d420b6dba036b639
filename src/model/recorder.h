// What a layer records its ops with. The engine makes one for each pass, and owns its memory.
#pragma once

#include "model/layout.h"
#include "model/scaled.h"

// What every op of a pass is given.
typedef struct op_settings {
    assay_math math;
    bool invariant;
    const char *variant; // NULL: the library's choice
} op_settings;

// Where passes keep their routers' logits while a model is checked. Each block has a ring of
// positions, and two slots after it. One more such ring takes what nobody reads. A pass over pages
// puts its rows at the start of the ring.
typedef struct router_log {
    assay_buffer *buffer; // NULL: they keep none
    int64_t slots, experts;
    bool is_pinned; // a pass has one row, whose experts are chosen by SLOT_PINNED
} router_log;

enum { SLOT_NARROWED, SLOT_PINNED, OTHER_SLOTS };

// From that slot on, as a cache.
static inline assay_tensor router_log_at(const router_log *self, int64_t block, int64_t slot) {
    int64_t first = (block * (self->slots + OTHER_SLOTS) + slot) * self->experts;
    return (assay_tensor){self->buffer, .offset = (size_t)first * sizeof(float),
                          .shape = {slot ? 1 : self->slots, 1, self->experts}};
}

struct recorder {
    const model_config *config;
    const assay_tensor *own_weights; // by WEIGHT_EMBEDDING and the rest
    const scaled_matrices *scaled;
    assay_buffer *quantized_input, *quantized_output; // each has its `quantized_columns`
    assay_batch *batch;
    op_settings settings;
    bool marks;           // each op is a stage, named by its label
    bool multiplies_bf16; // as the device says
    router_log routers;

    int64_t rows;
    bool is_long_text;     // beyond the original context of ROPE_LONG
    assay_tensor position; // i32 [1], of the first row, if the caches have no pages
    assay_tensor lengths;  // i32 [sequences], with the new rows, if they have
    assay_tensor hidden;   // [rows or more, dim], to which each layer adds
    assay_tensor branch;   // the same, for what a layer adds
    assay_tensor block_inputs, block_spare; // [rows or more, blocks × block_input_dim]
    float scale; // on the hidden state, once this layer has added to it; 0: 1

    // As the recurrent ops take them. With no `ends`, each sequence has one row.
    assay_tensor ends, read_slots, write_slots, row_slots;

    // Set while the last layer with state is recorded, if only last rows have logits.
    bool narrows;
    assay_tensor last_rows;               // i32 [sequences]
    assay_tensor last_position;           // i32 [1], of that row, in place of `position`
    assay_tensor last_hidden, last_mixed; // for those rows of `hidden`, and of any scratch
};

// `label` says what the op does in its layer.
void record_op(const recorder *self, const char *label, assay_op *op);

// Records a matmul, after making its x the hidden state, normalised with `norm`.
void record_projection(const recorder *self, const char *label, assay_tensor norm, assay_op *op);

// hidden += x · wᵀ + bias, normalised first if there is a `norm`.
void record_branch(const recorder *self, const char *label, assay_tensor x, assay_tensor w,
                   assay_tensor bias, assay_tensor norm);

// hidden += the norm of `branch`.
void record_norm_and_add(const recorder *self, assay_tensor norm);

// Where a model scales what each layer adds, the hidden state is kept divided by that scale
// instead. Only norms read it, and with their eps scaled to match they see no difference.
static inline double pass_hidden_scale(const recorder *self) {
    return self->config->residual_scale != 0 ? 1 / self->config->residual_scale : 1;
}

// A layer with state calls this once its rows have met in `mixed`, and goes on with the result. If
// the pass narrows here, that and the hidden state are the last rows alone.
assay_tensor record_narrowing(recorder *self, assay_tensor mixed);

// Views of an f32 matrix, of as many rows as the pass has now.
assay_tensor pass_rows(const recorder *self, assay_tensor matrix);
assay_tensor pass_columns(const recorder *self, assay_tensor matrix, int64_t first, int64_t count);
assay_tensor pass_heads(const recorder *self, assay_tensor matrix, int64_t first, int64_t count,
                        int64_t head_dim); // [rows, count, head_dim]

// The type for a result that only a product with `w` reads: bf16 if that would begin by rounding
// it, which saves a launch and changes no bit.
assay_type pass_input_type(const recorder *self, assay_tensor w);

// scaled.c. For record_op: gives a matmul the scales of its weights, if they have any, and may
// first record the quantizing of its x.
void record_scales(const recorder *self, assay_matmul *product);

// Before a matmul is recorded whose result only the product with `next_w` reads. It may then write
// that in f8_e4m3. Returns the x of that product.
assay_tensor pass_output_for(const recorder *self, assay_op *op, assay_tensor next_w);

// layers/ends.c
void record_embedding(const recorder *self, assay_tensor ids);
void record_logits(const recorder *self, assay_tensor logits);

// layers/block_input.c
void record_block_inputs(const recorder *self, assay_tensor ids);
