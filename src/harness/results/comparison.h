// What changed between two runs. docs/results.md explains the method.
#pragma once

#include "harness/results/saved.h"

typedef enum change {
    CHANGE_FASTER,
    CHANGE_SLOWER,
    CHANGE_SAME,
    CHANGE_UNCLEAR, // the last that has a ratio
    CHANGE_STOPPED_PASSING,
    CHANGE_STARTED_PASSING,
    CHANGE_NEVER_PASSED,
    CHANGE_NOT_TIMED, // passes in both, but one has no time
    CHANGE_REMOVED,
    CHANGE_ADDED,
    CHANGE_COUNT,
} change;

extern const char *const change_names[CHANGE_COUNT];

typedef struct result_pair {
    const saved_result *before, *after; // one is NULL if the other has no counterpart
    change change;
    estimate ratio; // of the times, after over before
} result_pair;

static inline bool pair_has_ratio(const result_pair *self) {
    return self->change <= CHANGE_UNCLEAR;
}

typedef struct comparison {
    result_pair *pairs; // to be freed, even after a failure
    int count;
    const saved_result *ambiguous; // a kernel file that has several possible counterparts, or NULL
} comparison;

// Times are the same if neither is more than `margin` longer, as a share of the other.
assay_status compare_runs(const saved_run *before, const saved_run *after, double margin,
                          comparison *self, assay_error *error);
