#include "harness/bench/model_runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "harness/bench/model_routes.h"

enum { PREFILL_CHECKS = 4, LIMIT_ATTEMPTS = 2 };

// A phase is reported as a variant of the model.
static const op op_model = {.name = "model"};
static const variant phase_names[PHASE_COUNT] = {{"prefill"}, {"decode"}};

typedef struct workload {
    assay_sequence *sequence;
    bool decodes;
    int64_t length; // of the text that it leaves
    int32_t *prompt;
    assay_generation generation;
    int32_t drawn;    // last
    uint64_t outcome; // a hash of all that was drawn, and of the last logits
    float *logits;
    double routed_bytes; // of the experts that a prompt reads, beyond one token's
} workload;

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

static test_case describe(const model_bench *self, model_phase *phase,
                          const assay_sequence *sequence) {
    const assay_sequence_options *options = &sequence->options;
    assay_type cache = sequence->state.options.type;
    const setting labels[MODEL_LABELS] = {
        label("model", self->name, 0, false),
        label("w", self->info.types, 0, false),
        label("tokens", NULL, phase->tokens, false),
        label("context", NULL, options->context, options->context == USUAL_BENCH_CONTEXT),
        label("chunk", NULL, options->chunk, options->chunk == 512),
        label("kv", assay_type_name(cache), 0, cache == ASSAY_F16),
        label("invariant", NULL, options->invariant, !options->invariant),
    };
    memcpy(phase->labels, labels, sizeof labels);
    return (test_case){&op_model, .math = options->exact_math ? ASSAY_MATH_EXACT : ASSAY_MATH_FAST,
                       .in_place = NO_OPERAND, .labels = phase->labels,
                       .label_count = MODEL_LABELS};
}

// The least work: every weight that is used is read once, and the cache as far as each token sees
// it. Returns the flops that may be int8.
static double count_work(const workload *self, int64_t tokens, result *result) {
    const assay_sequence *sequence = self->sequence;
    const assay_model *model = sequence->model;
    double rows = self->decodes ? 1 : (double)tokens;
    double products =
        2 * (rows * (double)model->every_row_parameters + (double)model->last_row_parameters);
    result->flops = products;
    result->bytes = (double)model->token_bytes + self->routed_bytes;
    for (int layer = 0; layer < model->layout.layer_count; layer++) {
        int owner = model->layout.layers[layer].state_owner;
        const layer_needs *needs = &model->layout.layers[owner].needs;
        bool has_last_row_only = !self->decodes && layer > model->layout.last_with_state;
        double seen = 0; // positions, by all rows of one pass
        for (int64_t length = has_last_row_only ? tokens : 1 + self->decodes;
             length <= tokens + self->decodes; length++)
            seen += (double)(needs->window ? min_i64(length, needs->window) : length);
        seen *= rows / (double)tokens;
        for (int i = 0; i < MOST_STATES; i++) {
            state_shape shape = needs->states[i];
            size_t slot_bytes = assay_type_bytes(sequence->state.options.type,
                                                 (size_t)(shape.heads * shape.head_dim));
            result->flops += 2 * seen * (double)(model->config.heads * shape.head_dim);
            if (owner == layer)
                result->bytes += (double)slot_bytes * (self->decodes ? seen : rows);
        }
    }
    // A row decays, reads twice and updates each value of a recurrent state. A prompt starts at 0.
    double state_bytes = (double)state_snapshot_bytes(&sequence->state);
    result->flops += 7 * rows * state_bytes / sizeof(float);
    result->bytes += (1 + self->decodes) * state_bytes;
    return model->is_quantized && !sequence->options.exact_math ? products : 0;
}

// As runner_review_limits does for an op: the limits may have been measured on a busy device.
static assay_status apply_limits(runner *runner, double int8_flops, result *result,
                                 assay_error *error) {
    for (int attempt = 0;; attempt++) {
        result->limit =
            limits_apply_counts(&runner->limits, result->bytes, result->flops, int8_flops);
        if (attempt == LIMIT_ATTEMPTS || !result_is_suspect(result, runner))
            return ASSAY_OK;
        TRY(limits_improve(runner->device, &runner->limits, error));
    }
}

// ---- Running ----

static bool note_token(int32_t token, const char *text, size_t bytes, void *user) {
    (void)text, (void)bytes;
    workload *self = user;
    self->drawn = token;
    self->outcome = hash_bytes(self->outcome, &token, sizeof token);
    return true;
}

static assay_status run_once(workload *self, double *time_us, assay_error *error) {
    assay_sequence_rewind(self->sequence, 0);
    self->outcome = HASH_START;
    const assay_generation_report *report =
        assay_generate(self->sequence, &self->generation, error);
    if (!report)
        return error->status;
    *time_us = self->decodes ? report->decode_us / (double)report->decoded : report->prefill_us;
    size_t bytes = (size_t)self->sequence->model->config.vocab * sizeof *self->logits;
    TRY(assay_buffer_read(self->sequence->passes.activations[LOGITS].buffer, 0, self->logits, bytes,
                          error));
    self->outcome = hash_bytes(self->outcome, self->logits, bytes);
    return ASSAY_OK;
}

