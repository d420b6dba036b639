#include "ops/penalize.h"

#include <math.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/problem.h"
#include "ops/settings.h"

#define LEAST_REPETITION 0.01F
#define MOST_PENALTY 100

static assay_status validate(const problem *problem, assay_error *error) {
    const view *views = problem->views;
    if (!views[PENALIZE_HISTORY].rank != !views[PENALIZE_SPANS].rank)
        return REFUSE(error, "history and spans must be given together");
    if ((views[PENALIZE_PENALTIES].rank || views[PENALIZE_SPANS].rank) &&
        problem->axes[PENALIZE_FIELDS] != PENALIZE_FIELD_COUNT)
        return REFUSE(error, "penalties and spans must have 3 columns");
    if (problem->axes[PENALIZE_LENGTH] > 1 << 30)
        return REFUSE(error, "history can have at most 2^30 ids");
    return ASSAY_OK;
}

penalties penalties_of(const problem *problem, const float *own, bool *is_clamped) {
    if (!own)
        return (penalties){.repetition = (float)problem->parameters[PENALIZE_REPETITION],
                           .presence = (float)problem->parameters[PENALIZE_PRESENCE],
                           .frequency = (float)problem->parameters[PENALIZE_FREQUENCY]};
    float repetition = own[PENALIZE_REPETITION] == 0 ? 1 : own[PENALIZE_REPETITION];
    return (penalties){
        .repetition = clamp_setting(repetition, LEAST_REPETITION, MOST_PENALTY, is_clamped),
        .presence = clamp_setting(own[PENALIZE_PRESENCE], -MOST_PENALTY, MOST_PENALTY, is_clamped),
        .frequency =
            clamp_setting(own[PENALIZE_FREQUENCY], -MOST_PENALTY, MOST_PENALTY, is_clamped),
    };
}

static double flops(const problem *problem) {
    return 3 * rows_values(problem);
}

static void note(expected *results, int64_t vocab, float id, bool is_counted) {
    if (id < 0 || id >= (float)vocab)
        return;
    results[(int64_t)id].value += is_counted;
    results[(int64_t)id].magnitude = 1;
}

// Leaves each token's count as its value, and as its magnitude whether it occurs at all.
static void count_tokens(const problem *problem, op_inputs inputs, int64_t row, expected *results) {
    int64_t vocab = problem->axes[ROWS_DIM], batch = row / problem->axes[ROWS_ROWS];
    for (int64_t id = 0; id < vocab; id++) {
        double earlier = inputs[PENALIZE_COUNTS] ? inputs[PENALIZE_COUNTS][batch * vocab + id] : 0;
        results[id] = (expected){.value = fmax(earlier, 0), .magnitude = earlier != 0};
    }
    for (int64_t i = 0; i < penalize_seen_by(problem, row % problem->axes[ROWS_ROWS]); i++)
        note(results, vocab,
             inputs[PENALIZE_RECENT][batch * problem->axes[PENALIZE_RECENT_COUNT] + i], true);
    if (!inputs[PENALIZE_SPANS])
        return;
    const float *span = inputs[PENALIZE_SPANS] + batch * PENALIZE_FIELD_COUNT;
    int64_t end = min_i64((int64_t)span[SPAN_END], problem->axes[PENALIZE_LENGTH]);
    for (int64_t i = max_i64((int64_t)span[SPAN_BEGIN], 0); i < end; i++)
        note(results, vocab, inputs[PENALIZE_HISTORY][i], i >= (int64_t)span[SPAN_PROMPT_END]);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    const float *logits = problem_input_row(problem, inputs, PENALIZE_LOGITS, output, row);
    const float *own = inputs[PENALIZE_PENALTIES];
    int64_t batch = row / problem->axes[ROWS_ROWS];
    penalties costs =
        penalties_of(problem, own ? own + batch * PENALIZE_FIELD_COUNT : NULL, &(bool){0});
    count_tokens(problem, inputs, row, results);
    for (int64_t id = 0; id < problem->axes[ROWS_DIM]; id++) {
        double logit = logits[id], count = results[id].value;
        if (results[id].magnitude != 0)
            logit = logit > 0 ? logit / costs.repetition : logit * costs.repetition;
        double presence = count > 0 ? costs.presence : 0;
        double frequency = count * costs.frequency;
        results[id] = (expected){.value = logit - presence - frequency,
                                 .magnitude = fabs(logit) + fabs(presence) + fabs(frequency)};
    }
}

// WGSL's division may be off by 5 roundoffs, and then there are two subtractions.
static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem;
    return (error_bound){.worst = {.magnitude = 8 * F32_ROUNDOFF + rounding_error(declared)}};
}

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    (void)parameters, (void)present, (void)error;
    if (axes[PENALIZE_LENGTH] == 0)
        axes[PENALIZE_LENGTH] = 1000 * axes[ROWS_BATCH];
    if (axes[PENALIZE_FIELDS] == 0)
        axes[PENALIZE_FIELDS] = PENALIZE_FIELD_COUNT;
    return ASSAY_OK;
}

// At either end of the vocabulary or just beyond it, so that they repeat.
static float token_at_an_end(int64_t vocab, uint64_t bits) {
    int64_t place = (int64_t)(bits % 8);
    return (float)(place < 4 ? place - 1 : vocab + place - 7);
}

