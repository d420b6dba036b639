// Strings and numbers, for JSON that is written as text. Answers are, since a tree of one with
// log-probabilities would take ten times the memory.
#pragma once

#include "base/text.h"

// With its quotes, and nothing that any reader takes for the end of a line. If it is not valid
// UTF-8, each byte beyond ASCII is shown as \xNN, as OpenAI shows part of a character.
void json_text_add_bytes(text *out, const char *data, size_t bytes);
void json_text_add_string(text *out, const char *string);

// JSON has no infinity, so a token that is impossible has OpenAI's −9999.
void json_text_add_logprob(text *out, float logprob);

// Puts a comma after the items that a list has so far.
void json_text_separate(text *items);

// Appends all of `from`, and leaves that empty.
void json_text_move(text *out, text *from);
