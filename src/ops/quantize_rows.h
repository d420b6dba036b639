// The numbering of quantize_rows's operands. Its axes are those of rows.h, and so is NORM_EPS.
#pragma once

#include "ops/rows.h"
#include "ops/scales.h"

enum { QUANTIZE_X, QUANTIZE_NORM_WEIGHT, QUANTIZE_STORED_SCALE, QUANTIZE_OUT, QUANTIZE_SCALES };

extern const op op_quantize_rows;

// How many values of a row share a scale.
static inline int64_t quantize_span(const problem *problem) {
    return scales_span(&problem->views[QUANTIZE_SCALES], problem->axes[ROWS_DIM]);
}
