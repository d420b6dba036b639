// Each kernel serves rms_norm and layer_norm: the first is the second with a mean of 0 and no bias.
#pragma once

#include "backends/cpu/runs.h"
#include "ops/rows.h"

// Rows are read this many values at a time, so that the stack can hold them as floats.
enum { NORM_PIECE = 2048 };

// The piece of a row of an operand that begins at `first`. Rows are counted through the whole
// batch.
static inline run norm_piece(const problem *problem, int operand, int64_t row, int64_t first) {
    const int64_t *axes = problem->axes;
    return run_in_row(&problem->views[operand], row / axes[ROWS_ROWS], row % axes[ROWS_ROWS], first,
                      min_i64(NORM_PIECE, axes[ROWS_DIM] - first));
}

host_kernel norm_plain, norm_simd;
