// A conversation as tokens. The template's output is encoded in one piece, as transformers does it,
// except that a control token must be spelled wholly by the template.
#include "model/text/tokenizer.h"

// The prompt begins at `start`. A second token of that kind in a row is dropped.
static assay_status begin_once(const assay_tokenizer *self, assay_tokens *tokens, size_t start,
                               assay_error *error) {
    int32_t begin = self->info.begin_token;
    if (begin == NO_TOKEN)
        return ASSAY_OK;
    size_t first = start; // control token
    while (first < tokens->count &&
           self->model.vocabulary.tokens[tokens->ids[first]].kind != TOKEN_CONTROL)
        first++;
    size_t end = first;
    while (end < tokens->count && tokens->ids[end] == begin)
        end++;
    if (end > first + 1) {
        memmove(tokens->ids + first + 1, tokens->ids + end,
                (tokens->count - end) * sizeof *tokens->ids);
        tokens->count -= end - first - 1;
    } else if (end == first && self->chat.begins_text) {
        TRY(tokens_add(tokens, begin, error));
        memmove(tokens->ids + start + 1, tokens->ids + start,
                (tokens->count - start - 1) * sizeof *tokens->ids);
        tokens->ids[start] = begin;
    }
    return ASSAY_OK;
}

assay_status chat_encode(const assay_tokenizer *self, json_t *variables, assay_tokens *tokens,
                         assay_error *error) {
    size_t old_count = tokens->count;
    jinja_output output = {0};
    assay_status status = chat_render(&self->chat, variables, &output, error);
    if (status == ASSAY_OK)
        status = tokenizer_encode_rendered(self, &output, tokens, error);
    if (status == ASSAY_OK)
        status = begin_once(self, tokens, old_count, error);
    jinja_output_free(&output);
    if (status != ASSAY_OK)
        tokens->count = old_count;
    return status;
}

static assay_status check_arguments(const assay_tokenizer *tokenizer, const assay_tokens *tokens,
                                    assay_error *error) {
    return tokenizer && tokens ? ASSAY_OK
                               : REFUSE(error, "the tokenizer or the list of tokens is NULL");
}

assay_status assay_tokenizer_encode_messages(const assay_tokenizer *tokenizer,
                                             const assay_chat *chat, assay_tokens *tokens,
                                             assay_error *error) {
    TRY(check_arguments(tokenizer, tokens, error));
    json_t *variables = NULL;
    assay_status status = chat_read_request(chat, &variables, error);
    if (status == ASSAY_OK)
        status = chat_encode(tokenizer, variables, tokens, error);
    json_decref(variables);
    return status;
}

assay_status assay_tokenizer_encode_chat(const assay_tokenizer *tokenizer, const assay_turn *turns,
                                         size_t turn_count, assay_tokens *tokens,
                                         assay_error *error) {
    TRY(check_arguments(tokenizer, tokens, error));
    json_t *variables = NULL;
    assay_status status = chat_read_turns(turns, turn_count, &variables, error);
    if (status == ASSAY_OK)
        status = chat_encode(tokenizer, variables, tokens, error);
    json_decref(variables);
    return status;
}
