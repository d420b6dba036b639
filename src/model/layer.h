// A layer is the tensors that it needs, the state that it keeps, and a function that records it.
// An architecture lists the layers of a block, such as attention and then a feed-forward layer, and
// a model is that list once for each of its blocks. Each kind of layer is a file in layers/.
#pragma once

#include <assay/ops.h>

#include "base/sizes.h"
#include "model/load/settings.h"

typedef struct model_config model_config;
typedef struct recorder recorder;
typedef struct layer_kind layer_kind;

enum { MOST_SIZES = 8, MOST_WEIGHTS = 16, MOST_STATES = 2, MOST_SCRATCH = 4 }; // of one layer

// A row of an architecture's list.
typedef struct layer {
    const layer_kind *kind;
    bool (*is_in)(const model_config *config, int64_t block); // NULL: it is in every block
    int64_t sizes[MOST_SIZES]; // as its kind names them; the architecture gives their defaults
    bool has_bias;             // on the products of its input
    bool has_output_bias;      // on the product that it adds
    bool is_fused;             // files hold the products of its input as one matrix
    bool norms_heads;          // each head of q and k, before RoPE
    bool norms_values;         // each head, with no weights
    bool has_sinks;            // a score for each head, which takes a share of its softmax
    bool norms_output;         // as well as its input
    bool leaves_branch; // it adds nothing: its normed output is left in `branch` for the next layer
    bool ends_with_scale; // a stored number multiplies the hidden state, in the norm of its output
    bool keeps_scores;    // of the chosen experts, and does not renormalize them
    bool gates_output; // a gate follows each head of q, and its sigmoid scales that head's result
    bool norm_follows_attention; // GGUF names its norm for the layer before, as transformers does
} layer;

enum { SCALE_WEIGHT = MOST_WEIGHTS - 1 }; // the place of that number, which the layout fills in

// Weights that join are loaded as one tensor, in the first one's place, so that one product does
// the work of several. Matrices join only if they have one type.
typedef enum weight_join {
    JOIN_NONE,
    JOIN_BELOW,       // the matrix before it
    JOIN_INTERLEAVED, // with the matrix before it, as assay_matmul takes gate and up
    JOIN_AS_MATRIX,   // a bias joins the one before it if their matrices join
} weight_join;

typedef enum expert_half { HALF_NEITHER, HALF_GATE, HALF_UP } expert_half;

// Of a weight that each expert has. Its rows, or a vector's columns, count those of all of them.
typedef struct expert_stack {
    int64_t count, used; // 0 for any other weight
    expert_half half;    // a file may hold gate and up as one tensor, and a folder's stack does
    const char *of_each; // the end of its name in a folder that has a tensor for each expert
    bool as_gpt_oss;     // a folder's stack has gate and up alternate, and its floats transposed
} expert_stack;

// The part of a weight that has a piece for each head of a delta net. In a folder the heads that
// share q and k are neighbours, and in GGUF they lie `key_heads` apart.
typedef struct shared_heads {
    int64_t first, size;      // in rows, or in a vector's values
    int64_t count, key_heads; // 0 for any other weight
    bool are_columns;         // of a matrix, and not its rows
} shared_heads;

typedef struct weight {
    const char *gguf;        // its name, less "blk.N."; NULL if the layer has no such tensor
    const char *safetensors; // less "model.layers.N."; NULL if only GGUF stores it
    int64_t rows, columns;   // a vector has 0 rows
    weight_join join;
    int matrix;            // for JOIN_AS_MATRIX: its place among the layer's weights
    bool norms_input;      // a norm's weight, on the hidden state as it enters a product
    bool scales_queries;   // a norm's weight, which can absorb a scale that GGUF cannot state
    bool is_rotated;       // RoPE pairs its rows, which GGUF's Llama reorders
    bool is_tied;          // another tensor serves as this one, though a file may still hold it
    bool is_never_stored;  // it follows from the settings, in GGUF too
    bool is_table;         // a token reads one row of it
    double divisor;        // of a vector, as it is loaded; 0: 1
    bool is_never_rounded; // a router, whose errors change which experts run; f32 in GGUF
    bool may_be_one_row;   // a vector that a file may hold as [1, columns]
    int64_t gated_head; // files have a gate after each head of so many rows; it has all gates last
    expert_stack experts;
    int64_t taps; // a vector that files hold in rows of so many: a folder as [rows, 1, taps]
    const char
        *gguf_with_next; // the name of a tensor that has its rows, and then the next weight's
    shared_heads heads;
    float (*from_folder)(float stored); // for a vector's values; it replaces `offsets_norms`
    void (*compute)(const model_config *config, float *values); // if a file may lack it
} weight;

// What a layer keeps of each position, in a cache of [capacity, heads, head_dim].
typedef struct state_shape {
    const char *name; // NULL if there is none
    int64_t heads, head_dim;
} state_shape;

// What a recurrent layer keeps of all positions so far: a slot of an f32 pool.
typedef struct recurrent_shape {
    const char *name; // NULL if there is none
    int64_t axes[3];  // up to one of 0
} recurrent_shape;

static inline int64_t recurrent_values(const recurrent_shape *self) {
    int64_t values = self->name != NULL;
    for (int axis = 0; axis < COUNT_OF(self->axes) && self->axes[axis]; axis++)
        values = saturating_mul(values, self->axes[axis]);
    return values;
}

// A kind numbers the places in each array as it likes.
typedef struct layer_needs {
    weight weights[MOST_WEIGHTS];
    state_shape states[MOST_STATES];
    recurrent_shape recurrent[MOST_STATES];
    int64_t blocks_back; // if not 0, it has no state, and reads that of its row so many blocks ago
    int64_t window;      // the latest positions that it looks at; 0: all
    int64_t scratch[MOST_SCRATCH]; // the columns of f32 matrices with a row for each token
} layer_needs;

// The memory of a layer's state, which the engine owns.
typedef struct layer_state {
    assay_tensor tensors[MOST_STATES];
    assay_tensor recurrent[MOST_STATES]; // [slots, its axes]
    assay_tensor page_table;             // if the tensors are [pages, page, heads, head_dim]
    int64_t window;                      // 0 if no text can outrun it
    int64_t max_capacity;                // that the tensors may grow to
    bool mostly_short;                   // as in assay_attention
} layer_state;

// A layer of one block, with all that it asked for. A weight that it lacks has no buffer.
typedef struct layer_call {
    const layer *layer;
    int64_t block;
    const assay_tensor *weights; // vectors are f32, and matrices packed
    const layer_state *state;
    const assay_tensor *scratch;
} layer_call;

struct layer_kind {
    setting_keys sizes[MOST_SIZES]; // integers above 0, read from a model's settings and exported

    // `needs` is zeroed.
    void (*describe)(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs);

    // Adds its result to the hidden state.
    void (*record)(recorder *pass, const layer_call *call);
};

// Those that architectures share. One that has a kind to itself declares it.
extern const layer_kind attention_layer, feed_forward_layer, block_input_layer, experts_layer,
    shared_experts_layer, side_experts_layer;

int64_t feed_forward_width(const layer *self, const model_config *config, int64_t block);
