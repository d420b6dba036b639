#include "harness/bench/layer_runner.h"

#include <math.h>
#include <stdlib.h>

#include "base/hash.h"
#include "ops/matmul.h"

// A total is reported as a variant of the layer.
static const variant total_names[TOTAL_COUNT] = {
    [PART_PRODUCTS] = {.name = "products", .summary = "products"},
    [PART_NORMS] = {.name = "norms", .summary = "norms"},
    [PART_ROPE] = {.name = "rope", .summary = "RoPE"},
    [PART_ATTENTION] = {.name = "attention", .summary = "attention"},
    [PART_GATE] = {.name = "gate", .summary = "gate"},
    [PART_COPIES_AND_ADDS] = {.name = "copies_and_adds", .summary = "copies and adds"},
    [TOTAL_SUM_OF_PARTS] = {.name = "sum_of_parts", .summary = "ops, timed apart"},
    [TOTAL_ONE_BATCH] = {.name = "one_batch", .summary = "ops, as one batch"},
};

// ---- The sums ----

// NULL unless the library's choice passed this case.
static const result *find_passing(const result *results, int count, const test_case *test_case) {
    for (const result *next = results; next < results + count; next++)
        if (next->is_choice && subject_is_passing(&next->subject) &&
            cases_are_equal(&next->test_case, test_case))
            return next;
    return NULL;
}

static assay_status add_to(result *sum, const result *term, assay_error *error) {
    sum->summed++;
    sum->flops += term->flops;
    sum->bytes += term->bytes;
    if (!term->timing)
        return ASSAY_OK;
    if (!sum->timing && !(sum->timing = calloc(1, sizeof(timing))))
        return FAIL_NO_MEMORY(error);
    sum->limit = limit_sum(sum->limit, term->limit);
    sum->timing->time_us.median += term->timing->time_us.median;
    sum->timing->time_us.low += term->timing->time_us.low;
    sum->timing->time_us.high += term->timing->time_us.high;
    sum->timing->host_clock |= term->timing->host_clock;
    verdict *worst = &sum->subject.verdict;
    worst->worst_error = fmax(worst->worst_error, term->subject.verdict.worst_error);
    worst->mean_error = fmax(worst->mean_error, term->subject.verdict.mean_error);
    return ASSAY_OK;
}

// ---- The batch ----

static assay_status link_steps(const runner *self, const test_case *cases, checker *checkers,
                               chain *chain, assay_error *error) {
    for (int i = 0; i < LAYER_STEP_COUNT; i++) {
        chain->links[chain->count++] =
            (chain_link){&checkers[i], layer_steps[i].label, layer_steps[i].wiring};
        // A seed for each, or the gate and the up product would have the same weights.
        TRY(checker_new(&checkers[i], self->device, self->team, &cases[i],
                        random_at(self->seed, (uint64_t)i), error));
        if (cases[i].op == &op_matmul) // so that activations stay near 1, as in a model
            checkers[i].trial.weight_scale = 1 / sqrtf((float)cases[i].axes[MATMUL_K]);
    }
    return ASSAY_OK;
}

static assay_status examine(const runner *self, chain *chain, result *whole, assay_error *error) {
    subject *subject = &whole->subject;
    if (self->mode == RUN_ONCE)
        return launch_subjects_once(chain, LAUNCH_DIRECT, subject, 1, error);
    // The timed batch goes round its copies many times, which would hide a step that reads too
    // early: it would find the right values from the turn before. So one turn is judged first.
    assay_status status = launch_subjects_once(chain, LAUNCH_REPLAYED, subject, 1, error);
    subject->verdict.after_timing = false;
    TRY(status);
    timing found;
    TRY(time_subjects(chain, &self->limits, self->timer, subject, &found, 1, error));
    return result_keep_timing(whole, &found, error);
}

static assay_status run_as_one_batch(const runner *self, const test_case *cases, result *whole,
                                     assay_error *error) {
    checker *checkers = calloc(LAYER_STEP_COUNT, sizeof *checkers);
    if (!checkers)
        return FAIL_NO_MEMORY(error);
    chain chain = {self->device};
    assay_status status = link_steps(self, cases, checkers, &chain, error);
    if (status == ASSAY_OK)
        status = examine(self, &chain, whole, error);
    for (int i = 0; i < chain.count; i++)
        checker_free(&checkers[i]);
    free(checkers);
    return status;
}

assay_status runner_run_layer(const runner *self, const test_case *layer, const result *measured,
                              int measured_count, result totals[TOTAL_COUNT], assay_error *error) {
    for (int i = 0; i < TOTAL_COUNT; i++)
        totals[i] = (result){.test_case = *layer,
                             .subject = {.variant = &total_names[i], .math = layer->math}};
    result *sum = &totals[TOTAL_SUM_OF_PARTS], *whole = &totals[TOTAL_ONE_BATCH];
    test_case cases[LAYER_STEP_COUNT];
    const result *steps[LAYER_STEP_COUNT];
    for (int i = 0; i < LAYER_STEP_COUNT; i++) {
        TRY(layer_step_case(layer, i, &cases[i], error));
        steps[i] = find_passing(measured, measured_count, &cases[i]);
        if (!steps[i]) {
            whole->subject.refusal = "one of its steps did not pass";
            return ASSAY_OK;
        }
    }
    for (int i = 0; i < LAYER_STEP_COUNT; i++) {
        TRY(add_to(&totals[layer_steps[i].part], steps[i], error));
        TRY(add_to(sum, steps[i], error));
    }
    whole->flops = sum->flops;
    whole->bytes = sum->bytes;
    whole->limit = sum->limit;
    return run_as_one_batch(self, cases, whole, error);
}
