// Timing many texts at once, through an engine's own steps.
//
// Each run adds the same requests. Their answers are held back until all prompts have been read, so
// every timed step of decoding has a row of each. Where it can, a run finds the prompts of the run
// before it in the cache, and reads only their last pages.
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/hash.h"
#include "harness/bench/engine_check.h"
#include "harness/bench/model_routes.h"

enum { PREFILL_STEPS = 4, MOST_WITNESSES = 3, SPARE_PAGES = 2 };

typedef struct crowd {
    assay_engine *engine;
    model_work work;
    int64_t prompt_count, drawn_count; // of each text
    int32_t *tokens;                   // [texts, prompt_count + drawn_count]
    float *logits;                     // [vocab]

    int witness_count; // 0 in a run that is not checked
    int64_t witnessed[MOST_WITNESSES];
    engine_witness witnesses[MOST_WITNESSES];
    bool ends_early; // the last text has a row less
    step_shape last_shape;
    int64_t last_rows, last_sequences;
} crowd;

static int64_t text_length(const crowd *self) {
    return self->prompt_count + self->drawn_count;
}

static int32_t *text_of(const crowd *self, int64_t index) {
    return self->tokens + index * text_length(self);
}

// ---- Running ----

static assay_status watch(void *user, assay_error *error) {
    crowd *self = user;
    const engine_step *step = &self->engine->flying;
    self->last_shape = step->shape;
    self->last_rows = step->rows;
    self->last_sequences = step->part_count;
    for (int i = 0; i < self->witness_count; i++) {
        for (const step_part *part = step->parts; part < step->parts + step->part_count; part++) {
            const engine_request *request = part->request;
            if (!request || request->given.user != text_of(self, self->witnessed[i]) ||
                request_rows_due(request) > 0)
                continue;
            TRY((self->ends_early ? witness_copy_state : witness_copy)(&self->witnesses[i],
                                                                       self->engine, part, error));
        }
    }
    return ASSAY_OK;
}

static assay_status add_requests(const crowd *self, assay_error *error) {
    for (int64_t index = 0; index < self->work.texts; index++) {
        int32_t *text = text_of(self, index);
        assay_request *request =
            ASSAY_REQUEST(.prompt = text, .prompt_count = (size_t)self->prompt_count,
                          .most_tokens = self->drawn_count, .user = text);
        bool is_short = self->ends_early && index == self->work.texts - 1;
        if (is_short && self->work.phase == PHASE_DECODE)
            request->most_tokens--;
        else if (is_short)
            request->prompt_count--;
        TRY(assay_engine_add(self->engine, request, NULL, error));
    }
    return ASSAY_OK;
}

// Until the engine has drawn so many more tokens, or all.
static assay_status take_steps(const crowd *self, int64_t tokens, assay_error *error) {
    assay_engine *engine = self->engine;
    while (tokens > 0 && assay_engine_is_busy(engine)) {
        int64_t steps = engine->counts.steps - (engine->flying.part_count > 0);
        const assay_step *step = assay_engine_step(engine, error);
        if (!step)
            return error->status;
        if (engine->counts.steps == steps)
            return FAIL(error, ASSAY_ERROR_MEMORY,
                        "the cache cannot hold all %" PRId64 " sequences", self->work.texts);
        for (const assay_event *event = step->events; event < step->events + step->event_count;
             event++, tokens--) {
            if (event->failure)
                return FAIL(error, ASSAY_ERROR_FILE, "%s", event->failure);
            if (!self->ends_early)
                ((int32_t *)event->user)[self->prompt_count + event->usage.generated_tokens - 1] =
                    event->token;
        }
    }
    return ASSAY_OK;
}

static assay_status run_once(void *user, double *time_us, uint64_t *outcome, assay_error *error) {
    crowd *self = user;
    assay_engine *engine = self->engine;
    double start_us = clock_us();
    TRY(add_requests(self, error));
    engine->probe.holds_answers = true;
    TRY(take_steps(self, self->work.texts, error));
    engine->probe.holds_answers = false;
    double read_us = clock_us();
    TRY(take_steps(self, INT64_MAX, error));
    *time_us = self->work.phase == PHASE_DECODE
                   ? (clock_us() - read_us) / (double)(self->drawn_count - 1)
                   : read_us - start_us;

    size_t bytes = (size_t)engine->model->config.vocab * sizeof *self->logits;
    TRY(assay_buffer_read(engine->activations[LOGITS].buffer,
                          (size_t)(self->last_sequences - 1) * bytes, self->logits, bytes, error));
    *outcome = hash_bytes(HASH_START, self->logits, bytes);
    *outcome = hash_bytes(*outcome, self->tokens,
                          (size_t)(self->work.texts * text_length(self)) * sizeof *self->tokens);
    return ASSAY_OK;
}

static assay_status run_untimed(crowd *self, assay_error *error) {
    return run_once(self, &(double){0}, &(uint64_t){0}, error);
}

// ---- Checking ----

// The last text, the first, and one between. A recurrent state before the last row comes from a run
// that stops there, and only the last text can do that without moving the rows of others.
static assay_status call_witnesses(crowd *self, uint64_t seed, assay_error *error) {
    int64_t texts = self->work.texts;
    bool is_recurrent = self->engine->cache.slots.count > 0;
    self->witness_count = is_recurrent ? 1 : (int)min_i64(texts, MOST_WITNESSES);
    self->witnessed[0] = texts - 1;
    self->witnessed[2] = 1 + (int64_t)(random_at(seed, 0) % (uint64_t)max_i64(texts - 2, 1));
    for (int i = 0; i < self->witness_count; i++)
        TRY(witness_open(&self->witnesses[i], self->engine, text_length(self) - 1, error));
    self->ends_early = is_recurrent && text_length(self) > 2;
    if (self->ends_early)
        TRY(run_untimed(self, error));
    self->ends_early = false;
    return ASSAY_OK;
}

