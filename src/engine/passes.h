// A pass is a recorded batch that takes some rows of tokens through the model and draws the next.
// All that changes between its replays lies in one buffer of inputs, written with one copy.
//
// The host stays out of decoding by working in rounds. Each step of a round has a pass of its own,
// which reads its own slot of the inputs and draws its token into the next slot. So the host writes
// once, submits every step without waiting, and reads once.
#pragma once

#include "engine/forward.h"
#include "engine/sampling.h"
#include "engine/state.h"

enum {
    FEW_ROWS = 8,    // as many as always have the bits of one
    MOST_STEPS = 8,  // in a round
    LOGIT_ROWS = 32, // the most that one pass gives logits for
    MOST_PASSES = 32,

    // A back end knows a cache's capacity and not how full it is, and CUDA may have a faster kernel
    // for small ones. So while the text fits, a pass of one row is given only so many slots.
    SHORT_CACHE = 2048,
};

// A chat template ends a prompt by opening the model's reasoning, and drops that from the next. So
// the snapshot that the next turn will start from is taken this many tokens before the end.
enum { PROMPT_TAIL = FEW_ROWS };

#define LOGITS_ARE_NOT_FINITE "the logits are not finite: the model's weights may be damaged"

_Static_assert(MOST_STEPS <= FEW_ROWS, "a ring has room to undo a pass, and so a round");
_Static_assert(MOST_SNAPSHOTS == USUAL_SNAPSHOTS + FEW_ROWS - 1, "a draft has one for each token");

// A round's tokens arrive together, so it should be too short for a reader to notice. `step_us` is
// 0 until a step has been timed.
static inline int steps_in_round(double step_us) {
    const double round_us = 16e3;
    return step_us > 0 ? (int)clamp_i64((int64_t)(round_us / step_us), 1, MOST_STEPS) : 1;
}

// All are aligned alike, so that every step runs the same kernels.
typedef struct slot {
    _Alignas(16) int32_t position;      // of the first row
    _Alignas(16) int32_t last_row;      // any after it are padding
    _Alignas(16) int32_t last_position; // of that row
    _Alignas(16) float uniforms[FEW_ROWS];
    _Alignas(16) int32_t drawn[FEW_ROWS]; // by the step before; a pass of one row takes the first

    // For recurrent layers. Only a pass that draws for every row can keep the state after each.
    _Alignas(16) int32_t live_rows;
    _Alignas(16) int32_t read_snapshot;
    _Alignas(16) int32_t write_snapshot;
    _Alignas(16) int32_t row_snapshots[FEW_ROWS];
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

// The passes that have been recorded, and the memory that they work in. It knows no text.
typedef struct pass_set {
    const assay_model *model;
    op_settings settings;
    sampler sampler;
    router_log routers;
    bool is_long_text; // as in a recorder
    bool fits_short_cache;
    assay_tensor activations[ACTIVATION_COUNT];
    pass_inputs *inputs; // on the host
    assay_buffer *device_inputs;
    struct {
        pass_shape shape;
        assay_batch *batch;
    } recorded[MOST_PASSES]; // first those of one row, by step
    int64_t recorded_count;  // of several rows, ever
    int64_t latest_rows;     // of the latest pass
} pass_set;

// Close it even after a failure.
assay_status passes_open(pass_set *self, const assay_model *model, op_settings settings,
                         int64_t most_rows, assay_error *error);
void passes_close(pass_set *self);

// Frees the recorded passes, which hold on to the buffers of the state that they were recorded for.
void passes_drop(pass_set *self);
void passes_set_sampling(pass_set *self, assay_sampling sampling);

// Before passes that leave the text with so many positions.
void passes_set_length(pass_set *self, int64_t positions);

// Copies `inputs` to the device, with so many of its tokens.
assay_status passes_write_inputs(pass_set *self, int64_t tokens, assay_error *error);

// Records the pass if it is new.
assay_status passes_submit(pass_set *self, const state_pool *state, pass_shape shape,
                           assay_error *error);

// Waits for a pass that was submitted, and clears its flag.
assay_status passes_read_clamped(pass_set *self, pass_shape shape, bool *clamped,
                                 assay_error *error);

// record.c: a batch for the caller to free. With `marks`, each op is a stage.
assay_batch *passes_record(const pass_set *self, const state_pool *state, pass_shape shape,
                           bool marks);

// Compiles the kernels of several passes side by side, and runs none of them.
assay_status passes_compile(const pass_set *self, const state_pool *state, const pass_shape *shapes,
                            int count, assay_error *error);
