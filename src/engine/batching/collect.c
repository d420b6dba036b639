// From what a step drew to events, and to the end of requests.
#include "base/clock.h"
#include "engine/batching/engine.h"

static assay_event *begin_event(assay_engine *self, const engine_request *request) {
    assay_event *event = &self->events[self->report.event_count++];
    *event = (assay_event){.request = request->id, .user = request->given.user, .token = -1};
    return event;
}

static void add_text(assay_engine *self, assay_event *event, span piece) {
    text_add_span(&self->event_texts, piece);
    event->bytes += piece.length;
}

static void finish(assay_engine *self, engine_request *request, assay_event *event) {
    const stop_filter *filter = &request->writer.filter;
    span rest;
    if (writer_finish(&request->writer, event->finish == ASSAY_FINISH_END, &rest, NULL) != ASSAY_OK)
        event->failure = "out of host memory";
    add_text(self, event, rest);
    if (event->failure) {
        event->finish = ASSAY_FINISH_ERROR;
    } else if (filter->has_stopped) {
        event->finish = ASSAY_FINISH_STRING;
        event->stop = (int)filter->found;
    }
    self->counts.failed += event->finish == ASSAY_FINISH_ERROR;
    self->counts.finished += event->finish != ASSAY_FINISH_ERROR;
    engine_remove(self, request);
}

static void end_event(assay_engine *self, engine_request *request, assay_event *event) {
    int64_t prompt = (int64_t)request->given.prompt_count;
    event->usage = (assay_usage){.prompt_tokens = prompt,
                                 .cached_tokens = request->cached_tokens,
                                 .generated_tokens = request->count - prompt};
    if (event->finish || event->failure)
        finish(self, request, event);
    text_add_bytes(&self->event_texts, "", 1);
}

static const void *output(const assay_engine *self, int pass, step_field field, int64_t index) {
    return staging_row(&self->staging, self->flying.shape, pass, field, index);
}

static void add_logprobs(const assay_engine *self, int pass, int64_t index, int most,
                         assay_event *event) {
    event->logprob = *(const float *)output(self, pass, FIELD_LOGPROBS, index);
    event->top_tokens = output(self, pass, FIELD_TOP_TOKENS, index);
    event->top_logprobs = output(self, pass, FIELD_TOP_LOGPROBS, index);
    while (event->top_count < most && event->top_tokens[event->top_count] >= 0)
        event->top_count++;
}

static void take_token(assay_engine *self, int pass, int64_t index, assay_event *event) {
    engine_request *request = self->flying.parts[index].request;
    const assay_request *given = &request->given;
    int32_t token = *(const int32_t *)output(self, pass, FIELD_TOKENS, index);
    if (self->tokenizer && !given->ignore_eos && assay_tokenizer_is_end(self->tokenizer, token)) {
        event->finish = ASSAY_FINISH_END;
        return;
    }
    event->token = request->tokens[request->count++] = token;
    request->pending--;
    self->counts.generated_tokens++;
    add_text(self, event, writer_add(&request->writer, token));
    if (given->logprobs)
        add_logprobs(self, pass, index, given->top_logprobs, event);
    if (request->writer.filter.has_stopped)
        event->finish = ASSAY_FINISH_STRING;
    else if (request->count - (int64_t)given->prompt_count == given->most_tokens)
        event->finish = ASSAY_FINISH_COUNT;
    else if (request->count == request->limit)
        event->finish = ASSAY_FINISH_CONTEXT;
}

static const char *explain_clamping(const assay_engine *self) {
    return self->info.cache_type == ASSAY_F16
               ? "a key or a value is beyond ±65,504, which the f16 cache cannot hold; choose bf16"
               : "a key or a value is too large for the f8_e4m3 cache; choose bf16";
}

// A NaN may reach the earlier rows of its chunk, and so pages that are sound in another text. Those
// must not be shared. But only logits that give a token end a request, wherever its chunks end.
// Windows may hide a NaN from a chunk's logits, so it ends no request that began with such pages.
static void collect_part(assay_engine *self, int64_t index, int sound_passes) {
    const engine_step *step = &self->flying;
    const step_part *part = &step->parts[index];
    for (int pass = 0; pass < step->passes && part->request; pass++) {
        engine_request *request = part->request;
        bool is_finite = !*(const int32_t *)output(self, pass, FIELD_NOT_FINITE, index);
        request->holding.shares &= is_finite;
        if (!is_finite && part->draws && request->holding.has_borrowed) {
            engine_restart_apart(self, request);
            return;
        }
        const char *failure = !is_finite && part->draws ? LOGITS_ARE_NOT_FINITE
                              : pass == sound_passes    ? explain_clamping(self)
                                                        : NULL;
        if (!failure && request->is_running)
            holding_confirm(&request->holding, &self->cache, request->tokens,
                            part->start + part->rows - (step->passes - 1 - pass),
                            part->takes_snapshot ? part->write_slot : NO_PAGE);
        if (!failure && !part->draws)
            continue;
        assay_event *event = begin_event(self, request);
        event->failure = failure;
        if (!failure)
            take_token(self, pass, index, event);
        end_event(self, request, event);
    }
}

// Only a cache of little range can clamp a value that is finite. Reading a flag clears it.
static assay_status count_sound_passes(const assay_engine *self, int *sound, assay_error *error) {
    const engine_step *step = &self->flying;
    *sound = step->passes;
    if (self->info.cache_type == ASSAY_BF16 || self->info.cache_type == ASSAY_F32)
        return ASSAY_OK;
    for (int pass = 0; pass < step->passes; pass++) {
        bool clamped;
        TRY(assay_batch_read_clamped(step->batches[pass], &clamped, error));
        *sound = clamped && pass < *sound ? pass : *sound;
    }
    return ASSAY_OK;
}

assay_status engine_collect(assay_engine *self, assay_error *error) {
    engine_step *step = &self->flying;
    int sound_passes;
    TRY(count_sound_passes(self, &sound_passes, error));
    TRY(staging_receive(&self->staging, step, error));
    if (step->shape.rows == 1)
        self->lone_pass_us = (clock_us() - step->start_us) / step->passes;
    if (sound_passes < step->passes && step->part_count > 1) { // the flag does not say whose it is
        engine_isolate(self);
        return ASSAY_OK;
    }
    self->event_texts.length = 0;
    for (int64_t index = 0; index < step->part_count; index++)
        collect_part(self, index, sound_passes);
    engine_clear_step(self, step);
    if (self->event_texts.failed)
        return FAIL_NO_MEMORY(error);
    const char *next = self->event_texts.data;
    for (size_t i = 0; i < self->report.event_count; next += self->events[i++].bytes + 1)
        self->events[i].text = next;
    return ASSAY_OK;
}
