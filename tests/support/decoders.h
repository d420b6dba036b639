// Made-up steps of one row, recorded with the fused ops as an engine would, for the tests of
// resident kernels.
#pragma once

#include "support/devices.h"

typedef struct decoder_style {
    const char *name;
    int64_t dim, ffn, heads, kv_heads, head_dim, rotary_dim, vocab;
    assay_type weights, down_weights, activations, cache;
    assay_math math;
    int64_t capacity, window, page; // with a page, the capacity is a multiple of it
    bool norms_heads, norms_branches, has_bias, interleaved, invariant;
    bool has_groups; // f8_e4m3 has scales for each 128 of k
    bool is_unfused; // norms, gates and residuals are ops of their own
    float softcap;
    int64_t experts, used; // with these, `ffn` is an expert's
    bool has_sinks, has_shared_expert;
    bool norms_values, reuses_cache;      // the latter: the last layer stores nothing
    int64_t delta_heads, delta_key_heads; // of a delta net before each attention
} decoder_style;

// Between them they reach every path of the resident stages. The list ends with no name.
extern const decoder_style decoder_styles[];

enum { DECODER_LAYERS = 2 };

typedef struct toy_layer {
    assay_tensor norm, qkv, bias, head_norm, output, gate_up, down;
    assay_tensor sinks, router, router_bias, shared_router, gate_up_bias, down_bias;
    assay_tensor delta_input, delta_output, taps, decay_scale, decay_bias, delta_norm;
    assay_tensor keys, values, head_states, conv_state;
} toy_layer;

typedef struct toy_decoder {
    decoder_style style;
    toy_layer layers[DECODER_LAYERS];
    assay_tensor output;
    assay_tensor scales;               // enough for any matrix of f8_e4m3
    assay_tensor position, page_table; // with pages, the former is the length
    assay_buffer *state;               // all that a step writes: its activations, then the caches
    assay_tensor hidden, branch, qkv, attended, both, gated, logits, router_logits, shared_logit;
    assay_tensor projected, mixed; // of a delta net
} toy_decoder;

toy_decoder toy_decoder_new(testbed *bed, const decoder_style *style);

void toy_decoder_move(const toy_decoder *self, int position);

// Appends a step. With `marks`, a mark before each op keeps it to a launch of its own.
void toy_decoder_record(const toy_decoder *self, assay_batch *batch, bool marks);

// Appends `count` products and norms, of parts of one f32 vector that overlap at random.
enum { TANGLE_VALUES = 512, TANGLE_WIDTH = 64 };
void record_tangle(assay_batch *batch, assay_buffer *values, assay_tensor square, uint64_t seed,
                   int count, bool marks);
