// A conversation so far, and all else that the chat template is given.
#pragma once

#include <assay/tokenizer.h>
#include <jansson.h>

#include "cli.h"

typedef struct transcript {
    json_t *messages, *variables;
    text tools;
} transcript;

// From --system, --messages, --tools and --variables. Free it even after a failure.
assay_status transcript_open(const options *options, transcript *self, assay_error *error);
void transcript_free(transcript *self);

assay_status transcript_add(transcript *self, const char *role, const text *content,
                            assay_error *error);
void transcript_drop_last(transcript *self);
void transcript_clear(transcript *self);                  // of all but a system prompt
const char *transcript_last_role(const transcript *self); // NULL if there is none
bool transcript_awaits_answer(const transcript *self);
void transcript_warn_of_unused_tools(const transcript *self, const assay_tokenizer *tokenizer);

// Warns if that changes nothing in the model's prompt.
assay_status transcript_set_thinking(transcript *self, const assay_tokenizer *tokenizer,
                                     bool thinks, assay_error *error);

// The same as --think says, if it was given.
assay_status transcript_read_think(transcript *self, const options *options,
                                   const assay_tokenizer *tokenizer, assay_error *error);

assay_status transcript_encode(const transcript *self, const assay_tokenizer *tokenizer,
                               assay_tokens *tokens, assay_error *error);
