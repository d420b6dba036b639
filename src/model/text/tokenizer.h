// A tokenizer's parts. Text passes through them in this order: added tokens, normalizers,
// normalized added tokens, pre-tokenizers, the model.
#pragma once

#include <stdatomic.h>

#include "files/gguf_header.h"
#include "model/text/added.h"
#include "model/text/bpe.h"
#include "model/text/chat.h"
#include "model/text/unicode.h"

struct assay_tokenizer {
    atomic_int holders; // its owner, its decoders, and engines

    // The loader sets these, and marks the tokens that its file says are ends.
    assay_tokenizer_info info; // its `begin_token`
    step_list steps;
    bpe_model model;
    chat_setup chat;
    int32_t declared_begin, declared_end; // the file's "bos" and "eos", or NO_TOKEN
    bool drops_first_space;               // when decoding

    // These follow from them.
    bool spells_bytes; // otherwise the tokens are text, with U+2581 for a space
    added_tokens added, added_normalized, added_in_chat;
};

// Adds a holder, who ends with assay_tokenizer_close.
assay_tokenizer *tokenizer_retain(const assay_tokenizer *self);

// `path` is a tokenizer.json. The files of settings beside it are read too.
assay_status tokenizer_load_json(assay_tokenizer *self, const char *path, assay_error *error);
assay_status tokenizer_load_gguf(assay_tokenizer *self, const gguf_metadata *metadata,
                                 assay_error *error);

void tokenizer_mark_usual_ends(vocabulary *tokens);

// Lists exactly `token_count` tokens, since llama.cpp wants one for each row of the embedding.
// `self` was loaded from JSON, or is NULL for a model that has none.
assay_status tokenizer_write_gguf(const assay_tokenizer *self, int64_t token_count,
                                  gguf_header *out, assay_error *error);

// Only text that is FROM_TEMPLATE can spell a control token.
assay_status tokenizer_encode_rendered(const assay_tokenizer *self, const jinja_output *rendered,
                                       assay_tokens *tokens, assay_error *error);
