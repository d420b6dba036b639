// Every field that a request may have. One that is not here might change the answer, so it is
// refused: a client that asked for a grammar must not get text that ignored it.
#include <string.h>

#include "base/sizes.h"
#include "base/spelling.h"
#include "serve/api/request.h"

// Lists, as spelling_hint takes them.
#define READ_BY_BOTH                                                                               \
    "max_tokens, max_completion_tokens, temperature, top_p, top_k, min_p, presence_penalty, "      \
    "frequency_penalty, repetition_penalty, repeat_penalty, seed, n, stop, stop_token_ids, "       \
    "ignore_eos, logprobs, stream, stream_options, return_token_ids"
#define READ_BY_CHAT                                                                               \
    READ_BY_BOTH ", messages, tools, tool_choice, parallel_tool_calls, top_logprobs, "             \
                 "reasoning_effort, chat_template_kwargs"
#define READ_BY_COMPLETION READ_BY_BOTH ", prompt, add_special_tokens"

// They concern names, accounts, storage or speed.
#define IGNORED                                                                                    \
    "model, user, metadata, store, service_tier, safety_identifier, prediction, "                  \
    "prompt_cache_key, prompt_cache_options, prompt_cache_retention, cache_prompt, keep_alive, "   \
    "priority, request_id"

// Clients send these with the value that asks for nothing, and only that is taken.
static const struct {
    const char *name, *neutral;
} unsupported[] = {
    {"logit_bias", "{}"},
    {"response_format", "{\"type\": \"text\"}"},
    {"modalities", "[\"text\"]"},
    {"verbosity", "\"medium\""},
    {"functions", "[]"},
    {"function_call", "\"none\""},
    {"best_of", "1"},
    {"echo", "false"},
    {"suffix", "\"\""},
    {"min_tokens", "0"},
    {"use_beam_search", "false"},
    {"length_penalty", "1"},
    {"typical_p", "1"},
    {"mirostat", "0"},
    {"skip_special_tokens", "true"},
    {"include_stop_str_in_output", "false"},
    {"add_generation_prompt", "true"},
    {"continue_final_message", "false"},
};

static bool is_listed(const char *list, const char *name) {
    for (const char *next = list; *next; next += strspn(next, ", ")) {
        size_t length = strcspn(next, ",");
        if (strlen(name) == length && strncmp(next, name, length) == 0)
            return true;
        next += length;
    }
    return false;
}

static bool equals(const json_t *value, const char *source) {
    json_t *other = json_loads(source, JSON_DECODE_ANY, NULL);
    bool is_same = json_is_number(value) && json_is_number(other)
                       ? json_number_value(value) == json_number_value(other)
                       : json_equal(value, other);
    json_decref(other);
    return is_same;
}

// Load generators send both, and then nothing but a stop could end an answer early.
static bool is_moot(const fields *body, const char *name) {
    const json_t *stop = field_get(body, "stop");
    return strcmp(name, "min_tokens") == 0 && json_is_true(field_get(body, "ignore_eos")) &&
           json_array_size(stop) + json_string_length(stop) == 0 &&
           json_array_size(field_get(body, "stop_token_ids")) == 0;
}

static assay_status check_field(const fields *body, const char *name, bool is_chat) {
    const char *read = is_chat ? READ_BY_CHAT : READ_BY_COMPLETION;
    const json_t *value = field_get(body, name);
    if (!value || is_listed(read, name) || is_listed(IGNORED, name) || is_moot(body, name))
        return ASSAY_OK;
    for (int i = 0; i < COUNT_OF(unsupported); i++) {
        if (strcmp(name, unsupported[i].name) != 0)
            continue;
        if (equals(value, unsupported[i].neutral))
            return ASSAY_OK;
        return REFUSE_FEATURE(body->fault, name, "is not supported, except as %s" WAY_OUT,
                              unsupported[i].neutral, name);
    }
    if (is_listed(is_chat ? READ_BY_COMPLETION : READ_BY_CHAT, name))
        return REFUSE_FEATURE(body->fault, name, "is a field of %s",
                              is_chat ? "/v1/completions" : "/v1/chat/completions");
    words shown = field_path(body, name);
    return REFUSE_FEATURE(body->fault, name, "is not supported%s" WAY_OUT,
                          spelling_hint(shown.string, read).string, shown.string);
}

assay_status request_check_fields(const served_model *model, const fields *body, bool is_chat) {
    json_t *object = body->object;
    for (int i = 0; i < model->ignored_count; i++)
        json_object_del(object, model->ignored_fields[i]);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        TRY(check_field(body, json_object_iter_key(at), is_chat));
    return ASSAY_OK;
}

assay_status request_check_ignorable(const char *name, assay_error *error) {
    if (!*name || strpbrk(name, ".[, "))
        return REFUSE(error, "--ignore-field takes one name, such as strict, not '%s'", name);
    if (is_listed("messages, prompt", name))
        return REFUSE(error, "--ignore-field cannot take '%s', which a request must have", name);
    return ASSAY_OK;
}
