// Finding added and control tokens in text: the leftmost, and there the longest.
#pragma once

#include "model/text/steps.h"
#include "model/text/vocabulary.h"

typedef struct added_entry {
    span spelling;
    int32_t id;
} added_entry;

typedef struct added_tokens {
    added_entry *entries; // in order of spelling
    size_t count;
    text spellings;
    bool first_bytes[256];
} added_tokens;

// Gathers the tokens that are looked for before the normalizers, or else those after them.
assay_status added_gather(added_tokens *self, const vocabulary *tokens, const step_list *steps,
                          bool normalized, assay_error *error);
void added_free(added_tokens *self);

typedef struct added_match {
    int32_t id;        // NO_TOKEN: there is none, and `start` and `end` are the end of the text
    size_t start, end; // with any white space that the token takes
} added_match;

// The next token from `offset` on. Unless `allows_control`, control tokens are passed over.
added_match added_find(const added_tokens *self, const vocabulary *tokens, span subject,
                       size_t offset, bool allows_control);
