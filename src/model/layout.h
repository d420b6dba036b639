// All the layers and weights that follow from a config.
//
// Weights are numbered through the whole model: MOST_WEIGHTS places for its own, and as many for
// each layer. Most places are unused.
#pragma once

#include "model/config.h"

// The model's own, outside any block.
enum {
    WEIGHT_EMBEDDING,
    WEIGHT_OUTPUT,
    WEIGHT_OUTPUT_NORM,
    WEIGHT_ROPE_FACTORS,
    WEIGHT_LONG_ROPE_FACTORS,
    WEIGHT_BLOCK_EMBEDDING, // these three make each block's own input
    WEIGHT_BLOCK_PROJECTION,
    WEIGHT_BLOCK_NORM
};

typedef struct placed_layer {
    int row; // of the config's list
    int64_t block;
    layer_needs needs;
    int state_owner; // the layer whose state it is given: usually itself
    float scale;     // its SCALE_WEIGHT, once that is loaded; 0: none
} placed_layer;

typedef struct model_layout {
    weight own[MOST_WEIGHTS];
    placed_layer *layers; // in the order that they run
    int layer_count, weight_count;
    int last_with_state;              // after that layer, no row depends on another; or -1
    int block_start[MOST_BLOCKS + 1]; // the first layer of each block
} model_layout;

// Close it even after a failure.
assay_status layout_open(model_layout *self, const model_config *config, assay_error *error);
void layout_close(model_layout *self);

static inline int layout_first_weight(int layer) {
    return (layer + 1) * MOST_WEIGHTS;
}

const weight *layout_weight(const model_layout *self, int index);

// Empty if that kind of file has no such tensor. A name in safetensors lacks the "model." or the
// like that a file puts in front.
words layout_weight_name(const model_layout *self, int index, bool in_gguf);

static inline bool weight_is_used(const weight *self) {
    return self->gguf && !self->is_tied;
}

static inline bool weight_is_stored(const weight *self) {
    return weight_is_used(self) && !self->is_never_stored;
}

static inline int64_t weight_values(const weight *self) {
    return (self->rows ? self->rows : 1) * self->columns;
}

// How much of a weight's values, or of its bytes, one token meets.
static inline int64_t weight_share_in_use(const weight *self, int64_t whole) {
    return self->experts.count ? whole / self->experts.count * self->experts.used : whole;
}

bool weight_is_norm(const weight *self);

// layout_types.c. Finds a type that a model can be converted to.
assay_status layout_find_type(const char *name, assay_type *type, assay_error *error);
int layout_file_type(assay_type type); // GGUF's general.file_type

// The type that a matrix of `stored` has in a model that is converted to `wanted`.
assay_type layout_converted_type(const model_layout *self, int index, assay_type stored,
                                 assay_type wanted);

// assay_quantize, but a value that would become infinite is refused.
assay_status layout_encode_row(assay_type type, const float *values, size_t count, void *row,
                               assay_error *error);

// layers/ends.c
void ends_describe(const model_config *config, weight *own);

// layers/block_input.c
void block_inputs_describe(const model_config *config, weight *own);