// For decode, each step of a round. For prefill, the last row, and others from all over the last
// chunk: a ring keeps no more than that.
static assay_status check(const workload *self, uint64_t seed, verdict *verdict,
                          assay_error *error) {
    const assay_sequence *sequence = self->sequence;
    int64_t last = sequence->length - 1, positions[MOST_STEPS] = {last};
    int64_t reach = self->decodes ? MOST_STEPS : sequence->options.chunk;
    const state_pool *state = &sequence->state;
    if (state->has_rings)
        reach = min_i64(reach, state->options.most_rows - (state->written - sequence->length));
    int64_t earlier = min_i64(reach - 1, last - 1);
    int others = (int)clamp_i64(earlier, 0, (self->decodes ? MOST_STEPS : PREFILL_CHECKS) - 1);
    for (int i = 0; i < others; i++) {
        int64_t span = earlier / others;
        positions[i + 1] =
            last - 1 - i * span - (int64_t)(random_at(seed, (uint64_t)i) % (uint64_t)span);
    }
    return model_check(self->sequence, positions, others + 1, self->drawn, verdict, error);
}

static assay_status examine(workload *self, const runner *runner, result *result,
                            assay_error *error) {
    verdict *verdict = &result->subject.verdict;
    timing found = {.launches = 1, .copies = 1, .host_clock = true};
    // A run in which the cache grew or widened has had other passes than a later one will.
    const state_pool *state = &self->sequence->state;
    TRY(sequence_reserve(self->sequence, self->length, error));
    state_pool before = *state;
    TRY(routes_watch(self->sequence, error));
    TRY(run_once(self, &(double){0}, error));
    if (state->options.type != before.options.type || state->capacity != before.capacity)
        TRY(run_once(self, &(double){0}, error));
    uint64_t checked = self->outcome;
    TRY(routes_count_bytes(self->sequence, self->decodes ? 1 : self->length, &self->routed_bytes,
                           error));
    TRY(check(self, runner->seed, verdict, error));
    if (verdict->fault)
        return ASSAY_OK;
    if (self->sequence->passes.routers.buffer) { // the passes that keep no log must be recorded too
        routes_unwatch(self->sequence);
        TRY(run_once(self, &(double){0}, error));
    }

    TRY(limits_wake(&runner->limits, runner->device, error));
    double end_us = clock_us() + runner->timer.seconds * 1e6;
    while (found.sample_count < FEWEST_SAMPLES ||
           (found.sample_count < MOST_SAMPLES && clock_us() < end_us)) {
        TRY(run_once(self, &found.samples_us[found.sample_count++], error));
        if (self->outcome != checked) {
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

assay_status model_bench_run(model_bench *self, runner *runner, assay_sequence *sequence, int index,
                             result *result, assay_error *error) {
    model_phase *phase = &self->phases[index];
    *result =
        (struct result){describe(self, phase, sequence), {&phase_names[index]}, .is_choice = true};
    passes_drop(&sequence->passes); // the other phase's, which would loosen the bound
    // Every timed run must use the very passes that were checked.
    sequence->round_steps = sequence->is_on_host ? 1 : MOST_STEPS;

    workload work = {.sequence = sequence, .decodes = index == PHASE_DECODE};
    work.length = phase->tokens + work.decodes;
    size_t count = work.decodes ? 1 : (size_t)phase->tokens;
    work.prompt = malloc(count * sizeof *work.prompt);
    work.logits = malloc((size_t)self->info.vocab * sizeof *work.logits);
    for (size_t i = 0; work.prompt && i < count; i++)
        work.prompt[i] = (int32_t)(random_at(runner->seed, i) % (uint64_t)self->info.vocab);
    work.generation =
        *ASSAY_GENERATION(.prompt = work.prompt, .prompt_count = count, .visit = note_token,
                          .user = &work, .most_tokens = work.decodes ? phase->tokens + 1 : 1);
    assay_status status =
        work.prompt && work.logits ? examine(&work, runner, result, error) : FAIL_NO_MEMORY(error);
    routes_unwatch(sequence);
    free(work.prompt);
    free(work.logits);
    result->test_case = describe(self, phase, sequence); // its cache may have widened
    if (status != ASSAY_OK || !result->timing)
        return status;

    double int8_flops = count_work(&work, phase->tokens, result);
    TRY(apply_limits(runner, int8_flops, result, error));
    phase->tokens_per_s = 1e6 * (double)count / result->timing->time_us.median;
    return model_profile(sequence, phase, error);
}
