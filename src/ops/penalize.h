// The numbering of penalize's operands and parameters, and of its axis after those of rows.h.
#pragma once

#include "ops/rows.h"

enum { PENALIZE_RECENT_COUNT = ROWS_DIM + 1 };
enum { PENALIZE_LOGITS, PENALIZE_COUNTS, PENALIZE_RECENT, PENALIZE_OUT };
enum { PENALIZE_REPETITION, PENALIZE_PRESENCE, PENALIZE_FREQUENCY };

// How many of the recent tokens come before a row. It may be below 0.
static inline int64_t penalize_seen_by(const problem *problem, int64_t row) {
    if (!problem->views[PENALIZE_RECENT].rank)
        return 0;
    return problem->axes[PENALIZE_RECENT_COUNT] - (problem->axes[ROWS_ROWS] - 1 - row);
}