static void dismiss_witnesses(crowd *self) {
    for (; self->witness_count > 0; self->witness_count--)
        witness_close(&self->witnesses[self->witness_count - 1]);
    router_log *log = &self->engine->probe.routers;
    if (log->buffer)
        engine_drop_recordings(self->engine);
    assay_buffer_free(log->buffer);
    *log = (router_log){0};
}

static assay_status examine(crowd *self, const runner *runner, result *result, assay_error *error) {
    assay_engine *engine = self->engine;
    verdict *verdict = &result->subject.verdict;
    router_log *log = &engine->probe.routers;
    TRY(routes_open_log(engine->model, engine->info.chunk, log, error));
    if (engine->cache.reuses_prefixes) // the first run has other steps than those after it
        TRY(run_untimed(self, error));
    TRY(call_witnesses(self, runner->seed, error));
    uint64_t checked;
    TRY(run_once(self, &(double){0}, &checked, error));
    TRY(routes_count_bytes(engine->model, log, self->last_rows, self->last_rows,
                           &self->work.routed_bytes, error));
    for (int i = 0; i < self->witness_count && !verdict->fault; i++)
        TRY(witness_judge(&self->witnesses[i], engine, text_of(self, self->witnessed[i]),
                          self->drawn_count, random_at(runner->seed, (uint64_t)i), verdict, error));
    bool had_log = log->buffer;
    dismiss_witnesses(self);
    if (verdict->fault)
        return ASSAY_OK;
    if (had_log) // the passes that keep none must be recorded too
        TRY(run_untimed(self, error));
    return model_time(runner, run_once, self, checked, result, error);
}

// ---- Phases ----

assay_engine *engine_bench_open(const model_bench *self, const assay_model *model,
                                assay_engine_options options, assay_error *error) {
    int64_t length = self->phases[PHASE_PREFILL].tokens + self->phases[PHASE_DECODE].tokens + 1;
    options.cache_tokens = max_i64(
        options.sequences * (round_up(length, PAGE_TOKENS) + (int64_t)SPARE_PAGES * PAGE_TOKENS),
        options.context);
    assay_engine *engine = assay_engine_new(model, &options, error);
    if (!engine || engine->info.sequences == options.sequences)
        return engine;
    error_set(error, ASSAY_ERROR_MEMORY,
              "there is memory for the recurrent states of %" PRId64
              " sequences, and not of %" PRId64,
              engine->info.sequences, options.sequences);
    assay_engine_free(engine);
    return NULL;
}

static crowd plan_crowd(const model_bench *bench, assay_engine *engine, int index) {
    const assay_engine_info *info = &engine->info;
    int64_t prompt = bench->phases[PHASE_PREFILL].tokens, texts = info->sequences;
    if (index == PHASE_PREFILL)
        texts = clamp_i64(PREFILL_STEPS * info->chunk / prompt, 1, texts);
    return (crowd){
        .engine = engine,
        .work = {.model = engine->model,
                 .phase = index,
                 .texts = texts,
                 .earlier = prompt,
                 .context = info->context,
                 .chunk = info->chunk,
                 .cache = info->cache_type,
                 .exact_math = engine->settings.math == ASSAY_MATH_EXACT,
                 .invariant = engine->settings.invariant},
        .prompt_count = prompt,
        .drawn_count = 1 + (index == PHASE_DECODE ? bench->phases[index].tokens : 0),
    };
}

assay_status engine_bench_run(model_bench *self, runner *runner, assay_engine *engine, int index,
                              result *result, assay_error *error) {
    crowd crowd = plan_crowd(self, engine, index);
    *result = (struct result){0};
    model_name_result(self, &crowd.work, result);
    engine_drop_recordings(engine); // the other phase's, which would loosen the bound
    // Which windows and snapshots are still there would differ from run to run.
    engine->cache.reuses_prefixes =
        index == PHASE_DECODE && !engine->cache.window && !engine->cache.slots.count;
    engine->probe = (engine_probe){.watch = watch, .user = &crowd};

    size_t count = (size_t)(crowd.work.texts * text_length(&crowd));
    crowd.tokens = malloc(count * sizeof *crowd.tokens);
    crowd.logits = malloc((size_t)self->info.vocab * sizeof *crowd.logits);
    for (size_t i = 0; crowd.tokens && i < count; i++)
        crowd.tokens[i] = (int32_t)(random_at(runner->seed, i) % (uint64_t)self->info.vocab);
    assay_status status = crowd.tokens && crowd.logits ? examine(&crowd, runner, result, error)
                                                       : FAIL_NO_MEMORY(error);
    dismiss_witnesses(&crowd);
    engine->probe = (engine_probe){0};
    free(crowd.tokens);
    free(crowd.logits);
    if (status != ASSAY_OK || !result->timing)
        return status;
    TRY(model_rate(self, &crowd.work, runner, result, error));
    return model_profile(engine_record(engine, crowd.last_shape, true), &self->phases[index],
                         error);
}
