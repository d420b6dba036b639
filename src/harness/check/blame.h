// Saying which values of an output are at fault.
#pragma once

#include "harness/check/region.h"
#include "harness/check/verdict.h"

// Sets the place of the verdict's culprit, and returns its name as "out[0,3,17]".
words blame(const trial *trial, int output, int64_t position, verdict *verdict);

// Ends the verdict's message with where the values lie, and frees the region.
void blame_region(region *found, const trial *trial, int output, verdict *verdict);

// Enough to tell two values apart.
static inline int digits_of(holding how, assay_type type) {
    return format_is_wide(type) ? 17 : how == HOLDS_VALUES ? 9 : 10;
}
