#include "engine/batching/request.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/arguments.h"
#include "engine/sampling.h"

assay_status request_check(const assay_request *given, const assay_model *model,
                           const assay_tokenizer *tokenizer, int64_t context, assay_error *error) {
    if (!given)
        return REFUSE(error, "the request is NULL");
    TRY(CHECK_STRUCT_SIZE(assay_request, given->size, error));
    if (!given->prompt || given->prompt_count == 0)
        return REFUSE(error, "the prompt has no tokens");
    if (given->prompt_count >= (size_t)context)
        return REFUSE(
            error, "a prompt of %zu tokens leaves no room for an answer in a context of %" PRId64,
            given->prompt_count, context);
    assay_status status = check_token_ids(model, given->prompt, given->prompt_count, error);
    TRY(error_context(error, status, "the prompt"));
    if (given->most_tokens < 0)
        return REFUSE(error, "most_tokens is %" PRId64 ", below 0", given->most_tokens);
    if (given->top_logprobs < 0 || given->top_logprobs > ASSAY_MOST_TOP_LOGPROBS)
        return REFUSE(error, "top_logprobs is %d, and must be from 0 to %d", given->top_logprobs,
                      ASSAY_MOST_TOP_LOGPROBS);
    TRY(sampling_check(given->sampling, error));
    return writer_check_stops(tokenizer, given->stops, given->stop_count, error);
}

static bool copy_stops(engine_request *self, const assay_request *given) {
    self->stops = (char **)calloc(given->stop_count + 1, sizeof *self->stops);
    for (size_t i = 0; self->stops && i < given->stop_count; i++)
        if (!(self->stops[i] = strdup(given->stops[i])))
            return false;
    self->given.stops = (const char *const *)self->stops;
    return self->stops;
}

// All that it can ever need is allocated now, so that a step never fails for one request's sake.
static bool copy_prompt(engine_request *self, const assay_request *given) {
    int64_t pages = ceil_div(self->limit, PAGE_TOKENS);
    self->tokens = malloc((size_t)(self->limit + PAGE_GROUPS * pages) * sizeof *self->tokens);
    if (!self->tokens)
        return false;
    memcpy(self->tokens, given->prompt, given->prompt_count * sizeof *self->tokens);
    self->given.prompt = self->tokens;
    for (int group = 0; group < PAGE_GROUPS; group++)
        self->holding.runs[group].pages = self->tokens + self->limit + group * pages;
    return true;
}

engine_request *request_new(const assay_request *given, const assay_tokenizer *tokenizer,
                            int64_t context) {
    engine_request *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    int64_t count = (int64_t)given->prompt_count, room = context - count;
    *self = (engine_request){
        .given = *given,
        .may_end_early = (tokenizer && !given->ignore_eos) || given->stop_count > 0,
        .count = count,
        .limit = count + (given->most_tokens ? min_i64(given->most_tokens, room) : room),
        .cached_tokens = -1,
    };
    self->given.logprobs |= given->top_logprobs > 0;
    if (copy_prompt(self, given) && copy_stops(self, given) &&
        writer_open(&self->writer, tokenizer, given->continues, self->given.stops,
                    given->stop_count, NULL) == ASSAY_OK)
        return self;
    request_free(self);
    return NULL;
}

void request_free(engine_request *self) {
    writer_close(&self->writer);
    for (char **stop = self->stops; stop && *stop; stop++)
        free(*stop);
    free((void *)self->stops);
    free(self->tokens);
    free(self);
}
