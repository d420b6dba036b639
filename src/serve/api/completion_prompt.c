// A completion's prompts: texts, or token ids.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "serve/api/request.h"

assay_status request_read_ids(const served_model *model, const char *key, const json_t *list,
                              int32_t *ids, api_fault *fault) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        int64_t id;
        if (!value_read_whole(json_array_get(list, i), &id) || id < 0 || id >= model->vocab)
            return REFUSE_FIELD(fault, key,
                                "has something at index %zu that is no token id from 0 to %" PRId64,
                                i, model->vocab - 1);
        ids[i] = (int32_t)id;
    }
    return ASSAY_OK;
}

static assay_status encode_prompt(const served_model *model, const fields *body,
                                  const json_t *prompt, assay_tokens *tokens) {
    if (!model->tokenizer)
        return REFUSE_FEATURE(body->fault, "prompt",
                              "must be token ids, since the model has no tokenizer");
    bool begins = true;
    TRY(field_read_flag(body, "add_special_tokens", &begins));
    unsigned flags = (begins ? ASSAY_ENCODE_BEGIN : 0) |
                     (model->takes_control_tokens ? ASSAY_ENCODE_CONTROL : 0);
    TRY(assay_tokenizer_encode(model->tokenizer, json_string_value(prompt),
                               json_string_length(prompt), flags, tokens, &body->fault->error));
    bool has_own_beginning =
        begins && tokens->count > 1 &&
        tokens->ids[1] == assay_tokenizer_describe(model->tokenizer)->begin_token;
    if (has_own_beginning)
        memmove(tokens->ids, tokens->ids + 1, --tokens->count * sizeof *tokens->ids);
    return ASSAY_OK;
}

static assay_status add_prompt(const served_model *model, const fields *body, const json_t *prompt,
                               api_request *self) {
    assay_tokens *tokens = &self->prompts[self->prompt_count++];
    if (json_is_string(prompt))
        return encode_prompt(model, body, prompt, tokens);
    if (!json_is_array(prompt))
        return REFUSE_FIELD(body->fault, "prompt",
                            "must be a string, an array of token ids, or an array of those");
    size_t count = json_array_size(prompt);
    *tokens = (assay_tokens){calloc(count + 1, sizeof *tokens->ids), count, count};
    return tokens->ids ? request_read_ids(model, "prompt", prompt, tokens->ids, body->fault)
                       : FAIL_NO_MEMORY(&body->fault->error);
}

assay_status request_read_prompts(const served_model *model, const fields *body,
                                  api_request *self) {
    const json_t *prompt = field_get(body, "prompt"), *first = json_array_get(prompt, 0);
    if (!json_is_string(first) && !json_is_array(first))
        return add_prompt(model, body, prompt, self);
    if (json_array_size(prompt) * (size_t)self->choices_per_prompt > MOST_CHOICES)
        return REFUSE_FIELD(body->fault, "prompt",
                            "has %zu prompts, which with n=%d is more than %d choices",
                            json_array_size(prompt), self->choices_per_prompt, MOST_CHOICES);
    for (size_t i = 0; i < json_array_size(prompt); i++)
        TRY(add_prompt(model, body, json_array_get(prompt, i), self));
    return ASSAY_OK;
}