// The texts share the history. With inputs other than the timed ones, their penalties differ: some
// have none, and some no tokens.
static void shape_text(const problem *problem, pattern pattern, uint64_t seed, int64_t batch,
                       float *const values[OP_MAX_OPERANDS]) {
    bool varies = pattern != PATTERN_NORMAL;
    for (int i = 0; i < PENALIZE_FIELD_COUNT && values[PENALIZE_PENALTIES]; i++) {
        float factor = !varies          ? 1
                       : batch % 4 == 1 ? 0
                                        : (float)(random_at(seed, (uint64_t)i) % 4) / 3;
        values[PENALIZE_PENALTIES][batch * PENALIZE_FIELD_COUNT + i] =
            factor * (float)problem->parameters[i];
    }
    if (!values[PENALIZE_SPANS])
        return;
    int64_t room = min_i64(problem->axes[PENALIZE_LENGTH], 1 << 24) / problem->axes[ROWS_BATCH];
    int64_t length = varies && batch % 4 == 3 ? 0 : room;
    float *span = values[PENALIZE_SPANS] + batch * PENALIZE_FIELD_COUNT;
    span[SPAN_BEGIN] = (float)((problem->axes[ROWS_BATCH] - 1 - batch) * room);
    span[SPAN_PROMPT_END] = span[SPAN_BEGIN] + (float)(random_at(seed, 3) % (uint64_t)(length + 1));
    span[SPAN_END] = span[SPAN_BEGIN] + (float)length;
}

// Counts are from -1 to 2.
static void shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    const view *views = problem->views;
    int64_t vocab = min_i64(problem->axes[ROWS_DIM], 1 << 24);
    for (int64_t i = 0; values[PENALIZE_COUNTS] && i < view_count(&views[PENALIZE_COUNTS]); i++)
        values[PENALIZE_COUNTS][i] = (float)(random_at(seed, (uint64_t)i) % 4) - 1;
    for (int64_t i = 0; values[PENALIZE_RECENT] && i < view_count(&views[PENALIZE_RECENT]); i++)
        values[PENALIZE_RECENT][i] = token_at_an_end(vocab, random_at(~seed, (uint64_t)i));
    for (int64_t i = 0; values[PENALIZE_HISTORY] && i < problem->axes[PENALIZE_LENGTH]; i++) {
        uint64_t bits = random_at(seed + 1, (uint64_t)i);
        values[PENALIZE_HISTORY][i] =
            bits >> 61 ? (float)(bits % (uint64_t)vocab) : token_at_an_end(vocab, bits);
    }
    for (int64_t batch = 0; batch < problem->axes[ROWS_BATCH]; batch++)
        shape_text(problem, pattern, random_at(seed + 2, (uint64_t)batch), batch, values);
}

const op op_penalize = {
    .name = "penalize",
    .formula = "out = logits, less the penalties for tokens that the text already has",
    .struct_bytes = sizeof(assay_penalize),
    .axes = {{"batch", 1}, {"rows", 1}, {"dim", 151936}, {"tokens", 7}, {"length"}, {"fields"}},
    .operands =
        {
            {ROWS_OPERAND(assay_penalize, logits), .types = any_float, .flags = OPERAND_IN_PLACE},
            {OPERAND(assay_penalize, counts, ROWS_BATCH, ROWS_DIM), .types = only_i32,
             .flags = OPERAND_OPTIONAL},
            {OPERAND(assay_penalize, recent, ROWS_BATCH, PENALIZE_RECENT_COUNT), .types = only_i32,
             .flags = OPERAND_OPTIONAL},
            {ROWS_OPERAND(assay_penalize, out), .types = any_float, .flags = OPERAND_OUTPUT},
            {OPERAND(assay_penalize, penalties, ROWS_BATCH, PENALIZE_FIELDS), .types = only_f32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_penalize, history, PENALIZE_LENGTH), .types = only_i32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_penalize, spans, ROWS_BATCH, PENALIZE_FIELDS), .types = only_i32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL, .setting = "history"},
        },
    .parameters =
        {
            {PARAMETER(assay_penalize, repetition), .zero_means = 1, .low = LEAST_REPETITION,
             .high = MOST_PENALTY, .example = 1.25},
            {PARAMETER(assay_penalize, presence), .low = -MOST_PENALTY, .high = MOST_PENALTY,
             .example = 0.5},
            {PARAMETER(assay_penalize, frequency), .low = -MOST_PENALTY, .high = MOST_PENALTY,
             .example = 0.25},
        },
    .may_clamp = true,
    .validate = validate,
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .complete_case = complete_case,
    .shape_inputs = shape_inputs,
    .quick_cases = (const char *const[]){"batch=2 rows=3 dim=33,1032",
                                         "batch=4 dim=2100 length=1200 counts=none recent=none "
                                         "penalties=f32 history=i32 in_place=logits",
                                         NULL},
    .check_cases =
        (const char *const[]){
            "rows=8 dim=1,5,4099 tokens=1,7,20",
            "rows=2 dim=264 in_place=logits repetition=0.7 presence=-1.5 frequency=-0.1",
            "batch=3 rows=2 dim=265 logits=bf16 out=f16,f32",
            "batch=3 dim=264 recent.layout=transposed,padded counts.layout=transposed,unaligned",
            "batch=5 rows=2 dim=4099 penalties=f32 history=i32 penalties.layout=transposed",
            "batch=40 dim=70001 counts=none tokens=1 penalties=f32 history=i32 in_place=logits",
            "dim=262144",
            NULL,
        },
    .bench_cases = (const char *const[]){"dim=262144", NULL},
};
