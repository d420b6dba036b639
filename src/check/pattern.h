// The distributions that inputs are drawn from. Each is one on which some kernel has gone wrong.
#pragma once

#include "formats/format.h"

typedef enum pattern {
    PATTERN_NORMAL,
    PATTERN_INTEGERS, // small enough that sums of products are exact, in any order and any type
    PATTERN_POSITIVE, // nothing cancels, so a bias in rounding shows
    PATTERN_OFFSET,   // mean 1e4, deviation 1
    PATTERN_TINY,     // 1e-12: far below any absolute tolerance, and below f16
    PATTERN_WIDE,     // magnitudes from 2^-12 to 2^12
    PATTERN_OUTLIERS, // in each row, one value of 1e5 and a block of 32 values of 2048
    PATTERN_ZEROS,    // a row of zeros, and blocks of them
    PATTERN_COUNT,
} pattern;

extern const char *const pattern_names[PATTERN_COUNT + 1]; // ends with NULL

// One run of values along a tensor's block axis.
typedef struct pattern_line {
    pattern pattern;
    assay_type type;
    bool is_weight; // a model's weights are tame, so most patterns leave them normal
    uint64_t seed;  // of the tensor
    int64_t index, line_count, length;
} pattern_line;

void pattern_fill(const pattern_line *line, float *values, int64_t stride);
