// The numbering of sample's axes, operands and parameters.
#pragma once

#include "base/sizes.h"
#include "ops/op.h"

enum { SAMPLE_BATCH, SAMPLE_VOCAB, SAMPLE_RANKS };
enum { SAMPLE_LOGITS, SAMPLE_UNIFORM, SAMPLE_TOKEN, SAMPLE_IDS, SAMPLE_PROBABILITIES };
enum { SAMPLE_TOP_K, SAMPLE_TEMPERATURE, SAMPLE_TOP_P, SAMPLE_MIN_P, SAMPLE_U };

enum { SAMPLE_MOST_RANKS = 1024 };

// Whether the draw is among all the tokens, rather than the best few.
static inline bool sample_draws_from_all(const problem *problem) {
    return problem->parameters[SAMPLE_TOP_K] == 0 && problem->parameters[SAMPLE_TEMPERATURE] > 0;
}

// How many of the best tokens must be put in order, for the outputs and for a draw among the few.
static inline int64_t sample_ranks_needed(const problem *problem) {
    int64_t top_k = (int64_t)problem->parameters[SAMPLE_TOP_K];
    int64_t ranks = problem->axes[SAMPLE_RANKS]; // 1 if no output has them
    if (top_k > 0)
        ranks = problem->parameters[SAMPLE_TEMPERATURE] > 0 ? top_k : min_i64(ranks, top_k);
    return min_i64(ranks, problem->axes[SAMPLE_VOCAB]);
}

// sample_cases.c
assay_status sample_complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error);
void sample_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]);
extern const char *const sample_quick_cases[], *const sample_check_cases[];
