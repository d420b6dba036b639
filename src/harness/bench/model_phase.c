#include "harness/bench/model_phase.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "engine/state.h"

enum { LIMIT_ATTEMPTS = 2 };

// A phase is reported as a variant of the model.
static const op op_model = {.name = "model"};
static const variant phase_names[PHASE_COUNT] = {{"prefill"}, {"decode"}};

void model_bench_start(model_bench *self, const char *path, const assay_model *model,
                       int64_t prefill_tokens, int64_t decode_tokens) {
    const char *end = path + strlen(path), *start;
    while (end > path + 1 && end[-1] == '/')
        end--;
    for (start = end; start > path && start[-1] != '/';)
        start--;
    snprintf(self->name, sizeof self->name, "%.*s", (int)(end - start), start);
    for (char *c = self->name; *c; c++) // it must be one word of a case
        if (*c <= ' ' || *c > '~')
            *c = '_';
    self->info = model->info;
    self->phases[PHASE_PREFILL].tokens = prefill_tokens;
    self->phases[PHASE_DECODE].tokens = decode_tokens;
}

// ---- Describing ----

static setting label(const char *name, const char *word, int64_t number, bool is_default) {
    setting self = {.is_number = !word, .is_default = is_default};
    snprintf(self.name, sizeof self.name, "%s", name);
    if (word)
        snprintf(self.value, sizeof self.value, "%.39s", word);
    else
        snprintf(self.value, sizeof self.value, "%" PRId64, number);
    return self;
}

void model_name_result(model_bench *self, const model_work *work, result *result) {
    model_phase *phase = &self->phases[work->phase];
    setting *next = phase->labels;
    *next++ = label("model", self->name, 0, false);
    *next++ = label("w", self->info.types, 0, false);
    if (work->texts)
        *next++ = label("sequences", NULL, work->texts, false);
    if (work->texts && work->phase == PHASE_DECODE)
        *next++ = label("after", NULL, work->earlier, false);
    *next++ = label("tokens", NULL, phase->tokens, false);
    *next++ = label("context", NULL, work->context, work->context == USUAL_BENCH_CONTEXT);
    *next++ = label("chunk", NULL, work->chunk, work->chunk == 512);
    *next++ = label("kv", assay_type_name(work->cache), 0,
                    work->cache == (work->texts ? ASSAY_BF16 : ASSAY_F16));
    *next++ = label("invariant", NULL, work->invariant, !work->invariant);
    result->test_case =
        (test_case){&op_model, .math = work->exact_math ? ASSAY_MATH_EXACT : ASSAY_MATH_FAST,
                    .in_place = NO_OPERAND, .labels = phase->labels,
                    .label_count = (int)(next - phase->labels)};
    result->subject.variant = &phase_names[work->phase];
    result->is_choice = true;
}

// ---- Timing ----

assay_status model_time(const runner *runner, model_run_once *run, void *user, uint64_t checked,
                        result *result, assay_error *error) {
    verdict *verdict = &result->subject.verdict;
    timing found = {.launches = 1, .copies = 1, .host_clock = true};
    TRY(limits_wake(&runner->limits, runner->device, error));
    double end_us = clock_us() + runner->timer.seconds * 1e6;
    while (found.sample_count < FEWEST_SAMPLES ||
           (found.sample_count < MOST_SAMPLES && clock_us() < end_us)) {
        uint64_t outcome;
        TRY(run(user, &found.samples_us[found.sample_count++], &outcome, error));
        if (outcome != checked) {
            verdict->after_timing = true;
            verdict_fail(verdict, FAULT_UNSTABLE, "run %d gave other bits than the checked one",
                         found.sample_count);
            return ASSAY_OK;
        }
    }
    found.clocks = runner->device->backend->read_clocks(runner->device);
    found.time_us = estimate_median(found.samples_us, found.sample_count);
    return result_keep_timing(result, &found, error);
}

// ---- The limit ----

// Of all texts, in the time that is reported: the whole of the prompts, or one step of decoding.
static double count_rows(const model_work *work, int64_t tokens) {
    return (double)max_i64(work->texts, 1) * (work->phase == PHASE_DECODE ? 1 : (double)tokens);
}

// The least work: every weight that is used is read once, and the cache as far as each token sees
// it. Returns the flops that may be int8.
static double count_work(const model_work *work, int64_t tokens, result *result) {
    const assay_model *model = work->model;
    bool decodes = work->phase == PHASE_DECODE;
    int64_t earlier = decodes ? work->earlier : 0;
    double texts = (double)max_i64(work->texts, 1), rows = count_rows(work, tokens);
    double products = 2 * (rows * (double)model->every_row_parameters +
                           texts * (double)model->last_row_parameters);
    result->flops = products;
    result->bytes = (double)model->token_bytes + work->routed_bytes;
    for (int layer = 0; layer < model->layout.layer_count; layer++) {
        int owner = model->layout.layers[layer].state_owner;
        const layer_needs *needs = &model->layout.layers[owner].needs;
        bool has_last_row_only = !decodes && layer > model->layout.last_with_state;
        double seen = 0; // positions, by all rows of one pass
        for (int64_t length = has_last_row_only ? tokens : earlier + 1; length <= earlier + tokens;
             length++)
            seen += (double)(needs->window ? min_i64(length, needs->window) : length);
        seen *= rows / (double)tokens;
        for (int i = 0; i < MOST_STATES; i++) {
            state_shape shape = needs->states[i];
            size_t slot_bytes =
                assay_type_bytes(work->cache, (size_t)(shape.heads * shape.head_dim));
            result->flops += 2 * seen * (double)(model->config.heads * shape.head_dim);
            if (owner == layer)
                result->bytes += (double)slot_bytes * (decodes ? seen : rows);
        }
    }
    // A row decays, reads twice and updates each value of a recurrent state. A prompt starts at 0.
    double state_bytes = (double)recurrent_state_bytes(model);
    result->flops += 7 * rows * state_bytes / sizeof(float);
    result->bytes += texts * (1 + decodes) * state_bytes;
    return (model->is_quantized || model->scaled.quantizes_inputs) && !work->exact_math ? products
                                                                                        : 0;
}

// As runner_review_limits does for an op: the limits may have been measured on a busy device.
static assay_status apply_limits(runner *runner, double int8_flops, bool are_in_f8, result *result,
                                 assay_error *error) {
    for (int attempt = 0;; attempt++) {
        device_limits limits = runner->limits;
        limits.int8_top_per_s = are_in_f8 ? limits.f8_tflop_per_s : limits.int8_top_per_s;
        result->limit = limits_apply_counts(&limits, result->bytes, result->flops, int8_flops);
        if (attempt == LIMIT_ATTEMPTS || !result_is_suspect(result, runner))
            return ASSAY_OK;
        TRY(limits_improve(runner->device, &runner->limits, error));
    }
}

assay_status model_rate(model_bench *self, const model_work *work, runner *runner, result *result,
                        assay_error *error) {
    model_phase *phase = &self->phases[work->phase];
    phase->tokens_per_s = 1e6 * count_rows(work, phase->tokens) / result->timing->time_us.median;
    return apply_limits(runner, count_work(work, phase->tokens, result),
                        work->model->scaled.quantizes_inputs, result, error);
}
