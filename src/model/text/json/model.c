// The vocabulary, the added tokens and the merges.
#include "base/sizes.h"
#include "model/text/json/json.h"

static assay_status check_options(const json_t *model, assay_error *error) {
    if (!json_is_object(model))
        return FAIL(error, ASSAY_ERROR_FILE, "it has no \"model\", so it is not a tokenizer");
    if (member(model, "type") && !member_is(model, "type", "BPE")) // old files leave it out
        return FAIL_UNKNOWN(error, "model", string_member(model, "type"));
    if (json_number_value(member(model, "dropout")) != 0)
        return FAIL_UNKNOWN(error, "option", "dropout");
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (int i = 0; i < COUNT_OF(affixes); i++)
        if (*string_member(model, affixes[i]))
            return FAIL_UNKNOWN(error, "option", affixes[i]);
    return ASSAY_OK;
}

static assay_status read_vocabulary(vocabulary *tokens, scanner *in, bool has_bytes, text *scratch,
                                    assay_error *error) {
    for (size_t i = 0; scanner_has_item(in, '{', i); i++) {
        span spelling = scanner_string(in, scratch);
        scanner_expect(in, ':');
        int64_t id = scanner_integer(in);
        TRY(scanner_status(in, error));
        token_kind kind = has_bytes && bpe_byte_of(spelling) >= 0 ? TOKEN_BYTE : TOKEN_NORMAL;
        TRY(vocabulary_add(tokens, id, spelling, kind, error));
    }
    return scanner_status(in, error);
}

static assay_status read_added_token(vocabulary *tokens, const json_t *entry, assay_error *error) {
    span spelling = span_of_json(member(entry, "content"));
    if (!spelling.data || !json_is_integer(member(entry, "id")))
        return FAIL(error, ASSAY_ERROR_FILE, "an added token lacks its \"id\" or its \"content\"");
    int64_t id = json_integer_value(member(entry, "id"));
    bool is_listed = id >= 0 && id < tokens->count && tokens->tokens[id].length > 0 &&
                     span_equals(vocabulary_spelling(tokens, (int32_t)id), spelling);
    if (!is_listed)
        TRY(vocabulary_add(tokens, id, spelling, TOKEN_ADDED, error));
    json_read_token_flags(&tokens->tokens[id], entry);
    return ASSAY_OK;
}

// Each is either "left right" or ["left", "right"].
static assay_status read_merges(bpe_model *self, scanner *in, text *scratch, assay_error *error) {
    for (size_t i = 0; scanner_has_item(in, '[', i); i++) {
        if (!scanner_sees(in, '[')) {
            span line = scanner_string(in, &scratch[0]);
            TRY(scanner_status(in, error));
            TRY(merges_add_line(&self->merges, &self->vocabulary, line, error));
            continue;
        }
        scanner_expect(in, '[');
        span left = scanner_string(in, &scratch[0]);
        scanner_expect(in, ',');
        span right = scanner_string(in, &scratch[1]);
        scanner_expect(in, ']');
        TRY(scanner_status(in, error));
        TRY(merges_add(&self->merges, &self->vocabulary, left, right, error));
    }
    return scanner_status(in, error);
}

static assay_status read_lists(bpe_model *self, const json_t *root, model_lists *lists,
                               text *scratch, assay_error *error) {
    bool has_bytes = json_is_true(member(member(root, "model"), "byte_fallback"));
    TRY(read_vocabulary(&self->vocabulary, &lists->vocabulary, has_bytes, scratch, error));
    const json_t *added = member(root, "added_tokens");
    if (added && !json_is_array(added))
        return FAIL(error, ASSAY_ERROR_FILE, "\"added_tokens\" is not an array");
    for (size_t i = 0; i < json_array_size(added); i++)
        TRY(read_added_token(&self->vocabulary, json_array_get(added, i), error));
    TRY(vocabulary_index(&self->vocabulary, error));
    return read_merges(self, &lists->merges, scratch, error);
}

assay_status json_read_model(bpe_model *self, const json_t *root, model_lists lists,
                             assay_error *error) {
    const json_t *model = member(root, "model");
    TRY(check_options(model, error));
    if (!lists.vocabulary.source.data || !lists.merges.source.data)
        return FAIL(error, ASSAY_ERROR_FILE, "its model lacks \"vocab\" or \"merges\"");
    text scratch[2] = {0};
    assay_status status = read_lists(self, root, &lists, scratch, error);
    if (scratch[0].failed || scratch[1].failed)
        status = FAIL_NO_MEMORY(error);
    text_free(&scratch[0]);
    text_free(&scratch[1]);
    TRY(status);

    self->keeps_whole_words = json_is_true(member(model, "ignore_merges"));
    self->fuses_unknown = json_is_true(member(model, "fuse_unk"));
    span unknown = span_of_json(member(model, "unk_token"));
    if (unknown.data)
        self->unknown = vocabulary_find(&self->vocabulary, unknown);
    if (unknown.data && self->unknown == NO_TOKEN)
        return FAIL(error, ASSAY_ERROR_FILE, "its unk_token, '%.*s', is not in the vocabulary",
                    SPAN_SHOWN(unknown));
    return ASSAY_OK;
}
