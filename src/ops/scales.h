// The scales of an f8_e4m3 operand, which are an operand of their own with as many axes.
//
// Along the first they have the operand's size, or 1. Along its rows they may also have one for
// each SCALE_BLOCK, if it is a weight. Along a row they have that, or 1.
#pragma once

#include "base/sizes.h"
#include "ops/op.h"

enum { SCALE_SHIFT = 7, SCALE_BLOCK = 1 << SCALE_SHIFT, NO_SCALES = -1 };
_Static_assert(SCALE_BLOCK == ASSAY_SCALE_BLOCK, "as the public header has it");

// What shares a scale, as a case names it. A group is SCALE_BLOCK values of a row, and a block is
// that of so many rows.
typedef enum scaling { SCALING_TENSOR, SCALING_ROW, SCALING_GROUP, SCALING_BLOCK } scaling;
extern const char *const scaling_names[]; // ends with NULL

static inline int scaled_operand(const op_operand *scales) {
    return __builtin_ctz(scales->scales_of);
}

// The operand that holds the scales of an input, or NO_SCALES.
int scales_of_input(const op *self, int operand);

// The same of an input or an output. An output may have a stored scale in their place.
int scales_of_operand(const op *self, int operand);

// Whether an input is f8_e4m3 of a kind that has scales.
bool problem_is_scaled(const problem *self);

// As a user's kernel may.
bool problem_lacks_scales(const problem *self, int operand);

// From that of what they scale, as far as `rank`.
void scales_shape(scaling how, int rank, const int64_t *scaled, int64_t *shape);

// The nearest that a case can name.
scaling scaling_of(const view *scales, const view *scaled);

// For problem_bind: that each f8_e4m3 operand has scales of a shape that fits, and no other has
// any.
assay_status scales_validate(const problem *self, bool is_users, assay_error *error);

// A row of the operand is shifted right by this to give its row of scales.
static inline int scales_row_shift(const view *scales, const view *scaled) {
    return scales->shape[1] == scaled->shape[1] ? 0 : SCALE_SHIFT;
}

static inline bool scales_vary_along_rows(const view *scales) {
    return scales->rank && scales->shape[2] > 1;
}

// How many values share a scale, of an output's row of that length.
static inline int64_t scales_span(const view *scales, int64_t length) {
    return !scales->rank || scales_vary_along_rows(scales) ? SCALE_BLOCK : length;
}

// For references: the scale that these values get, unless one is `stored`; and a value over its
// scale, with the errors of both.
expected scale_for(const expected *values, int64_t count, const float *stored);
expected over_scale(expected value, expected scale);

// For references: the scale of a value of an input; 1 if it has none.
double scale_at(const problem *self, op_inputs inputs, int operand, int64_t batch, int64_t row,
                int64_t column);
