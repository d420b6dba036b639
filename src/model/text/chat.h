// Chat: a model's template, run on a conversation and encoded.
#pragma once

#include <assay/tokenizer.h>

#include "model/text/jinja/jinja.h"

typedef struct chat_setup {
    // The loader sets these.
    text source, tool_source; // the second is for conversations with tools; either may be empty
    json_t *token_names;      // the template's own variables: bos_token, eos_token and the like
    bool begins_text;         // with the tokenizer's `begin_token`, if the template leaves that out

    const char *built_in; // the template of a model that has none; or NULL
    int32_t turn_end;     // of a format that has a name; or NO_TOKEN
    bool has_channels;    // as gpt-oss: see channels.h
} chat_setup;

// chat_setup.c
assay_status chat_name_token(chat_setup *self, const char *variable, span spelling,
                             assay_error *error);

// Once the vocabulary is whole. The template's markers become control tokens.
assay_status chat_prepare(assay_tokenizer *self, assay_error *error);
void chat_free(chat_setup *self);

// A text that never mentions the conversation is no template for one.
static inline bool chat_is_template(span source) {
    return span_contains(source, "messages");
}

// chat_render.c. Adds transformers' defaults to `variables`. Free the output even after a failure.
assay_status chat_render(const chat_setup *self, json_t *variables, jinja_output *output,
                         assay_error *error);

// A caller's JSON, which must be an array or an object as `wanted`. Errors call it `name`.
assay_status chat_parse(const char *name, const char *source, json_type wanted, json_t **result,
                        assay_error *error);

// These make the variables, which the caller frees even after a failure.
assay_status chat_read_request(const assay_chat *chat, json_t **variables, assay_error *error);
assay_status chat_read_turns(const assay_turn *turns, size_t count, json_t **variables,
                             assay_error *error);

// chat_encode.c
assay_status chat_encode(const assay_tokenizer *self, json_t *variables, assay_tokens *tokens,
                         assay_error *error);
