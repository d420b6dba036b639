// The tokens, spelled as in their file: by id, and by text.
#pragma once

#include "model/text/span.h"

enum { NO_TOKEN = -1, MOST_TOKENS = 1 << 22 };

typedef enum token_kind {
    TOKEN_UNUSED,  // padding, or a gap between ids
    TOKEN_NORMAL,  // comes of merging
    TOKEN_BYTE,    // "<0x0A>", for characters that have no token
    TOKEN_ADDED,   // found whole in the text, before any merging
    TOKEN_CONTROL, // likewise, but only in trusted text
} token_kind;

typedef struct token {
    uint32_t offset, length; // in the vocabulary's `spellings`
    float score;             // if there is no list of merges, the highest merges first
    token_kind kind;
    bool is_end;       // its files say so
    bool is_usual_end; // its name does

    // Of those that are found whole:
    bool takes_space_before, takes_space_after;
    bool is_whole_word; // not found beside a letter or digit
    bool is_normalized; // looked for after the text has been normalized
    bool is_marker;     // of the chat template: like a control token, no message can spell it
} token;

typedef struct vocabulary {
    token *tokens;
    int32_t count, capacity;
    text spellings;
    size_t longest_bytes;
    int32_t *slots; // ids by the hash of their text
    size_t slot_mask;
} vocabulary;

// Ids may come in any order, but each only once.
assay_status vocabulary_add(vocabulary *self, int64_t id, span spelling, token_kind kind,
                            assay_error *error);

// vocabulary_find knows the tokens that there were at the latest call of this.
assay_status vocabulary_index(vocabulary *self, assay_error *error);
void vocabulary_free(vocabulary *self);

// The lowest id with that text, or NO_TOKEN.
int32_t vocabulary_find(const vocabulary *self, span spelling);

static inline span vocabulary_spelling(const vocabulary *self, int32_t id) {
    return (span){self->spellings.data + self->tokens[id].offset, self->tokens[id].length};
}
