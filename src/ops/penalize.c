#include "ops/penalize.h"

#include <math.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/problem.h"

static double flops(const problem *problem) {
    return 3 * rows_values(problem);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    int64_t vocab = problem->axes[ROWS_DIM], batch = row / problem->axes[ROWS_ROWS];
    const float *logits = problem_input_row(problem, inputs, PENALIZE_LOGITS, output, row);
    const double *settings = problem->parameters;
    int64_t seen = penalize_seen_by(problem, row % problem->axes[ROWS_ROWS]);
    for (int64_t id = 0; id < vocab; id++) {
        double earlier = inputs[PENALIZE_COUNTS][batch * vocab + id], count = fmax(earlier, 0);
        for (int64_t i = 0; i < seen; i++)
            count += inputs[PENALIZE_RECENT][batch * problem->axes[PENALIZE_RECENT_COUNT] + i] ==
                     (double)id;
        double logit = logits[id], repetition = settings[PENALIZE_REPETITION];
        if (earlier != 0 || count > 0)
            logit = logit > 0 ? logit / repetition : logit * repetition;
        double presence = count > 0 ? settings[PENALIZE_PRESENCE] : 0;
        double frequency = count * settings[PENALIZE_FREQUENCY];
        results[id] = (expected){.value = logit - presence - frequency,
                                 .magnitude = fabs(logit) + fabs(presence) + fabs(frequency)};
    }
}

// WGSL's division may be off by 5 roundoffs, and then there are two subtractions.
static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem;
    return (error_bound){.worst = {.magnitude = 8 * F32_ROUNDOFF + rounding_error(declared)}};
}

// Counts are from -1 to 2. Recent tokens lie at both ends of the vocabulary and just beyond them,
// so that they repeat.
static void choose_tokens(const problem *problem, pattern pattern, uint64_t seed,
                          float *const values[OP_MAX_OPERANDS]) {
    (void)pattern;
    int64_t vocab = min_i64(problem->axes[ROWS_DIM], 1 << 24);
    for (int64_t i = 0; i < view_count(&problem->views[PENALIZE_COUNTS]); i++)
        values[PENALIZE_COUNTS][i] = (float)(random_at(seed, (uint64_t)i) % 4) - 1;
    for (int64_t i = 0; values[PENALIZE_RECENT] && i < view_count(&problem->views[PENALIZE_RECENT]);
         i++) {
        int64_t place = (int64_t)(random_at(~seed, (uint64_t)i) % 8);
        values[PENALIZE_RECENT][i] = (float)(place < 4 ? place - 1 : vocab + place - 7);
    }
}

const op op_penalize = {
    .name = "penalize",
    .formula = "out = logits, less the penalties for tokens that the text already has",
    .struct_bytes = sizeof(assay_penalize),
    .axes = {{"batch", 1}, {"rows", 1}, {"dim", 151936}, {"tokens", 7}},
    .operands =
        {
            {ROWS_OPERAND(assay_penalize, logits), .types = any_float, .flags = OPERAND_IN_PLACE},
            {OPERAND(assay_penalize, counts, ROWS_BATCH, ROWS_DIM), .types = only_i32},
            {OPERAND(assay_penalize, recent, ROWS_BATCH, PENALIZE_RECENT_COUNT), .types = only_i32,
             .flags = OPERAND_OPTIONAL},
            {ROWS_OPERAND(assay_penalize, out), .types = any_float, .flags = OPERAND_OUTPUT},
        },
    .parameters =
        {
            {PARAMETER(assay_penalize, repetition), .zero_means = 1, .low = 0.01, .high = 100,
             .example = 1.25},
            {PARAMETER(assay_penalize, presence), .low = -100, .high = 100, .example = 0.5},
            {PARAMETER(assay_penalize, frequency), .low = -100, .high = 100, .example = 0.25},
        },
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .shape_inputs = choose_tokens,
    .quick_cases = (const char *const[]){"batch=2 rows=3 dim=33,1032", "dim=64 recent=none", NULL},
    .check_cases =
        (const char *const[]){
            "rows=8 dim=1,5,4099 tokens=1,7,20",
            "rows=2 dim=264 in_place=logits repetition=0.7 presence=-1.5 frequency=-0.1",
            "batch=3 rows=2 dim=265 logits=bf16 out=f16,f32",
            "batch=3 dim=264 recent.layout=transposed,padded counts.layout=transposed,unaligned",
            "dim=262144",
            NULL,
        },
    .bench_cases = (const char *const[]){"dim=262144", NULL},
};
