// The numbering of sample's axes, operands and parameters.
#pragma once

#include "base/sizes.h"
#include "ops/op.h"
#include "ops/settings.h"

enum { SAMPLE_BATCH, SAMPLE_VOCAB, SAMPLE_RANKS, SAMPLE_TOP, SAMPLE_FIELDS, SAMPLE_HALVES };
enum {
    SAMPLE_LOGITS,
    SAMPLE_UNIFORM,
    SAMPLE_TOKEN,
    SAMPLE_IDS,
    SAMPLE_PROBABILITIES,
    SAMPLE_SETTINGS,
    SAMPLE_SEEDS,
    SAMPLE_POSITIONS,
    SAMPLE_NOT_FINITE,
    SAMPLE_LOGPROB,
    SAMPLE_TOP_IDS,
    SAMPLE_TOP_LOGPROBS,
};
enum { SAMPLE_TOP_K, SAMPLE_TEMPERATURE, SAMPLE_TOP_P, SAMPLE_MIN_P, SAMPLE_U };

// The columns of `settings`.
enum { SETTING_TEMPERATURE, SETTING_TOP_K, SETTING_TOP_P, SETTING_MIN_P, SETTING_COUNT };

enum { SAMPLE_MOST_TOKENS = 1 << 24, SAMPLE_MOST_RANKS = 1024, SAMPLE_MOST_TOP = 20 };

// How one row is drawn from.
typedef struct sample_settings {
    double temperature, top_p, min_p;
    int64_t top_k;
} sample_settings;

// `own` is the row's part of the operand `settings`, or NULL if the call has none.
sample_settings sample_settings_of(const problem *problem, const float *own, bool *is_clamped);

// The u of a row that has a seed.
float sample_uniform_at(int32_t seed_low, int32_t seed_high, int64_t position);

// Whether top-k leaves few enough tokens to put in order.
static inline bool settings_keep_few(sample_settings self) {
    return self.top_k > 0 && self.top_k <= SAMPLE_MOST_RANKS;
}

// Whether the draw has to look at all the tokens, rather than the best few.
static inline bool settings_draw_from_all(sample_settings self) {
    return !settings_keep_few(self) && self.temperature > 0;
}

// How many of the best tokens must be put in order, for `ids` and for a draw among the few.
static inline int64_t settings_ranks_needed(sample_settings self, const problem *problem) {
    int64_t ranks = problem->axes[SAMPLE_RANKS]; // 1 if no output has them
    if (settings_keep_few(self))
        ranks = self.temperature > 0 ? self.top_k : min_i64(ranks, self.top_k);
    return min_i64(ranks, problem->axes[SAMPLE_VOCAB]);
}

static inline bool sample_has(const problem *problem, int operand) {
    return problem->views[operand].rank > 0;
}

static inline bool sample_has_any(const problem *problem, int first_operand, int last_operand) {
    for (int i = first_operand; i <= last_operand; i++)
        if (sample_has(problem, i))
            return true;
    return false;
}

static inline bool sample_has_logprobs(const problem *problem) {
    return sample_has(problem, SAMPLE_LOGPROB) || sample_has(problem, SAMPLE_TOP_LOGPROBS);
}

// For plans, which cannot see the rows' own settings: what the most demanding row may need.
static inline bool sample_draws_from_all(const problem *problem) {
    return sample_has(problem, SAMPLE_SETTINGS) ||
           settings_draw_from_all(sample_settings_of(problem, NULL, NULL));
}

static inline bool sample_draws_among_few(const problem *problem) {
    return sample_has(problem, SAMPLE_SETTINGS) || !sample_draws_from_all(problem);
}

// With those for the top log-probabilities.
static inline int64_t sample_ranks_needed(const problem *problem) {
    int64_t ranks = sample_has(problem, SAMPLE_SETTINGS)
                        ? SAMPLE_MOST_RANKS
                        : settings_ranks_needed(sample_settings_of(problem, NULL, NULL), problem);
    return min_i64(max_i64(ranks, problem->axes[SAMPLE_TOP]), problem->axes[SAMPLE_VOCAB]);
}

static inline bool sample_may_keep_many(const problem *problem) {
    return sample_has(problem, SAMPLE_SETTINGS) ||
           problem->parameters[SAMPLE_TOP_K] > SAMPLE_MOST_RANKS;
}

static inline bool sample_is_by_row(const problem *problem) {
    return sample_has_any(problem, SAMPLE_SETTINGS, SAMPLE_TOP_LOGPROBS);
}

// A row of the inputs of a reference.
typedef struct sample_row {
    const float *logits;
    sample_settings settings;
    double u;
    bool is_padding;
} sample_row;

sample_row sample_row_of(const problem *problem, op_inputs inputs, int64_t row);

// sample_cases.c
assay_status sample_complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error);
void sample_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]);
extern const char *const sample_quick_cases[], *const sample_check_cases[];
