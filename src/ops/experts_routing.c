// Which experts a row chooses, in float64; and logits that are hard to route but leave no doubt.
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "ops/experts.h"

static void score(const problem *problem, const float *logits, double *scores, double *exponents) {
    int64_t count = problem->axes[EXPERTS_COUNT];
    bool by_sigmoid = experts_score_by_sigmoid(problem);
    float best = -INFINITY; // as a double, it crashes GCC 12 for aarch64
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        best = fmaxf(best, logits[i]);
    for (int64_t i = 0; i < count; i++) {
        exponents[i] = fmin(by_sigmoid ? fmax(-logits[i], 0) : (double)best - logits[i], 128);
        scores[i] = by_sigmoid ? 1 / (1 + exp(-(double)logits[i])) : exp((double)logits[i] - best);
        total += scores[i];
    }
    for (int64_t i = 0; i < count && !by_sigmoid; i++)
        scores[i] /= total;
}

// Keys that are NaN have been taken.
static int64_t best_of(const double *keys, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (isnan(keys[best]) || keys[i] > keys[best])
            best = i;
    return best;
}

// Between any chosen expert and any other, unless the two have the same logit and the same bias.
static double margin_of(const problem *problem, const float *logits, const float *bias,
                        const double *scores, const double *keys, const exact_route *routes,
                        int used) {
    double margin = INFINITY;
    for (int slot = 0; slot < used; slot++) {
        int64_t own = routes[slot].expert;
        double key = scores[own] + bias[own];
        for (int64_t i = 0; i < problem->axes[EXPERTS_COUNT]; i++)
            if (!isnan(keys[i]) && (logits[i] != logits[own] || bias[i] != bias[own]))
                margin = fmin(margin, (key - keys[i]) / (scores[own] + fabsf(bias[own]) +
                                                         scores[i] + fabsf(bias[i]) + 1e-3));
    }
    return margin;
}

double experts_route(const problem *problem, op_inputs inputs, int64_t row, exact_route *routes) {
    int64_t count = problem->axes[EXPERTS_COUNT];
    const float *logits = inputs[EXPERTS_LOGITS] + row * count, *bias = inputs[EXPERTS_CHOICE_BIAS];
    double scores[ASSAY_MOST_EXPERTS] = {0}, exponents[ASSAY_MOST_EXPERTS] = {0};
    double keys[ASSAY_MOST_EXPERTS] = {0};
    score(problem, logits, scores, exponents);
    for (int64_t i = 0; i < count; i++) {
        keys[i] = bias ? scores[i] + bias[i] : logits[i];
        keys[i] = isnan(keys[i]) ? INFINITY : keys[i];
    }
    double total = EXPERTS_LEAST_SUM;
    int used = experts_used(problem);
    for (int slot = 0; slot < used; slot++) {
        int64_t best = best_of(keys, count);
        routes[slot] = (exact_route){best, scores[best], exponents[best]};
        keys[best] = NAN;
        total += scores[best];
    }
    for (int slot = 0; slot < used; slot++) {
        exact_route *next = &routes[slot];
        if (problem->parameters[EXPERTS_RENORMALIZE] != 0)
            next->weight /= total;
        next->weight *= problem->parameters[EXPERTS_SCALE] *
                        (inputs[EXPERTS_SCALES] ? inputs[EXPERTS_SCALES][next->expert] : 1);
    }
    return bias ? margin_of(problem, logits, bias, scores, keys, routes, used) : INFINITY;
}

// ---- Inputs ----

// Kernels add the bias to scores that they have rounded, so a closer choice could go either way.
#define SAFE_MARGIN 1e-5

// The normal pattern is left as it is drawn, since that is what is timed. Most of the others give
// a row one expert that outweighs the rest, which would hide a mistake in those.
static void shape_logits(const problem *problem, pattern pattern, uint64_t seed, uint64_t row_seed,
                         float *logits) {
    int64_t count = problem->axes[EXPERTS_COUNT];
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = random_at(row_seed, (uint64_t)i);
        if (pattern == PATTERN_INTEGERS) // ties everywhere, between 0 and −0 too
            logits[i] = bits % 3 ? -(float)(bits % 3) : bits & 64 ? 0.0F : -0.0F;
        else if (pattern == PATTERN_POSITIVE) // all rows on the same experts, and none on the rest
            logits[i] = random_normal(random_at(seed, (uint64_t)i));
        else if (pattern == PATTERN_OUTLIERS) // a few experts have most of the rows
            logits[i] = random_normal(bits) + 2 * random_normal(random_at(seed, (uint64_t)i));
        else if (pattern == PATTERN_ZEROS && i > 0 && bits % 4 == 0) // masked
            logits[i] = -INFINITY;
    }
}

static void round_to_type(const problem *problem, int operand, float *values) {
    const format *storage = format_of(problem->views[operand].type);
    for (int64_t i = 0; values && i < problem->axes[EXPERTS_COUNT]; i++)
        values[i] = format_round(storage, values[i]);
}

static void make_unambiguous(const problem *problem, uint64_t seed, int64_t row,
                             float *const values[OP_MAX_OPERANDS]) {
    int64_t count = problem->axes[EXPERTS_COUNT];
    float *logits = values[EXPERTS_LOGITS] + row * count;
    for (uint64_t attempt = 0; attempt < 1000; attempt++) {
        exact_route routes[ASSAY_MOST_USED_EXPERTS];
        round_to_type(problem, EXPERTS_LOGITS, logits);
        if (experts_route(problem, (const float *const *)values, row, routes) >= SAFE_MARGIN)
            return;
        for (int64_t i = 0; i < count; i++)
            logits[i] = random_normal(random_at(random_at(~seed, attempt), (uint64_t)i));
    }
}

static void repeat_rows(const problem *problem, float *const values[OP_MAX_OPERANDS]) {
    int64_t rows = problem->axes[EXPERTS_ROWS];
    FOR_EACH (i, problem->op->operands) {
        if (!values[i] || problem->op->operands[i].axes[0] != EXPERTS_ROWS)
            continue;
        int64_t length = view_count(&problem->views[i]) / rows;
        for (int64_t row = EXPERTS_ROW_PERIOD; row < rows; row++)
            memcpy(values[i] + row * length, values[i] + row % EXPERTS_ROW_PERIOD * length,
                   (size_t)length * sizeof(float));
    }
}

void experts_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                          float *const values[OP_MAX_OPERANDS]) {
    round_to_type(problem, EXPERTS_CHOICE_BIAS, values[EXPERTS_CHOICE_BIAS]);
    for (int64_t row = 0; row < problem->axes[EXPERTS_ROWS]; row++) {
        uint64_t row_seed = random_at(~seed, (uint64_t)row);
        shape_logits(problem, pattern_of_part(pattern, row), seed, row_seed,
                     values[EXPERTS_LOGITS] + row * problem->axes[EXPERTS_COUNT]);
        if (values[EXPERTS_CHOICE_BIAS])
            make_unambiguous(problem, row_seed, row, values);
    }
    if (pattern == PATTERN_INTEGERS)
        repeat_rows(problem, values);
}
