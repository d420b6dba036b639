#include "serve/api/request.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "files/json_parse.h"

enum {
    MOST_TOP_K = 1 << 24,
    USUAL_COMPLETION_TOKENS = 16, // OpenAI's, for /v1/completions alone
};

// ---- Settings ----

// The model's own where the request says nothing, as in `assay run`.
static assay_status read_sampling(const served_model *model, const fields *body,
                                  assay_sampling *self) {
    *self = model->sampling;
    TRY(field_read_real(body, "temperature", 0, 100, &self->temperature));
    TRY(field_read_real(body, "top_p", 0, 1, &self->top_p));
    TRY(field_read_real(body, "min_p", 0, 1, &self->min_p));
    TRY(field_read_whole(body, "top_k", -1, MOST_TOP_K, &self->top_k));
    TRY(field_read_real(body, "repeat_penalty", 0.1, 100, &self->repetition_penalty));
    TRY(field_read_real(body, "repetition_penalty", 0.1, 100, &self->repetition_penalty));
    TRY(field_read_real(body, "presence_penalty", -100, 100, &self->presence_penalty));
    TRY(field_read_real(body, "frequency_penalty", -100, 100, &self->frequency_penalty));
    bool is_cut = self->top_k > 0 || self->min_p > 0 || (self->top_p > 0 && self->top_p < 1);
    bool has_cut = field_get(body, "top_k") || field_get(body, "top_p") || field_get(body, "min_p");
    if (has_cut && is_cut && self->temperature == 0 && !field_get(body, "temperature"))
        self->temperature = 1;
    if (field_get(body, "top_p") && self->top_p == 0) // only the best; to the engine, 0 is all
        self->temperature = 0;
    if (self->top_k < 0 || self->temperature == 0)
        self->top_k = 0;
    return ASSAY_OK;
}

// To llama.cpp's clients, −1 is no limit.
static assay_status read_most_tokens(const fields *body, const char *key, int64_t *most) {
    if (!field_get(body, key))
        return ASSAY_OK;
    int64_t count = -1;
    bool is_vast = json_number_value(field_get(body, key)) >= 0x1p53;
    if (!is_vast && (!value_read_whole(field_get(body, key), &count) || count < -1 || count == 0))
        return REFUSE_FIELD(body->fault, key, "must be a whole number above 0, or -1 for no limit");
    *most = count == -1 ? 0 : count;
    return ASSAY_OK;
}

// One that was rounded would draw the same as its neighbours.
static assay_status read_seed(const fields *body, int64_t *seed) {
    double size = fabs(json_real_value(field_get(body, "seed")));
    if (size >= 0x1p53 && size < 0x1p63)
        return REFUSE_FIELD(body->fault, "seed",
                            "is past 2^53, so it must be written as an integer, in a body that "
                            "has no integer past 2^63");
    return field_read_whole(body, "seed", INT64_MIN, INT64_MAX, seed);
}

static assay_status read_logprobs(const fields *body, api_request *self) {
    int64_t top = 0;
    bool is_flag = self->is_chat || json_is_boolean(field_get(body, "logprobs"));
    self->settings.logprobs = field_get(body, "logprobs") != NULL;
    if (is_flag)
        TRY(field_read_flag(body, "logprobs", &self->settings.logprobs));
    TRY(field_read_whole(body, is_flag ? "top_logprobs" : "logprobs", 0, ASSAY_MOST_TOP_LOGPROBS,
                         &top));
    if (top > 0 && !self->settings.logprobs)
        return REFUSE_FIELD(body->fault, "top_logprobs", "needs 'logprobs' to be true");
    self->settings.top_logprobs = (int)top;
    return ASSAY_OK;
}

static assay_status read_settings(const served_model *model, const fields *body,
                                  api_request *self) {
    assay_request *settings = &self->settings;
    *settings = *ASSAY_REQUEST(.most_tokens = self->is_chat ? 0 : USUAL_COMPLETION_TOKENS);
    TRY(read_most_tokens(body, "max_tokens", &settings->most_tokens));
    TRY(read_most_tokens(body, "max_completion_tokens", &settings->most_tokens));
    if (settings->most_tokens > model->context)
        settings->most_tokens = 0;
    TRY(read_sampling(model, body, &settings->sampling));
    TRY(read_seed(body, &self->seed));
    TRY(field_read_flag(body, "ignore_eos", &settings->ignore_eos));
    int64_t count = 1;
    TRY(field_read_whole(body, "n", 1, MOST_CHOICES, &count));
    self->choices_per_prompt = (int)count;
    return read_logprobs(body, self);
}

static assay_status read_form(const served_model *model, const fields *body, api_request *self) {
    TRY(field_read_flag(body, "return_token_ids", &self->returns_token_ids));
    self->returns_token_ids |= !model->tokenizer;
    TRY(field_read_flag(body, "stream", &self->is_streamed));
    if (!field_get(body, "stream_options"))
        return ASSAY_OK;
    fields options;
    TRY(field_enter(body, "stream_options", &options));
    return field_read_flag(&options, "include_usage", &self->streams_usage);
}

