// Tells reasoning, answer and calls apart by the brackets in a reply's text. It takes a byte at a
// time, so where the text was cut makes no difference.
#pragma once

#include "model/text/reply/calls.h"

typedef struct reply_reader {
    // Its owner sets these.
    parts *out;
    const json_t *tools; // NULL if no text is a call
    bool has_bare_calls; // as Llama: an answer that is a JSON object may be a call

    const struct bracket *thought; // that is open; or NULL
    text held;                     // what may be the start of a bracket
    text gap;                      // blanks before that, which a bracket would swallow
    bool follows_bracket, follows_call;
    bool has_answer, has_reasoning;

    const struct bracket *opening; // of the call that is open; or NULL
    const call_format *format;     // NULL until the call's first byte
    text unnamed;                  // all the call's text, until it has a name
    call_reader call;
} reply_reader;

// Whether a control token that is spelled so means anything to a reader.
bool reader_knows_bracket(span spelling);

// The end of the prompt, which may open a thought.
void reader_follow(reply_reader *self, span prompt);

void reader_add(reply_reader *self, span bytes);
void reader_finish(reply_reader *self, bool is_whole);
void reader_free(reply_reader *self);
