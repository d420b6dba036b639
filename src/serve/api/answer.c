#include "serve/api/answer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "base/hash.h"
#include "serve/api/json_text.h"

#define EVENT "data: "
#define EVENT_END "\n\n"

assay_usage answer_usage(const api_answer *self) {
    assay_usage usage = {0};
    const api_request *request = self->request;
    for (int i = 0; i < self->choice_count; i++) {
        usage.generated_tokens += self->choices[i].token_count;
        if (i % request->choices_per_prompt > 0) // a prompt counts once
            continue;
        usage.prompt_tokens += (int64_t)request->prompts[i / request->choices_per_prompt].count;
        usage.cached_tokens += self->choices[i].cached_tokens;
    }
    return usage;
}

static void write_usage(api_answer *self) {
    assay_usage usage = answer_usage(self);
    text_add(&self->output,
             ",\"usage\":{\"prompt_tokens\":%" PRId64 ",\"completion_tokens\":%" PRId64
             ",\"total_tokens\":%" PRId64 ",\"prompt_tokens_details\":{\"cached_tokens\":%" PRId64
             "}}",
             usage.prompt_tokens, usage.generated_tokens,
             usage.prompt_tokens + usage.generated_tokens, usage.cached_tokens);
}

static void write_head(api_answer *self) {
    text_add_bytes(&self->output, self->head.data, self->head.length);
}

static void write_chunk(api_answer *self, answer_choice *choice, bool ends) {
    write_head(self);
    choice_write(choice, ends, &self->output);
    text_add(&self->output, "]%s}" EVENT_END,
             self->request->streams_usage ? ",\"usage\":null" : "");
}

static void write_end_of_stream(api_answer *self) {
    if (self->request->streams_usage) {
        write_head(self);
        text_add(&self->output, "]");
        write_usage(self);
        text_add(&self->output, "}" EVENT_END);
    }
    text_add(&self->output, EVENT "[DONE]" EVENT_END);
}

static void write_whole(api_answer *self) {
    write_head(self);
    for (int i = 0; i < self->choice_count; i++) {
        text_add(&self->output, "%s", i ? "," : "");
        choice_write(&self->choices[i], true, &self->output);
    }
    text_add(&self->output, "]");
    write_usage(self);
    text_add(&self->output, "}\n");
}

assay_status answer_open(api_answer *self, const served_model *model, const api_request *request,
                         uint64_t key, assay_error *error) {
    int count = request_choice_count(request);
    *self = (api_answer){request, calloc((size_t)count, sizeof *self->choices)};
    if (!self->choices)
        return FAIL_NO_MEMORY(error);
    self->choice_count = self->open_count = count;
    for (int i = 0; i < count; i++)
        TRY(choice_open(&self->choices[i], model, request, i, random_at(key, (uint64_t)i), error));
    const char *kind = !request->is_chat      ? "text_completion"
                       : request->is_streamed ? "chat.completion.chunk"
                                              : "chat.completion";
    text_add(&self->head, "%s{\"id\":\"%s-%016" PRIx64 "\",\"object\":\"%s\",\"created\":%lld",
             request->is_streamed ? EVENT : "", request->is_chat ? "chatcmpl" : "cmpl", key, kind,
             (long long)time(NULL));
    text_add(&self->head, ",\"model\":");
    json_text_add_string(&self->head, model->name);
    text_add(&self->head, ",\"choices\":[");
    return self->head.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

void answer_close(api_answer *self) {
    for (int i = 0; i < self->choice_count; i++)
        choice_close(&self->choices[i]);
    free(self->choices);
    text_free(&self->head);
    text_free(&self->output);
}

// Benchmarks time a token by its chunk. So a completion has one for each, even with no text, and a
// chat's first waits for its first token.
static void write_chunks(api_answer *self, answer_choice *choice) {
    bool is_chat = self->request->is_chat, has_ended = choice->finish_reason != NULL;
    if (is_chat && (choice_has_news(choice) || !choice->has_begun))
        write_chunk(self, choice, false);
    if (!is_chat || has_ended)
        write_chunk(self, choice, has_ended);
}

assay_status answer_add(api_answer *self, const drawn *next, assay_error *error) {
    answer_choice *choice = &self->choices[next->choice];
    if (choice->finish_reason)
        return ASSAY_OK;
    TRY(choice_add(choice, next, error));
    if (self->request->is_streamed)
        write_chunks(self, choice);
    if (choice->finish_reason && --self->open_count == 0)
        (self->request->is_streamed ? write_end_of_stream : write_whole)(self);
    return self->output.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

void answer_break_off(api_answer *self, const api_fault *fault) {
    text_add(&self->output, EVENT);
    fault_write(fault, &self->output);
    text_add(&self->output, EVENT_END);
    self->open_count = 0;
}