// ---- Stops ----

static assay_status add_stop(api_request *self, const json_t *stop, api_fault *fault) {
    size_t bytes = json_string_length(stop);
    if (!json_is_string(stop))
        return REFUSE_FIELD(fault, "stop", "must be a string or an array of strings");
    if (bytes > MOST_STOP_BYTES || strlen(json_string_value(stop)) < bytes)
        return REFUSE_FIELD(fault, "stop", "takes strings of up to %d bytes, none of them zero",
                            MOST_STOP_BYTES);
    if (bytes == 0) // a form's field that was left blank
        return ASSAY_OK;
    text_add_bytes(&self->stop_texts, json_string_value(stop), bytes + 1);
    self->stop_count++;
    return self->stop_texts.failed ? FAIL_NO_MEMORY(&fault->error) : ASSAY_OK;
}

static assay_status read_stops(const served_model *model, const fields *body, api_request *self) {
    const json_t *stop = field_get(body, "stop");
    if (json_array_size(stop) > MOST_STOPS)
        return REFUSE_FIELD(body->fault, "stop", "has more than %d strings", MOST_STOPS);
    if (stop && !json_is_array(stop))
        TRY(add_stop(self, stop, body->fault));
    for (size_t i = 0; i < json_array_size(stop); i++)
        TRY(add_stop(self, json_array_get(stop, i), body->fault));
    const char *next = text_string(&self->stop_texts);
    for (size_t i = 0; i < self->stop_count; i++) {
        self->stops[i] = next;
        next += strlen(next) + 1;
    }
    if (self->stop_count > 0 && !model->tokenizer)
        return REFUSE_FEATURE(body->fault, "stop", "needs a tokenizer, and the model has none");
    return ASSAY_OK;
}

static assay_status read_stop_tokens(const served_model *model, const fields *body,
                                     api_request *self) {
    json_t *list;
    TRY(field_find(body, "stop_token_ids", JSON_ARRAY, &list));
    if (json_array_size(list) > MOST_STOPS)
        return REFUSE_FIELD(body->fault, "stop_token_ids", "has more than %d ids", MOST_STOPS);
    self->stop_token_count = json_array_size(list);
    return request_read_ids(model, "stop_token_ids", list, self->stop_tokens, body->fault);
}

// ---- Requests ----

// Clients know the code and the first words, and shorten the conversation.
static assay_status check_length(const served_model *model, const char *key, size_t count,
                                 api_fault *fault) {
    if (count == 0)
        return REFUSE_FIELD(fault, key, "has no tokens");
    if ((int64_t)count < model->context)
        return ASSAY_OK;
    string_append(fault->field.string, sizeof fault->field.string, "%s", key);
    return TURN_AWAY(fault, HTTP_BAD_REQUEST, "context_length_exceeded",
                     "This model's maximum context length is %" PRId64
                     " tokens, answer included, but the prompt has %zu",
                     model->context, count);
}

static assay_status read_body(const served_model *model, const fields *body, api_request *self) {
    if (!json_is_object(body->object))
        return REFUSE(&body->fault->error, "the body must be a JSON object");
    TRY(request_check_fields(model, body, self->is_chat));
    TRY(read_settings(model, body, self));
    TRY(read_form(model, body, self));
    TRY(read_stops(model, body, self));
    TRY(read_stop_tokens(model, body, self));
    TRY((self->is_chat ? request_read_chat : request_read_prompts)(model, body, self));
    for (int i = 0; i < self->prompt_count; i++)
        TRY(check_length(model, self->is_chat ? "messages" : "prompt", self->prompts[i].count,
                         body->fault));
    return ASSAY_OK;
}

assay_status request_parse(const served_model *model, bool is_chat, const char *body, size_t bytes,
                           api_request *self, api_fault *fault) {
    *self = (api_request){.is_chat = is_chat, .seed = -1, .allows_many_calls = true};
    fields root = {.fault = fault};
    TRY(json_parse("the body", body, bytes, MOST_NESTING, &root.object, &fault->error));
    assay_status status = read_body(model, &root, self);
    json_decref(root.object);
    return status;
}

void request_close(api_request *self) {
    for (int i = 0; i < self->prompt_count; i++)
        assay_tokens_free(&self->prompts[i]);
    text_free(&self->stop_texts);
    free(self->tools);
}

assay_request request_for_engine(const api_request *self, int choice, uint64_t any_seed) {
    assay_request request = self->settings;
    const assay_tokens *prompt = &self->prompts[choice / self->choices_per_prompt];
    request.prompt = prompt->ids;
    request.prompt_count = prompt->count;
    // A prompt's first choice has the seed itself, as it would alone, or in `assay run`.
    uint64_t rank = (uint64_t)(choice % self->choices_per_prompt), seed = (uint64_t)self->seed;
    request.seed = self->seed == -1 ? random_at(any_seed, (uint64_t)choice)
                   : rank == 0      ? seed
                                    : random_at(seed, rank);
    return request;
}
