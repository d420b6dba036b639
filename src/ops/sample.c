#include "ops/sample.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "ops/problem.h"
#include "ops/ranking.h"

static assay_status validate(const problem *problem, assay_error *error) {
    if (problem->axes[SAMPLE_RANKS] > SAMPLE_MOST_RANKS || problem->axes[SAMPLE_VOCAB] > 1 << 24)
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "there can be at most 1,024 ranks, of 2^24 tokens");
    if (problem->views[SAMPLE_UNIFORM].rank && problem->parameters[SAMPLE_U] != 0)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "u and uniform cannot both be given");
    return ASSAY_OK;
}

static double flops(const problem *problem) {
    return (double)view_count(&problem->views[SAMPLE_LOGITS]);
}

// That a NaN ranks as −∞ does, and what comes of nothing but those, is only our convention.
static bool has_formula(const problem *problem, op_inputs inputs, int64_t row) {
    const float *logits = inputs[SAMPLE_LOGITS] + row * problem->axes[SAMPLE_VOCAB];
    bool any = false;
    for (int64_t id = 0; id < problem->axes[SAMPLE_VOCAB]; id++) {
        if (isnan(logits[id]))
            return false;
        any |= logits[id] > -INFINITY;
    }
    return any;
}

static expected draw(const problem *problem, op_inputs inputs, int64_t row) {
    ranking self = ranking_new(problem, inputs[SAMPLE_LOGITS] + row * problem->axes[SAMPLE_VOCAB]);
    double u = inputs[SAMPLE_UNIFORM] ? inputs[SAMPLE_UNIFORM][row] : problem->parameters[SAMPLE_U];
    double token = self.count ? self.ranks[ranking_reach(&self, self.kept, fmin(u, 1))].id : 0;
    free(self.ranks);
    return has_formula(problem, inputs, row) ? (expected){token} : expected_by_convention(token);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    if (output == SAMPLE_TOKEN) {
        for (int64_t i = 0; i < problem->axes[SAMPLE_BATCH]; i++)
            results[i] = draw(problem, inputs, i);
        return;
    }
    ranking self = ranking_new(problem, inputs[SAMPLE_LOGITS] + row * problem->axes[SAMPLE_VOCAB]);
    bool is_defined = has_formula(problem, inputs, row);
    for (int64_t rank = 0; rank < problem->axes[SAMPLE_RANKS]; rank++) {
        double weight = rank < self.kept ? self.ranks[rank].weight : 0;
        double share = weight > 0 ? weight / self.total : 0;
        if (output == SAMPLE_IDS)
            results[rank] = (expected){rank < self.count ? self.ranks[rank].id : -1};
        else // 2^-20 lets a kernel add up its weights in fixed point
            results[rank] = (expected){share, rank < self.kept ? share + 0x1p-20 : 0,
                                       .sensitivity = share > 0 ? -share * log(weight) : 0};
        if (!is_defined || (output == SAMPLE_IDS && rank >= self.count))
            results[rank].spread = BY_CONVENTION;
    }
    free(self.ranks);
}

// Ids have no magnitude, so they must be exact.
static error_bound bound(const problem *problem, arithmetic declared) {
    double terms = (double)problem->axes[SAMPLE_VOCAB];
    double summing = declared.is_users
                         ? summing_error(terms, declared) + absorbing_error(terms, declared) +
                               rounding_error(declared)
                         : 0;
    return (error_bound){
        .worst = {.magnitude = 32 * F32_ROUNDOFF + summing, .sensitivity = 4 * F32_ROUNDOFF}};
}

const op op_sample = {
    .name = "sample",
    .formula = "token = a draw from softmax(logits / temperature), after top-k, top-p and min-p",
    .struct_bytes = sizeof(assay_sample),
    .axes = {{"batch", 1}, {"vocab", 151936}, {"ranks"}},
    .operands =
        {
            {OPERAND(assay_sample, logits, SAMPLE_BATCH, SAMPLE_VOCAB), .types = any_float},
            {OPERAND(assay_sample, uniform, SAMPLE_BATCH), .types = only_f32,
             .flags = OPERAND_OPTIONAL},
            {OPERAND(assay_sample, token, SAMPLE_BATCH), .types = only_i32,
             .flags = OPERAND_OUTPUT},
            {OPERAND(assay_sample, ids, SAMPLE_BATCH, SAMPLE_RANKS), .types = only_i32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, probabilities, SAMPLE_BATCH, SAMPLE_RANKS), .types = only_f32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
        },
    .parameters =
        {
            {"k", offsetof(assay_sample, top_k), PARAMETER_INT64, .high = SAMPLE_MOST_RANKS},
            {PARAMETER(assay_sample, temperature), .low = FLT_MIN, .high = FLT_MAX, .example = 1},
            {PARAMETER(assay_sample, top_p), .high = 1},
            {PARAMETER(assay_sample, min_p), .high = 1},
            {PARAMETER(assay_sample, u), .high = 1},
        },
    .may_clamp = true,
    .validate = validate,
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .complete_case = sample_complete_case,
    .shape_inputs = sample_shape_inputs,
    .quick_cases = sample_quick_cases,
    .check_cases = sample_check_cases,
    .bench_cases = (const char *const[]){"vocab=262144 k=40", NULL},
};
