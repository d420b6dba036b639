#include "ops/sample.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "ops/problem.h"
#include "ops/ranking.h"

static assay_status validate(const problem *problem, assay_error *error) {
    if (problem->axes[SAMPLE_RANKS] > SAMPLE_MOST_RANKS ||
        problem->axes[SAMPLE_VOCAB] > SAMPLE_MOST_TOKENS)
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "there can be at most 1,024 ranks, of 2^24 tokens");
    if (problem->views[SAMPLE_UNIFORM].rank && problem->parameters[SAMPLE_U] != 0)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "u and uniform cannot both be given");
    if (problem->axes[SAMPLE_TOP] > SAMPLE_MOST_TOP)
        return REFUSE(error, "top_ids and top_logprobs can have at most 20 columns");
    if (sample_has(problem, SAMPLE_SETTINGS) && problem->axes[SAMPLE_FIELDS] != SETTING_COUNT)
        return REFUSE(error, "settings must have 4 columns: temperature, top_k, top_p and min_p");
    if (!sample_has(problem, SAMPLE_SEEDS))
        return ASSAY_OK;
    if (problem->axes[SAMPLE_HALVES] != 2)
        return REFUSE(error, "seeds must have 2 columns: the low and the high 32 bits");
    if (!sample_has(problem, SAMPLE_POSITIONS))
        return REFUSE(error, "seeds needs positions");
    if (sample_has(problem, SAMPLE_UNIFORM) || problem->parameters[SAMPLE_U] != 0)
        return REFUSE(error, "seeds cannot be given with u or uniform");
    return ASSAY_OK;
}

sample_settings sample_settings_of(const problem *problem, const float *own, bool *is_clamped) {
    if (!own)
        return (sample_settings){.temperature = problem->parameters[SAMPLE_TEMPERATURE],
                                 .top_k = (int64_t)problem->parameters[SAMPLE_TOP_K],
                                 .top_p = problem->parameters[SAMPLE_TOP_P],
                                 .min_p = problem->parameters[SAMPLE_MIN_P]};
    float temperature = clamp_setting(own[SETTING_TEMPERATURE], 0, FLT_MAX, is_clamped);
    return (sample_settings){
        .temperature = temperature < FLT_MIN ? 0 : temperature,
        .top_k = (int64_t)clamp_setting(own[SETTING_TOP_K], 0, SAMPLE_MOST_TOKENS, is_clamped),
        .top_p = clamp_setting(own[SETTING_TOP_P], 0, 1, is_clamped),
        .min_p = clamp_setting(own[SETTING_MIN_P], 0, 1, is_clamped),
    };
}

float sample_uniform_at(int32_t seed_low, int32_t seed_high, int64_t position) {
    uint64_t seed = (uint64_t)(uint32_t)seed_high << 32 | (uint32_t)seed_low;
    return random_uniform(random_at(seed, (uint64_t)position));
}

sample_row sample_row_of(const problem *problem, op_inputs inputs, int64_t row) {
    const float *settings = inputs[SAMPLE_SETTINGS], *seeds = inputs[SAMPLE_SEEDS];
    int64_t position = inputs[SAMPLE_POSITIONS] ? (int64_t)inputs[SAMPLE_POSITIONS][row] : 0;
    sample_row self = {
        .logits = inputs[SAMPLE_LOGITS] + row * problem->axes[SAMPLE_VOCAB],
        .settings = sample_settings_of(problem, settings ? settings + row * SETTING_COUNT : NULL,
                                       &(bool){0}),
        .u = inputs[SAMPLE_UNIFORM] ? inputs[SAMPLE_UNIFORM][row] : problem->parameters[SAMPLE_U],
        .is_padding = position < 0,
    };
    if (seeds)
        self.u = sample_uniform_at((int32_t)(int64_t)seeds[2 * row],
                                   (int32_t)(int64_t)seeds[2 * row + 1], position);
    return self;
}

static double flops(const problem *problem) {
    return (double)view_count(&problem->views[SAMPLE_LOGITS]);
}

// That a NaN ranks as −∞ does, and what comes of nothing but those, is only our convention.
static bool has_formula(const problem *problem, sample_row row) {
    bool any = false;
    for (int64_t id = 0; id < problem->axes[SAMPLE_VOCAB] && !row.is_padding; id++) {
        if (isnan(row.logits[id]))
            return false;
        any |= row.logits[id] > -INFINITY;
    }
    return any;
}

static bool is_not_finite(const problem *problem, sample_row row) {
    for (int64_t id = 0; id < problem->axes[SAMPLE_VOCAB] && !row.is_padding; id++)
        if (row.logits[id] == INFINITY)
            return true;
    return !row.is_padding && !has_formula(problem, row);
}

