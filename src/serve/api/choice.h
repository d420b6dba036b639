// One of a request's answers, from its tokens to an item of "choices".
#pragma once

#include <assay/reply.h>

#include "serve/api/drawn.h"
#include "serve/api/request.h"

typedef struct answer_choice {
    const api_request *request;
    int index;
    uint64_t key;           // for the ids of its calls
    assay_reply *reply;     // NULL without a tokenizer
    assay_decoder *speller; // likewise; only for log-probabilities

    // What has not been written yet: a chunk's worth, or all of it.
    text content, reasoning, arguments;
    text calls; // as items of JSON; the last one ends where `arguments` is to go
    text token_ids, logprobs, token_names, top_logprobs, offsets; // likewise, and whole

    bool has_begun;   // something has been written
    bool has_content; // and that, as a string
    int call_count;
    int64_t token_count, cached_tokens;
    int64_t characters;        // of the tokens so far, whatever a stop string holds back
    const char *finish_reason; // NULL until it has ended
} answer_choice;

// The choice must stay where it is. Close it even after a failure.
assay_status choice_open(answer_choice *self, const served_model *model, const api_request *request,
                         int index, uint64_t key, assay_error *error);
void choice_close(answer_choice *self);

// It may end before the engine's request does, at a stop. It must not have ended already.
assay_status choice_add(answer_choice *self, const drawn *next, assay_error *error);

// Whether a stream has something to say of it.
bool choice_has_news(const answer_choice *self);

// Writes what is new, and its finish reason if `ends`.
void choice_write(answer_choice *self, bool ends, text *out);

// logprobs.c
void choice_add_logprobs(answer_choice *self, const drawn *next);
void choice_write_logprobs(answer_choice *self, text *out);
