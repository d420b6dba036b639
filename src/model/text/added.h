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

typedef enum added_set {
    ADDED_PLAIN,      // the tokens that are looked for before the normalizers
    ADDED_NORMALIZED, // and after them
    ADDED_IN_CHAT,    // the first, and all control tokens: normalizers lose track of origins
} added_set;

assay_status added_gather(added_tokens *self, const vocabulary *tokens, const step_list *steps,
                          added_set set, assay_error *error);
void added_free(added_tokens *self);

typedef struct added_match {
    int32_t id;        // NO_TOKEN: there is none, and `start` and `end` are the end of the text
    size_t start, end; // with any white space that the token takes
} added_match;

// Where text may spell control tokens.
typedef struct trust {
    bool allows_control, refuses_markers;
    const char *origins; // NULL: anywhere; otherwise a text_origin for each byte of the subject
} trust;

// The next token from `offset` on. Control tokens that are not allowed are passed over.
added_match added_find(const added_tokens *self, const vocabulary *tokens, span subject,
                       size_t offset, trust trusted);
