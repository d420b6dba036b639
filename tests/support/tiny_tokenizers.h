// Tokenizers small enough to follow by hand. In both, the ids 0 to 255 are the bytes.
#pragma once

#include <assay/tokenizer.h>
#include <jansson.h>

#include "support/temporary.h"
#include "support/testing.h"

// 256 "ab", 257 "bc", 258 "abc", 259 " a", 260 "aa", 261 "aaaa", and 262 "cab", which no merge
// makes; the control tokens 263 <|im_start|> and 264 <|im_end|>; and 265 <think>.
json_t *tiny_byte_level(void);

// As in Llama 2: 256 <unk>, 257 <s>, 258 </s>, 259 "▁", 260 "a", 261 "b", 262 "ab", 263 "▁a",
// 264 "▁ab" and 265 "é".
json_t *tiny_sentencepiece(void);

// Writes tokenizer.json, with `changes` merged into it, and frees `described`. In `changes` and in
// `settings`, which becomes tokenizer_config.json, ' stands for " and ` for '.
test_path write_tokenizer(const char *folder, json_t *described, const char *changes,
                          const char *settings);

// It stays open until the next call, which may be with NULL.
assay_tokenizer *open_tokenizer(const char *path);

// Of that tokenizer, as "97 256". Valid until the next call of either.
const char *ids_of(const char *string, unsigned flags);
const char *list_ids(const assay_tokens *tokens);
