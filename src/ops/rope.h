// The numbering of rope's axes, operands and parameters.
#pragma once

#include "ops/pages.h"

enum { ROPE_BATCH, ROPE_ROWS, ROPE_HEADS, ROPE_HEAD_DIM, ROPE_PAIRS, ROPE_TABLE, ROPE_SEQUENCES };
enum {
    ROPE_X,
    ROPE_POSITIONS,
    ROPE_FACTORS,
    ROPE_COS,
    ROPE_SIN,
    ROPE_OUT,
    ROPE_LENGTHS,
    ROPE_ENDS
};
enum {
    ROPE_POSITION,
    ROPE_ROTARY_DIM,
    ROPE_BASE,
    ROPE_POSITION_SCALE,
    ROPE_INTERLEAVED,
    ROPE_SAME_POSITION
};

// clang-format off
#define ROTATION_PARAMETERS(type)                                                                  \
    {PARAMETER(type, rotary_dim), .high = INT32_MAX},                                              \
    {PARAMETER(type, base), .zero_means = 1e4, .low = FLT_MIN, .high = FLT_MAX},                   \
    {PARAMETER(type, position_scale), .zero_means = 1, .low = FLT_MIN, .high = 1e3},               \
    {PARAMETER(type, interleaved), .high = 1}
// clang-format on

// For references: rotates the values of one head of a row, counted through the whole batch.
void rope_rotate(const problem *problem, op_inputs inputs, int64_t row, expected *head);

void rope_draw_factors(uint64_t seed, float *factors, int64_t count);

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
