#pragma once

#include "backends/cpu/runs.h"
#include "ops/rows.h"

// A group is a piece of one row, this long at most: whole blocks of any type.
enum { PIECE_VALUES = 2048 };

static inline int64_t pieces_in_row(const problem *problem) {
    return ceil_div(problem->axes[ROWS_DIM], PIECE_VALUES);
}

host_kernel add_plain, copy_plain;
