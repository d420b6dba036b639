// gpt-oss answers in several messages, each after a header of plain words between control tokens:
//
//     <|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes.
//
// A filter tells the headers from the rest. For plain text, it drops them, and brackets a thought
// or a call of a tool as Qwen would.
#pragma once

#include <assay/tokenizer.h>
#include <jansson.h>

#include "model/text/vocabulary.h"

enum { MOST_HEADER_BYTES = 256 };

typedef struct channel_filter {
    const vocabulary *tokens; // NULL passes all text on as it is
    bool has_begun, is_in_header;
    char header[MOST_HEADER_BYTES];
    const char *closing; // of the message that is open; or NULL
    const char *gap;     // before the next message; or NULL
    char output[2 * MOST_HEADER_BYTES];
} channel_filter;

bool channels_are_in(const vocabulary *tokens);
channel_filter channel_filter_for(const assay_tokenizer *tokenizer); // which may be NULL

typedef enum channel_role { CHANNEL_BODY, CHANNEL_HEADER, CHANNEL_HEADER_END } channel_role;

// Takes a token and its text. At a header's end, the next two tell of the message that follows.
channel_role channel_filter_read(channel_filter *self, int32_t token, span piece);
span channel_recipient(const channel_filter *self); // empty if it has none
bool channel_is_thought(const channel_filter *self);

// In place of channel_filter_read: returns what to show, which lasts until the next call.
span channel_filter_add(channel_filter *self, int32_t token, span piece);

// Likewise for what the decoder had left. Only a message that the model itself ended is closed.
span channel_filter_finish(channel_filter *self, span rest, bool is_whole);

// For an answer that goes back to the template: moves its thought from `content` to `thinking`.
assay_status channels_separate_thought(json_t *message, assay_error *error);