static double log_of_total(const problem *problem, sample_row row, double best) {
    double total = 0;
    for (int64_t id = 0; id < problem->axes[SAMPLE_VOCAB]; id++)
        total += row.logits[id] > -INFINITY ? exp(fminf(row.logits[id], FLT_MAX) - best) : 0;
    return log(total);
}

// The total's relative error, and the logarithm's own, are absolute errors of the result.
static expected logprob_of(double below_best, double log_total) {
    return (expected){below_best - log_total, 2 + log_total, .sensitivity = -below_best};
}

// For an output that has one value for each row.
static expected draw(const problem *problem, sample_row row, int output) {
    if (output == SAMPLE_NOT_FINITE)
        return (expected){is_not_finite(problem, row)};
    ranking self = ranking_new(problem, row);
    expected result = {output == SAMPLE_TOKEN ? 0 : -INFINITY};
    if (self.count > 0) {
        candidate drawn = self.ranks[ranking_reach(&self, self.kept, fmin(row.u, 1))];
        double best = self.ranks[0].logit;
        result = output == SAMPLE_TOKEN
                     ? (expected){drawn.id}
                     : logprob_of(drawn.logit - best, log_of_total(problem, row, best));
    }
    free(self.ranks);
    result.spread = has_formula(problem, row) ? 0 : BY_CONVENTION;
    return result;
}

static void list_ranks(const problem *problem, sample_row row, int output, expected *results) {
    ranking self = ranking_new(problem, row);
    bool is_defined = has_formula(problem, row);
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

static void list_top(const problem *problem, sample_row row, int output, expected *results) {
    row.settings = (sample_settings){.top_k = problem->axes[SAMPLE_TOP]};
    ranking self = ranking_new(problem, row);
    bool is_defined = has_formula(problem, row), is_ids = output == SAMPLE_TOP_IDS;
    double best = self.count ? self.ranks[0].logit : 0;
    double log_total = self.count && !is_ids ? log_of_total(problem, row, best) : 0;
    for (int64_t rank = 0; rank < problem->axes[SAMPLE_TOP]; rank++) {
        if (rank >= self.count)
            results[rank] = (expected){is_ids ? -1 : -INFINITY};
        else if (is_ids)
            results[rank] = (expected){self.ranks[rank].id};
        else
            results[rank] = logprob_of(self.ranks[rank].logit - best, log_total);
        if (!is_defined || rank >= self.count)
            results[rank].spread = BY_CONVENTION;
    }
    free(self.ranks);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    if (problem->views[output].rank == 1)
        for (int64_t i = 0; i < problem->axes[SAMPLE_BATCH]; i++)
            results[i] = draw(problem, sample_row_of(problem, inputs, i), output);
    else if (output == SAMPLE_IDS || output == SAMPLE_PROBABILITIES)
        list_ranks(problem, sample_row_of(problem, inputs, row), output, results);
    else
        list_top(problem, sample_row_of(problem, inputs, row), output, results);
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
    .axes = {{"batch", 1}, {"vocab", 151936}, {"ranks"}, {"top"}, {"fields"}, {"halves"}},
    .operands =
        {
            {OPERAND(assay_sample, logits, SAMPLE_BATCH, SAMPLE_VOCAB), .types = any_float,
             .flags = OPERAND_LOGITS},
            {OPERAND(assay_sample, uniform, SAMPLE_BATCH), .types = only_f32,
             .flags = OPERAND_OPTIONAL},
            {OPERAND(assay_sample, token, SAMPLE_BATCH), .types = only_i32,
             .flags = OPERAND_OUTPUT},
            {OPERAND(assay_sample, ids, SAMPLE_BATCH, SAMPLE_RANKS), .types = only_i32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, probabilities, SAMPLE_BATCH, SAMPLE_RANKS), .types = only_f32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, settings, SAMPLE_BATCH, SAMPLE_FIELDS), .types = only_f32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, seeds, SAMPLE_BATCH, SAMPLE_HALVES), .types = only_i32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, positions, SAMPLE_BATCH), .types = only_i32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, not_finite, SAMPLE_BATCH), .types = only_i32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, logprob, SAMPLE_BATCH), .types = only_f32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, top_ids, SAMPLE_BATCH, SAMPLE_TOP), .types = only_i32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_sample, top_logprobs, SAMPLE_BATCH, SAMPLE_TOP), .types = only_f32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
        },
    .parameters =
        {
            {"k", offsetof(assay_sample, top_k), PARAMETER_INT64, .high = SAMPLE_MOST_TOKENS},
            {PARAMETER(assay_sample, temperature), .low = FLT_MIN, .high = FLT_MAX, .example = 1},
            {PARAMETER(assay_sample, top_p), .high = 1},
            {PARAMETER(assay_sample, min_p), .high = 1},
            {PARAMETER(assay_sample, u), .high = 1},
        },
    .same_bits_axis = AXIS_BIT(SAMPLE_BATCH),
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
