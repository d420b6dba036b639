// The distributions that test inputs are drawn from. Each is one on which some kernel has gone
// wrong.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum pattern {
    PATTERN_NORMAL,
    PATTERN_INTEGERS, // small enough that sums of products are exact, in any order and any type
    PATTERN_POSITIVE, // nothing cancels, so a bias in rounding shows
    PATTERN_OFFSET,   // mean 8192, deviation 1
    PATTERN_TINY,     // 1e-12: far below any absolute tolerance, and below f16
    PATTERN_WIDE,     // magnitudes from 2^-12 to 2^12
    PATTERN_OUTLIERS, // in each row, one value of 1e5 and a block of 32 values of 2048
    PATTERN_ZEROS,    // a row of zeros, and blocks of them
    PATTERN_NEGATIVE, // mean −200, deviation 1
    PATTERN_VERY_NEGATIVE, // all below −1e5
    PATTERN_NEAR_EPS,      // a mean square near a norm's eps
    PATTERN_PEAK_FIRST,    // each row's first or second value is far above the rest
    PATTERN_PEAK_LAST,
    PATTERN_TIES, // each row has that peak twice, at one end or both
    PATTERN_COUNT,

    // A mixture gives each independent part of a problem, which is usually a row, one of the
    // patterns from `positive` on. PATTERN_MIXTURE + i starts with the i-th of those.
    PATTERN_MIXTURE = PATTERN_COUNT,
} pattern;

enum { MIXED_PATTERNS = PATTERN_COUNT - PATTERN_POSITIVE };

static inline bool pattern_is_mixture(pattern self) {
    return self >= PATTERN_MIXTURE;
}

// Each run of parts has every pattern, and starts at a scattered one, so that no pattern keeps to
// one place in a kernel's tiles.
static inline pattern pattern_of_part(pattern self, int64_t part) {
    if (!pattern_is_mixture(self))
        return self;
    uint32_t start = (uint32_t)(part / MIXED_PATTERNS) * 0x9e3779b1U >> 16; // Fibonacci hashing
    int64_t turn = (self - PATTERN_MIXTURE) + part + start;
    return (pattern)(PATTERN_POSITIVE + turn % MIXED_PATTERNS);
}
