// The parts of the reader of Hugging Face's tokenizer.json.
#pragma once

#include <jansson.h>

#include "base/file.h"
#include "model/text/json/scanner.h"
#include "model/text/tokenizer.h"

#define FAIL_UNKNOWN(error, what, name)                                                            \
    FAIL(error, ASSAY_ERROR_UNSUPPORTED, "the %s '%s' is not supported", what, name)

// A file's text, past any byte-order mark.
static inline span json_source_of(const mapped_file *file) {
    span all = file->data ? (span){(const char *)file->data, file->bytes} : span_of("");
    return span_from(all, byte_order_mark_bytes(all.data, all.length));
}

// NULL for a member that is missing or null.
static inline json_t *member(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

// NULL data for anything but a string.
static inline span span_of_json(const json_t *value) {
    return (span){json_string_value(value), json_string_length(value)};
}

// "" for a member that is not a string.
static inline const char *string_member(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value ? value : "";
}

static inline bool member_is(const json_t *object, const char *key, const char *expected) {
    return strcmp(string_member(object, key), expected) == 0;
}

// `lists` are at the model's "vocab" and "merges", which `root` lacks.
typedef struct model_lists {
    scanner vocabulary, merges;
} model_lists;

assay_status json_read_model(bpe_model *self, const json_t *root, model_lists lists,
                             assay_error *error);

// added_tokens.c. A token that is a control token stays one.
void json_read_token_flags(token *added, const json_t *entry);

// `list` is "added_tokens_decoder", or else the contents of added_tokens.json. It may be NULL.
assay_status json_add_tokens(vocabulary *tokens, json_t *list, bool is_decoder, assay_error *error);

// The normalizer, the pre-tokenizer, the post-processor and the decoder.
assay_status json_read_steps(assay_tokenizer *self, const json_t *root, assay_error *error);

// The chat template and the added and special tokens, from those files that `folder` has.
assay_status json_read_settings(assay_tokenizer *self, span folder, assay_error *error);
