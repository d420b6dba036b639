// A dot product in float64 for the references, with all that a bound needs to know of it.
#pragma once

#include <math.h>

#include "formats/blocks.h"
#include "ops/bounds.h"

// Two lanes are what every processor has, and compilers do not find them in these sums.
typedef double pair __attribute__((vector_size(16)));
typedef int64_t pair_bits __attribute__((vector_size(16)));

static inline pair magnitudes_of(pair values) {
    return (pair)((pair_bits)values & INT64_MAX);
}

// `sensitivity` is what `spread` would be if each activation had the largest magnitude of its block
// of 32, which is what an error of rounding it to an integer follows. `largest` may be NULL.
static inline expected dot(const double *x, const double *largest, const float *w, int64_t k) {
    enum { SETS = 2, STEP = 2 * SETS };
    pair sum[SETS] = {0}, magnitude[SETS] = {0}, squares[SETS] = {0}, coarse[SETS] = {0};
    int64_t i = 0;
    for (; i + STEP <= k; i += STEP) {
        for (int set = 0; set < SETS; set++) {
            pair weights = {w[i + 2 * set], w[i + 2 * set + 1]};
            pair terms = (pair){x[i + 2 * set], x[i + 2 * set + 1]} * weights;
            sum[set] += terms;
            magnitude[set] += magnitudes_of(terms);
            squares[set] += terms * terms;
            if (largest) {
                terms = weights * largest[(size_t)i / GGUF_BLOCK];
                coarse[set] += terms * terms;
            }
        }
    }
    for (; i < k; i++) { // never with blocks
        pair terms = {x[i] * w[i]};
        sum[0] += terms;
        magnitude[0] += magnitudes_of(terms);
        squares[0] += terms * terms;
    }
#define TOTAL(sums) ((sums)[0][0] + (sums)[0][1] + (sums)[1][0] + (sums)[1][1])
    return (expected){TOTAL(sum), TOTAL(magnitude), sqrt(TOTAL(squares)), sqrt(TOTAL(coarse))};
#undef TOTAL
}
