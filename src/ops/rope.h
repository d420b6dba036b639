// The numbering of rope's axes, operands and parameters.
#pragma once

#include "ops/op.h"

enum { ROPE_BATCH, ROPE_ROWS, ROPE_HEADS, ROPE_HEAD_DIM, ROPE_PAIRS, ROPE_TABLE };
enum { ROPE_X, ROPE_POSITIONS, ROPE_FACTORS, ROPE_COS, ROPE_SIN, ROPE_OUT };
enum {
    ROPE_POSITION,
    ROPE_ROTARY_DIM,
    ROPE_BASE,
    ROPE_POSITION_SCALE,
    ROPE_INTERLEAVED,
    ROPE_SAME_POSITION
};

// How many pairs of each head are rotated.
static inline int64_t rope_pairs(const problem *problem) {
    int64_t rotary_dim = (int64_t)problem->parameters[ROPE_ROTARY_DIM];
    return (rotary_dim ? rotary_dim : problem->axes[ROPE_HEAD_DIM]) / 2;
}

// Whether a row's index is added to its position.
static inline bool rope_is_consecutive(const problem *problem) {
    return problem->parameters[ROPE_SAME_POSITION] == 0 &&
           problem->views[ROPE_POSITIONS].shape[1] <= 1;
}

// A row's position, with all that is added to it, is clamped to [0, this].
static inline int64_t rope_last_position(const problem *problem) {
    return problem->views[ROPE_COS].rank ? problem->axes[ROPE_TABLE] - 1 : INT32_MAX;
}
