// One text on a device: its KV cache, its activations, and the batches that advance it.
//
// A pass is a recorded batch that takes some rows of tokens through the model and draws the next.
// All that changes between its replays lies in one buffer of inputs, written with one copy.
//
// The host stays out of decoding by working in rounds. Each step of a round has a pass of its own,
// which reads its own slot of the inputs and draws its token into the next slot. So the host writes
// once, submits every step without waiting, and reads once.
#pragma once

#include "model/model.h"

enum {
    FEW_ROWS = 8,    // as many as always have the bits of one
    MOST_STEPS = 8,  // in a round
    LOGIT_ROWS = 32, // the most that one pass gives logits for
    MOST_PASSES = 32,
};

// All are aligned alike, so that every step runs the same kernels.
typedef struct slot {
    _Alignas(16) int32_t position; // of the first row
    _Alignas(16) int32_t last_row; // any after it are padding
    _Alignas(16) float uniforms[FEW_ROWS];
    _Alignas(16) int32_t drawn[FEW_ROWS]; // by the step before; a pass of one row takes the first
} slot;

typedef struct pass_inputs {
    slot slots[MOST_STEPS + 1];
    int32_t tokens[]; // of a pass of several rows
} pass_inputs;

typedef struct pass_shape {
    int64_t rows;
    int step;       // of a round; 0 unless there is one row
    bool every_row; // has logits, not only the last; and a draw too, among FEW_ROWS
} pass_shape;

typedef struct sampling {
    float temperature, top_p;
    int64_t top_k;
} sampling;

// The activations. Each is f32, with a row for each token of a chunk unless it says otherwise.
typedef enum activation {
    HIDDEN,        // [dim], to which each block adds
    BRANCH,        // [dim], what a block adds
    QKV,           // [(heads + 2 × kv_heads) × head_dim]
    ATTENDED,      // [heads × head_dim]
    GATED,         // [feed_forward_dim]
    UP,            // [feed_forward_dim], where gate and up are two matrices
    LAST_HIDDEN,   // one row of HIDDEN
    LAST_ATTENDED, // one row of ATTENDED
    LOGITS,        // [vocab], for LOGIT_ROWS
    ACTIVATION_COUNT,
} activation;

typedef struct layer_cache {
    assay_tensor keys, values; // [capacity, kv_heads, head_dim]
} layer_cache;

struct assay_sequence {
    assay_model *model;             // which it keeps alive
    assay_sequence_options options; // with the defaults filled in
    bool is_on_host;
    const char *variant; // of every op; NULL: the library's choice
    int round_steps;     // 0: as many as keep the text flowing

    int32_t *tokens; // the text, and room for one more
    int64_t length;
    int64_t written;       // the positions that the cache has had, since the text was last empty
    int64_t ring_capacity; // of the local layers; 0 if they never wrap
    layer_cache *caches;
    int64_t other_bytes; // on the device: the weights and the activations
    assay_tensor activations[ACTIVATION_COUNT];
    pass_inputs *inputs;
    assay_buffer *device_inputs;

    sampling sampling; // that the passes were recorded with
    uint64_t seed;
    struct {
        pass_shape shape;
        assay_batch *batch;
    } passes[MOST_PASSES]; // first those of one row, by step
    int64_t passes_recorded;
    int64_t latest_rows;    // of the latest pass
    double step_us;         // in the latest round
    bool has_finite_logits; // some have been looked at
    assay_generation_report report;
};

static inline int64_t sequence_most_rows(const assay_sequence *self) {
    return self->options.chunk > FEW_ROWS ? self->options.chunk : FEW_ROWS;
}

// cache.c. Widening leaves the sequence empty, though `tokens` still has its text.
assay_status cache_allocate(assay_sequence *self, assay_error *error);
void cache_free(assay_sequence *self);
bool cache_can_widen(const assay_sequence *self);
void cache_widen(assay_sequence *self);

// forward.c. With `marks`, each op is a stage, named for what it does in its layer.
assay_batch *sequence_record(const assay_sequence *self, pass_shape shape, bool marks);

// passes.c. The functions after this first one trust their tokens, and that they fit.
assay_status sequence_check_tokens(const assay_sequence *self, const int32_t *tokens, size_t count,
                                   int64_t earlier, assay_error *error);
void sequence_drop_passes(assay_sequence *self);
void sequence_set_sampling(assay_sequence *self, sampling sampling, uint64_t seed);

// Appends tokens in as few passes as suit the device, and draws the token after them.
assay_status sequence_prefill(assay_sequence *self, const int32_t *tokens, int64_t count,
                              int32_t *drawn, assay_error *error);

// Appends 2 to FEW_ROWS tokens in one pass, and draws the token after each. FEW_ROWS must fit. If
// any does not fit the cache's type, it appends none, and sets `*count` to 0.
assay_status sequence_verify(assay_sequence *self, const int32_t *tokens, int *count,
                             int32_t *drawn, assay_error *error);

// A round: appends `token`, and draws `*steps` more, of which it appends all but the last. If any
// does not fit the cache's type, the round ends early, and `*steps` says where.
assay_status sequence_decode(assay_sequence *self, int32_t token, int *steps, int32_t *drawn,
                             assay_error *error);

// draft.c: guesses up to `most` tokens that follow a text, and returns how many.
int draft_tokens(const int32_t *text, int64_t length, int most, int32_t *draft);
