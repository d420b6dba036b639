// The body of /v1/chat/completions or /v1/completions, as tokens and settings.
#pragma once

#include <assay/engine.h>

#include "serve/api/fields.h"
#include "serve/api/served.h"
#include "serve/bounds.h"

typedef struct api_request {
    bool is_chat;
    assay_tokens prompts[MOST_CHOICES];
    int prompt_count, choices_per_prompt;

    assay_request settings; // for the engine, less the prompt and the seed
    int64_t seed;           // −1: any

    text stop_texts; // each ends with a zero byte
    const char *stops[MOST_STOPS];
    size_t stop_count;
    int32_t stop_tokens[MOST_STOPS];
    size_t stop_token_count;

    char *tools;           // that the model may call, as JSON; or NULL
    size_t opening_tokens; // so many at the prompt's end begin a call, and are part of the reply
    bool allows_many_calls;

    bool is_streamed, streams_usage, returns_token_ids;
} api_request;

// Close the request even after a failure.
assay_status request_parse(const served_model *model, bool is_chat, const char *body, size_t bytes,
                           api_request *self, api_fault *fault);
void request_close(api_request *self);

static inline int request_choice_count(const api_request *self) {
    return self->prompt_count * self->choices_per_prompt;
}

// What the engine is to do for one choice. `any_seed` is for a request that has none.
assay_request request_for_engine(const api_request *self, int choice, uint64_t any_seed);

// Ends the message for a field that is not supported. It takes the field's name.
#define WAY_OUT ". Leave it out, or start the server with --ignore-field %s"

// known_fields.c. The first removes the fields that the server was told to ignore, and refuses
// what might change the answer and is not read. The second checks a name for that.
assay_status request_check_fields(const served_model *model, const fields *body, bool is_chat);
assay_status request_check_ignorable(const char *name, assay_error *error);

// completion_prompt.c. The second reads the array of token ids that is the field `key`.
assay_status request_read_prompts(const served_model *model, const fields *body, api_request *self);
assay_status request_read_ids(const served_model *model, const char *key, const json_t *list,
                              int32_t *ids, api_fault *fault);

// chat_prompt.c: reads the messages, the tools and all else that the chat template is given.
assay_status request_read_chat(const served_model *model, const fields *body, api_request *self);

// sample_call.c: ends a chat's prompt with what begins a call, in the template's own format; with
// `name`, of that tool. The variables are those that the prompt was rendered with.
assay_status request_open_call(const served_model *model, json_t *variables, const char *name,
                               api_request *self, api_fault *fault);

// messages.c: appends them to `out` as chat templates expect them.
assay_status request_read_messages(const fields *body, json_t *out);
