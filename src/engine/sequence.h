// One text on a device: its tokens, the state that they have left, and the passes that advance it.
#pragma once

#include "engine/passes.h"

struct assay_sequence {
    assay_model *model;             // which it keeps alive
    assay_sequence_options options; // with the defaults filled in
    bool is_on_host;
    int round_steps; // 0: as many as keep the text flowing

    int32_t *tokens; // the text, and room for one more
    int64_t length, token_capacity;
    state_pool state;
    pass_set passes;

    uint64_t seed;
    double step_us;         // in the latest round
    bool has_finite_logits; // some have been looked at
    assay_generation_report report;
};

// Makes room for a text of `length`, which is within the context. A failure loses nothing.
assay_status sequence_reserve(assay_sequence *self, int64_t length, assay_error *error);

// The same for the state alone, which padding fills too. `tokens` stays where it is.
assay_status sequence_reserve_state(assay_sequence *self, int64_t positions, assay_error *error);

// Makes room to take back any part of a draft. Without it, for lack of memory, there can be none.
bool sequence_reserve_draft(assay_sequence *self);

// The cache is f16 until a key or a value does not fit, unless its type was chosen.
static inline bool sequence_can_widen(const assay_sequence *self) {
    return self->options.cache == ASSAY_CACHE_AUTO && self->state.options.type == ASSAY_F16;
}

// advance.c. The functions after this first one trust their tokens, and that they fit.
assay_status sequence_check_tokens(const assay_sequence *self, const int32_t *tokens, size_t count,
                                   int64_t earlier, assay_error *error);

// Call this before a text grows to `length`. LongRoPE turns all of a text's keys by other angles
// once it is longer than the model's original context, so what the sequence holds is computed
// again.
assay_status sequence_suit_rope(assay_sequence *self, int64_t length, assay_error *error);

// Appends tokens in as few passes as suit the device, and draws the token after them.
assay_status sequence_prefill(assay_sequence *self, const int32_t *tokens, int64_t count,
                              int32_t *drawn, assay_error *error);

// Appends 2 to FEW_ROWS tokens in one pass, and draws the token after each. FEW_ROWS must fit. If
// any does not fit the cache's type or its RoPE, it appends none, and sets `*count` to 0.
assay_status sequence_verify(assay_sequence *self, const int32_t *tokens, int *count,
                             int32_t *drawn, assay_error *error);

// A round: appends `token`, and draws `*steps` more, of which it appends all but the last. If any
// does not fit the cache's type, the round ends early, and `*steps` says where.
assay_status sequence_decode(assay_sequence *self, int32_t token, int *steps, int32_t *drawn,
                             assay_error *error);

// Cuts the text back to just `length`, which its rings must allow. A recurrent state is computed
// again from a snapshot, with the bits that it had: up to `prefilled` in the passes that a prompt
// of that length takes, and then a row at a time.
assay_status sequence_take_back(assay_sequence *self, int64_t length, int64_t prefilled,
                                assay_error *error);

// draft.c: guesses up to `most` tokens that follow a text, and returns how many.
int draft_tokens(const int32_t *text, int64_t length, int most, int32_t *draft);
