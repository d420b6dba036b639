// Byte-pair encoding: one word to tokens.
#pragma once

#include <assay/tokenizer.h>

#include "model/text/merges.h"
#include "model/text/unicode.h"

typedef struct bpe_model {
    vocabulary vocabulary;
    merge_list merges;
    bool merges_by_score;   // SentencePiece's way: any pair that spells a token, and no list
    bool keeps_whole_words; // a word that is a token is not built up by merges
    bool fuses_unknown;     // characters in a row that have no token share one `unknown`
    int32_t unknown;        // NO_TOKEN: such characters are left out

    // Set by bpe_prepare.
    int32_t byte_tokens[256];
    int32_t character_tokens[SPELLING_END];
} bpe_model;

// Call this when the tokens have their final kinds.
assay_status bpe_prepare(bpe_model *self, assay_error *error);
void bpe_free(bpe_model *self);

// The value of a token spelled like "<0x0A>"; -1 for any other.
int bpe_byte_of(span spelling);

// Memory that one word leaves for the next. Zero is valid.
typedef struct bpe_scratch {
    void *memory;
    size_t word_bytes;
} bpe_scratch;

// Appends the tokens of a word of valid UTF-8. None is a control token, unless it is `unknown`.
assay_status bpe_encode(const bpe_model *self, span word, bpe_scratch *scratch,
                        assay_tokens *tokens, assay_error *error);

assay_status tokens_add(assay_tokens *tokens, int32_t id, assay_error *error);
