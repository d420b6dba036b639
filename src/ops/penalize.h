// The numbering of penalize's operands and parameters, and of its axes after those of rows.h.
#pragma once

#include "ops/rows.h"

enum { PENALIZE_RECENT_COUNT = ROWS_DIM + 1, PENALIZE_LENGTH, PENALIZE_FIELDS };
enum {
    PENALIZE_LOGITS,
    PENALIZE_COUNTS,
    PENALIZE_RECENT,
    PENALIZE_OUT,
    PENALIZE_PENALTIES,
    PENALIZE_HISTORY,
    PENALIZE_SPANS,
};
// Also the columns of `penalties`.
enum { PENALIZE_REPETITION, PENALIZE_PRESENCE, PENALIZE_FREQUENCY, PENALIZE_FIELD_COUNT };
enum { SPAN_BEGIN, SPAN_PROMPT_END, SPAN_END };

typedef struct penalties {
    float repetition, presence, frequency;
} penalties;

// `own` is a text's part of the operand `penalties`, or NULL if the call has none.
penalties penalties_of(const problem *problem, const float *own, bool *is_clamped);

// How many of the recent tokens come before a row. It may be below 0.
static inline int64_t penalize_seen_by(const problem *problem, int64_t row) {
    if (!problem->views[PENALIZE_RECENT].rank)
        return 0;
    return problem->axes[PENALIZE_RECENT_COUNT] - (problem->axes[ROWS_ROWS] - 1 - row);
}
