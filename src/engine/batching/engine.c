// An engine's life, and the calls of <assay/engine.h>.
#include "engine/batching/engine.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "engine/arguments.h"
#include "model/text/tokenizer.h"

// ---- Options ----

enum { MOST_SEQUENCES = 4096 };

static assay_status check_options(const assay_engine_options *options, const assay_model *model,
                                  assay_error *error) {
    TRY(CHECK_STRUCT_SIZE(assay_engine_options, options->size, error));
    TRY(check_context_and_chunk(model, options->context, options->chunk, error));
    if (options->sequences < 0 || options->sequences > MOST_SEQUENCES)
        return REFUSE(error, "%" PRId64 " sequences are not from 1 to %d", options->sequences,
                      MOST_SEQUENCES);
    if (options->chunk && options->chunk < options->sequences)
        return REFUSE(error, "a chunk of %" PRId64 " has no row for each of %" PRId64 " sequences",
                      options->chunk, options->sequences);
    if (options->cache_tokens < 0 || options->cache_tokens > (int64_t)MOST_PAGES * PAGE_TOKENS)
        return REFUSE(error, "a cache of %" PRId64 " tokens is not from 1 to %d",
                      options->cache_tokens, MOST_PAGES * PAGE_TOKENS);
    return ASSAY_OK;
}

// A longer chunk reads prompts faster, and keeps the decoding rows beside it waiting longer.
static assay_engine_info usual_sizes(const assay_device_info *device) {
    if (device->is_cpu || device->is_emulated)
        return (assay_engine_info){.sequences = 32, .chunk = 256};
    if (device->memory_is_unknown || device->memory_bytes < (uint64_t)(32 * GIB))
        return (assay_engine_info){.sequences = 64, .chunk = 512};
    return (assay_engine_info){.sequences = 512, .chunk = 2048};
}

static assay_engine_info wanted_info(const assay_model *model,
                                     const assay_engine_options *options) {
    assay_engine_info info = usual_sizes(assay_device_describe(model->device));
    if (options->sequences)
        info.sequences = options->sequences;
    info.chunk = options->chunk ? options->chunk : max_i64(info.chunk, 2 * info.sequences);
    info.sequences = min_i64(info.sequences, info.chunk);
    info.context = options->context ? options->context : model->config.context;
    info.cache_type = ASSAY_BF16;
    return info;
}

// ---- Engines ----

