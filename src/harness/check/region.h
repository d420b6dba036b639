// Where in a tensor the faulty values lie, which is often enough to name the bug.
#pragma once

#include "harness/check/trial.h"

// The smallest box that holds them, and the first of the indices that they have on each axis. Zero
// is an empty one.
typedef struct region {
    int64_t count, first; // row-major positions
    int64_t low[ASSAY_MAX_RANK], high[ASSAY_MAX_RANK];
    bool is_partial; // not every row was judged alike, so rows show no period
    struct region_marks *marks;
} region;

void region_add(region *self, const view *tensor, int64_t position);
void region_free(region *self);

// Appends such words as "; they are in every row from 32 on" or "; they are in column 3 of every
// 4"; nothing if the values are spread over the whole tensor.
void region_describe(const region *self, const view *tensor, shown_axes shown, char *string,
                     size_t capacity);
