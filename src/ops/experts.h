// The numbering of the experts op's axes, operands and parameters.
#pragma once

#include "base/sizes.h"
#include "ops/op.h"

enum { EXPERTS_ROWS, EXPERTS_COUNT, EXPERTS_DIM, EXPERTS_FFN, EXPERTS_N };
enum {
    EXPERTS_X,
    EXPERTS_LOGITS,
    EXPERTS_W,
    EXPERTS_DOWN,
    EXPERTS_OUT,
    EXPERTS_BIAS,
    EXPERTS_DOWN_BIAS,
    EXPERTS_CHOICE_BIAS,
    EXPERTS_SCALES,
    EXPERTS_NORM_WEIGHT,
    EXPERTS_RESIDUAL,
    EXPERTS_SHARED,
    EXPERTS_SHARED_LOGITS,
};
enum {
    EXPERTS_USED,
    EXPERTS_SCORING,
    EXPERTS_RENORMALIZE,
    EXPERTS_SCALE,
    EXPERTS_ACTIVATION,
    EXPERTS_ALPHA,
    EXPERTS_LIMIT,
    EXPERTS_NORM_EPS,
};

// Added to the sum that renormalizes, which sigmoids can leave at 0.
#define EXPERTS_LEAST_SUM 1e-20

static inline int experts_used(const problem *problem) {
    return (int)problem->parameters[EXPERTS_USED];
}

// A route is a row and one of the experts that it chose. Route `row × used + slot` is the row's
// choice of rank `slot`.
static inline int64_t experts_routes(const problem *problem) {
    return problem->axes[EXPERTS_ROWS] * experts_used(problem);
}

static inline bool experts_score_by_sigmoid(const problem *problem) {
    return (int)problem->parameters[EXPERTS_SCORING] == ASSAY_SCORING_SIGMOID;
}

// One expert's product with `w` or with `down`, as a matmul whose batch is the experts. It has the
// weights, the sizes but m, and the gate; the other operands are the caller's to fill in.
problem experts_product(const problem *whole, int weights);

// ---- experts_routing.c: routing in float64 ----

typedef struct exact_route {
    int64_t expert;
    double weight;
    double exponent; // the size of the argument of the exponential in its score
} exact_route;

// Fills in `used` routes, best first. Returns how far the choice is from being another, as a share
// of the size of what is compared: infinite where every kernel compares the very same numbers.
double experts_route(const problem *problem, op_inputs inputs, int64_t row, exact_route *routes);

void experts_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                          float *const values[OP_MAX_OPERANDS]);

// In the round of integers, row r is row r mod this.
enum { EXPERTS_ROW_PERIOD = 61 };

// experts_cases.c
extern const char *const experts_quick_cases[];
extern const char *const experts_check_cases[];
extern const char *const experts_bench_cases[];
