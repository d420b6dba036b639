#pragma once

#include "ops/causal_conv.h"

// It begins as causal_conv does, and has that op's weight and state in their places.
enum { DELTA_KEY_HEADS = CONV_HISTORY + 1, DELTA_HEADS, DELTA_KEY_DIM, DELTA_VALUE_DIM };
enum {
    DELTA_QKV = RECURRENT_X,
    DELTA_ALPHA = CONV_STATE + 1,
    DELTA_BETA,
    DELTA_DECAY_SCALE,
    DELTA_DECAY_BIAS,
    DELTA_STATE,
    DELTA_OUT,
    DELTA_GATE,
    DELTA_NORM_WEIGHT
};
enum { DELTA_TILED_HEADS, DELTA_NORM_EPS };

enum { DELTA_MOST_DIM = ASSAY_MOST_DELTA_DIM };

#define DELTA_L2_EPS 1e-6 // under the root that q and k are divided by

// DELTA_KEY_HEADS is only for cases. In a call, they are what is left of the channels.
static inline int64_t delta_key_heads(const problem *problem) {
    const int64_t *axes = problem->axes;
    return (axes[CONV_CHANNELS] - axes[DELTA_HEADS] * axes[DELTA_VALUE_DIM]) /
           (2 * axes[DELTA_KEY_DIM]);
}

// Where a head's values begin in a row of qkv.
typedef struct delta_channels {
    int64_t q, k, v;
} delta_channels;

static inline delta_channels delta_channels_of(const problem *problem, int64_t head) {
    const int64_t *axes = problem->axes;
    int64_t key_heads = delta_key_heads(problem), keys = key_heads * axes[DELTA_KEY_DIM];
    int64_t key_head = problem->parameters[DELTA_TILED_HEADS] != 0
                           ? head % key_heads
                           : head / (axes[DELTA_HEADS] / key_heads);
    int64_t q = key_head * axes[DELTA_KEY_DIM];
    return (delta_channels){.q = q, .k = keys + q, .v = 2 * keys + head * axes[DELTA_VALUE_DIM]};
}

// delta_net_reference.c: a scan is a head.
bool delta_reference_scan(const problem *problem, op_inputs inputs, int output, int64_t head,
                          expected *results);
error_bound delta_bound(const problem *problem, arithmetic declared);
