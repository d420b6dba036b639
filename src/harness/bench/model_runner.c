#include "harness/bench/model_runner.h"

#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/bench/model_routes.h"

enum { PREFILL_CHECKS = 4 };

typedef struct workload {
    assay_sequence *sequence;
    bool decodes;
    int64_t length; // of the text that it leaves
    int32_t *prompt;
    assay_generation generation;
    int32_t drawn;    // last
    uint64_t outcome; // a hash of all that was drawn
    float *logits;
    double routed_bytes; // of the experts that a prompt reads, beyond one token's
} workload;

static bool note_token(int32_t token, const char *text, size_t bytes, void *user) {
    (void)text, (void)bytes;
    workload *self = user;
    self->drawn = token;
    self->outcome = hash_bytes(self->outcome, &token, sizeof token);
    return true;
}

static assay_status run_once(void *user, double *time_us, uint64_t *outcome, assay_error *error) {
    workload *self = user;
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
    *outcome = hash_bytes(self->outcome, self->logits, bytes);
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
    assay_sequence *sequence = self->sequence;
    uint64_t checked;
    // A run in which the cache grew or widened has had other passes than a later one will.
    const state_pool *state = &sequence->state;
    TRY(sequence_reserve(sequence, self->length, error));
    state_pool before = *state;
    TRY(routes_watch(sequence, error));
    TRY(run_once(self, &(double){0}, &checked, error));
    if (state->options.type != before.options.type || state->capacity != before.capacity)
        TRY(run_once(self, &(double){0}, &checked, error));
    TRY(routes_count_bytes(sequence->model, &sequence->passes.routers, sequence->length,
                           self->decodes ? 1 : self->length, &self->routed_bytes, error));
    TRY(check(self, runner->seed, &result->subject.verdict, error));
    if (result->subject.verdict.fault)
        return ASSAY_OK;
    if (sequence->passes.routers.buffer) { // the passes that keep no log must be recorded too
        routes_unwatch(sequence);
        TRY(run_once(self, &(double){0}, &(uint64_t){0}, error));
    }
    return model_time(runner, run_once, self, checked, result, error);
}

assay_status model_bench_run(model_bench *self, runner *runner, assay_sequence *sequence, int index,
                             result *result, assay_error *error) {
    model_phase *phase = &self->phases[index];
    *result = (struct result){0};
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
    const model_work done = {.model = sequence->model,
                             .phase = index,
                             .earlier = 1,
                             .context = sequence->options.context,
                             .chunk = sequence->options.chunk,
                             .cache = sequence->state.options.type, // which may have widened
                             .exact_math = sequence->options.exact_math,
                             .invariant = sequence->options.invariant,
                             .routed_bytes = work.routed_bytes};
    model_name_result(self, &done, result);
    if (status != ASSAY_OK || !result->timing)
        return status;
    TRY(model_rate(self, &done, runner, result, error));
    pass_shape latest = {.rows = sequence->passes.latest_rows};
    return model_profile(passes_record(&sequence->passes, &sequence->state, latest, true), phase,
                         error);
}
