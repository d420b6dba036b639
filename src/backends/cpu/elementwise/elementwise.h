#pragma once

#include "backends/cpu/runs.h"
#include "ops/rows.h"

// A group is a piece of one row, this long at most: whole blocks of any type.
enum { PIECE_VALUES = 2048 };

// The rows that lowering a gated matmul gives.
enum { SHORT_ROW = ASSAY_GATE_ROWS, SHORT_ROWS_IN_PIECE = PIECE_VALUES / SHORT_ROW };

static inline int64_t pieces_in_row(const problem *problem) {
    return ceil_div(problem->axes[ROWS_DIM], PIECE_VALUES);
}

typedef struct piece {
    int64_t batch, row, first, count;
} piece;

static inline piece piece_at(const problem *problem, int64_t group) {
    int64_t row = group / pieces_in_row(problem);
    int64_t first = group % pieces_in_row(problem) * PIECE_VALUES;
    return (piece){row / problem->axes[ROWS_ROWS], row % problem->axes[ROWS_ROWS], first,
                   min_i64(PIECE_VALUES, problem->axes[ROWS_DIM] - first)};
}

static inline run piece_of(const problem *problem, int operand, piece self) {
    return run_in_row(&problem->views[operand], self.batch, self.row, self.first, self.count);
}

host_kernel add_plain, copy_plain, activation_plain, activation_short_rows, softcap_plain;
host_kernel activation_simd, softcap_simd;