static assay_status open_parts(assay_engine *self, const assay_engine_options *options,
                               assay_error *error) {
    const assay_model *model = self->model;
    assay_engine_info *info = &self->info;
    pass_limits limits = {
        .rows = info->chunk, .sequences = info->sequences, .logit_rows = info->sequences};
    TRY(activations_open(self->activations, model, limits, error));
    int64_t other_bytes = model->info.weight_bytes + activations_bytes(self->activations);
    TRY(paged_cache_open(&self->cache, model, options, other_bytes, info, error));
    TRY(staging_open(&self->staging, &self->cache, engine_largest_shape(self), error));
    self->flying.parts = calloc((size_t)info->sequences, sizeof(step_part));
    self->planned.parts = calloc((size_t)info->sequences, sizeof(step_part));
    self->report.events = self->events =
        calloc((size_t)max_i64(info->sequences, MOST_STEPS), sizeof *self->events);
    bool has_memory = self->flying.parts && self->planned.parts && self->events;
    return has_memory ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

static assay_status start(assay_engine *self, const assay_model *model,
                          const assay_engine_options *options, assay_error *error) {
    if (!model)
        return REFUSE(error, "the engine's model is NULL");
    TRY(check_options(options, model, error));
    self->model = model_retain(model);
    self->tokenizer = options->tokenizer ? tokenizer_retain(options->tokenizer) : NULL;
    self->info = wanted_info(model, options);
    TRY(read_cache_type(options->cache, &self->info.cache_type, error));
    self->settings = (op_settings){.math = options->exact_math ? ASSAY_MATH_EXACT : ASSAY_MATH_FAST,
                                   .invariant = options->invariant};
    self->mostly_short = options->context == 0;
    self->runs_ahead = !assay_device_describe(model->device)->is_cpu;
    return open_parts(self, options, error);
}

assay_engine *assay_engine_new(const assay_model *model, const assay_engine_options *options,
                               assay_error *error) {
    error = error ? error : &(assay_error){0};
    options = options ? options : ASSAY_ENGINE(.context = 0);
    assay_engine *self = calloc(1, sizeof *self);
    if ((self ? start(self, model, options, error) : FAIL_NO_MEMORY(error)) == ASSAY_OK)
        return self;
    assay_engine_free(self);
    return NULL;
}

void assay_engine_free(assay_engine *engine) {
    if (!engine)
        return;
    engine->flying.part_count = 0; // so that its passes are dropped too, once they have ended
    engine_drop_recordings(engine);
    for (int i = 0; i < engine->request_count; i++)
        request_free(engine->requests[i]);
    free((void *)engine->requests);
    free(engine->flying.parts);
    free(engine->planned.parts);
    free(engine->events);
    text_free(&engine->event_texts);
    staging_close(&engine->staging);
    paged_cache_close(&engine->cache);
    activations_close(engine->activations);
    assay_tokenizer_close(engine->tokenizer);
    assay_model_close(engine->model);
    free(engine);
}

const assay_engine_info *assay_engine_describe(const assay_engine *engine) {
    return engine ? &engine->info : NULL;
}

assay_engine_counts assay_engine_count(const assay_engine *engine) {
    if (!engine)
        return (assay_engine_counts){0};
    assay_engine_counts counts = engine->counts;
    counts.running = engine->running_count;
    counts.waiting = engine->request_count - engine->running_count;
    counts.pages_used = engine->cache.pools[PAGES_WHOLE].held;
    counts.pages_cached = engine->cache.pools[PAGES_WHOLE].cached;
    return counts;
}

// ---- Requests ----

assay_status assay_engine_check(const assay_engine *engine, const assay_request *request,
                                assay_error *error) {
    if (!engine)
        return REFUSE(error, "the engine is NULL");
    return request_check(request, engine->model, engine->tokenizer, engine->info.context, error);
}

assay_status assay_engine_add(assay_engine *engine, const assay_request *request, int64_t *id,
                              assay_error *error) {
    TRY(assay_engine_check(engine, request, error));
    engine_request **requests = (engine_request **)array_grow(
        (void *)engine->requests, engine->request_count, sizeof(engine_request *));
    if (!requests)
        return FAIL_NO_MEMORY(error);
    engine->requests = requests;
    engine_request *added = request_new(request, engine->tokenizer, engine->info.context);
    if (!added)
        return FAIL_NO_MEMORY(error);
    requests[engine->request_count++] = added;
    added->id = ++engine->last_id;
    if (id)
        *id = added->id;
    return ASSAY_OK;
}

bool assay_engine_cancel(assay_engine *engine, int64_t id) {
    for (int i = 0; engine && i < engine->request_count; i++) {
        if (engine->requests[i]->id != id)
            continue;
        engine_remove(engine, engine->requests[i]);
        engine->counts.cancelled++;
        return true;
    }
    return false;
}

// ---- Steps ----

bool assay_engine_is_busy(const assay_engine *engine) {
    return engine && engine->request_count > 0;
}

static bool has_live_part(const engine_step *step) {
    for (int64_t i = 0; i < step->part_count; i++)
        if (step->parts[i].request)
            return true;
    return false;
}

static assay_status launch(assay_engine *self, assay_error *error) {
    engine_step step = self->planned;
    self->planned = self->flying;
    self->flying = step;
    self->flying.start_us = clock_us();
    self->counts.steps++;
    TRY(staging_send(&self->staging, &step, error));
    for (int pass = 0; pass < step.passes; pass++)
        TRY(assay_batch_submit(step.batches[pass], error));
    return self->probe.watch ? self->probe.watch(self->probe.user, error) : ASSAY_OK;
}

static assay_status advance(assay_engine *self, assay_error *error) {
    self->report.event_count = 0;
    engine_plan(self);
    if (self->planned.part_count > 0) {
        TRY(engine_find_batches(self, &self->planned, error));
        staging_prepare(&self->staging, &self->planned);
    }
    if (self->flying.part_count > 0)
        TRY(engine_collect(self, error));
    if (!has_live_part(&self->planned)) {
        engine_clear_step(self, &self->planned);
        return ASSAY_OK;
    }
    TRY(launch(self, error));
    return self->runs_ahead ? ASSAY_OK : engine_collect(self, error);
}

const assay_step *assay_engine_step(assay_engine *engine, assay_error *error) {
    if (!engine) {
        error_set(error, ASSAY_ERROR_ARGUMENT, "the engine is NULL");
        return NULL;
    }
    if (engine->failure.status == ASSAY_OK && advance(engine, &engine->failure) == ASSAY_OK) {
        engine->failure.status = ASSAY_OK; // a call may have failed, and then been made again
        return &engine->report;
    }
    if (error)
        *error = engine->failure;
    return NULL;
}
