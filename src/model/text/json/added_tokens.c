// Added tokens. Besides those of tokenizer.json, transformers takes "added_tokens_decoder" from
// tokenizer_config.json or, if there is none, added_tokens.json. It adds them in the order of their
// ids. One that is new gets the next id, whatever id it states.
#include <stdlib.h>

#include "model/text/json/json.h"

void json_read_token_flags(token *added, const json_t *entry) {
    bool is_control = added->kind == TOKEN_CONTROL || json_is_true(member(entry, "special"));
    added->kind = is_control ? TOKEN_CONTROL : TOKEN_ADDED;
    added->takes_space_before = json_is_true(member(entry, "lstrip"));
    added->takes_space_after = json_is_true(member(entry, "rstrip"));
    added->is_whole_word = json_is_true(member(entry, "single_word"));
    added->is_normalized = json_is_true(member(entry, "normalized"));
}

typedef struct stated_token {
    double id;
    span spelling;
    const json_t *flags; // NULL in added_tokens.json
} stated_token;

static int compare_ids(const void *a, const void *b) {
    double left = ((const stated_token *)a)->id, right = ((const stated_token *)b)->id;
    return (left > right) - (left < right);
}

static stated_token stated_at(void *item, bool is_decoder) {
    const json_t *value = json_object_iter_value(item);
    const char *key = json_object_iter_key(item);
    if (is_decoder)
        return (stated_token){(double)strtoll(key, NULL, 10),
                              span_of_json(member(value, "content")), value};
    return (stated_token){json_number_value(value), span_of(key)};
}

static assay_status add(vocabulary *tokens, stated_token stated, assay_error *error) {
    if (stated.spelling.length == 0)
        return ASSAY_OK;
    int32_t id = vocabulary_find(tokens, stated.spelling);
    if (id == NO_TOKEN) {
        id = tokens->count;
        TRY(vocabulary_add(tokens, id, stated.spelling, TOKEN_NORMAL, error));
    }
    token *added = &tokens->tokens[id];
    if (!stated.flags && (added->kind == TOKEN_ADDED || added->kind == TOKEN_CONTROL))
        return ASSAY_OK; // tokenizer.json says more of it
    json_read_token_flags(added, stated.flags);
    if (!member(stated.flags, "normalized"))
        added->is_normalized = added->kind != TOKEN_CONTROL;
    return ASSAY_OK;
}

assay_status json_add_tokens(vocabulary *tokens, json_t *list, bool is_decoder,
                             assay_error *error) {
    size_t count = 0;
    stated_token *stated = calloc(json_object_size(list) + 1, sizeof *stated);
    if (!stated)
        return FAIL_NO_MEMORY(error);
    for (void *item = json_object_iter(list); item; item = json_object_iter_next(list, item))
        stated[count++] = stated_at(item, is_decoder);
    qsort(stated, count, sizeof *stated, compare_ids);
    int32_t old_count = tokens->count;
    assay_status status = ASSAY_OK;
    for (size_t i = 0; i < count && status == ASSAY_OK; i++)
        status = add(tokens, stated[i], error);
    free(stated);
    TRY(status);
    return tokens->count > old_count ? vocabulary_index(tokens, error) : ASSAY_OK;
}
