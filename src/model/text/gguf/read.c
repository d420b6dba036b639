#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "model/text/gguf/gguf.h"

static span span_of_gguf(gguf_string string) {
    return (span){string.data, string.length};
}

// These two leave the result as it is if the key is missing.
static assay_status read_flag(const gguf_metadata *metadata, const char *key, bool *flag,
                              assay_error *error) {
    int64_t value = *flag;
    if (gguf_find(metadata, key))
        TRY(gguf_get_integer(metadata, key, &value, error));
    *flag = value != 0;
    return ASSAY_OK;
}

static assay_status read_id(const gguf_metadata *metadata, const char *key,
                            const vocabulary *tokens, int32_t *id, assay_error *error) {
    if (!gguf_find(metadata, key))
        return ASSAY_OK;
    int64_t value;
    TRY(gguf_get_integer(metadata, key, &value, error));
    if (value < 0 || value >= tokens->count)
        return FAIL(error, ASSAY_ERROR_FILE, "%s is %" PRId64 ", but there are %d tokens", key,
                    value, tokens->count);
    *id = (int32_t)value;
    return ASSAY_OK;
}

static assay_status get_one_per_token(const gguf_metadata *metadata, const char *key,
                                      gguf_kind kind, size_t count, gguf_array *array,
                                      assay_error *error) {
    TRY(gguf_get_array(metadata, key, kind, array, error));
    if (array->count != count)
        return FAIL(error, ASSAY_ERROR_FILE, "%s has %zu values for %zu tokens", key, array->count,
                    count);
    return ASSAY_OK;
}

static assay_status read_tokens(bpe_model *self, const gguf_metadata *metadata,
                                assay_error *error) {
    static const token_kind kinds[] = {
        [TYPE_NORMAL] = TOKEN_NORMAL,   [TYPE_UNKNOWN] = TOKEN_CONTROL,
        [TYPE_CONTROL] = TOKEN_CONTROL, [TYPE_USER_DEFINED] = TOKEN_ADDED,
        [TYPE_UNUSED] = TOKEN_UNUSED,   [TYPE_BYTE] = TOKEN_BYTE,
    };
    gguf_array spellings, types;
    TRY(gguf_get_array(metadata, KEY("tokens"), GGUF_STRINGS, &spellings, error));
    // Without the types, control tokens could not be kept out of a user's text.
    TRY(get_one_per_token(metadata, KEY("token_type"), GGUF_INTEGERS, spellings.count, &types,
                          error));
    for (size_t id = 0; id < spellings.count; id++) {
        int64_t type = gguf_next_integer(&types);
        if (type < TYPE_NORMAL || type >= COUNT_OF(kinds))
            return FAIL(error, ASSAY_ERROR_FILE, "token %zu has the unknown type %" PRId64, id,
                        type);
        span spelling = span_of_gguf(gguf_read_string(&spellings.elements));
        TRY(vocabulary_add(&self->vocabulary, (int64_t)id, spelling, kinds[type], error));
    }
    return vocabulary_index(&self->vocabulary, error);
}

static assay_status find_preset(const gguf_metadata *metadata, const vocabulary *tokens,
                                const preset **result, assay_error *error) {
    gguf_string name = {"default", strlen("default")};
    if (gguf_find(metadata, KEY("pre")))
        TRY(gguf_get_string(metadata, KEY("pre"), &name, error));
    // The first files of Llama 3, which Ollama still serves, do not name theirs.
    if (gguf_string_is(name, "default") && vocabulary_find(tokens, span_of("<|eot_id|>")) == 128009)
        name = (gguf_string){"llama-bpe", strlen("llama-bpe")};
    else
        TRY(gguf_get_string(metadata, KEY("pre"), &name, error));
    char known[256] = "";
    for (int i = 0; (*result = preset_at(i)); i++) {
        if (gguf_string_is(name, (*result)->name))
            return ASSAY_OK;
        string_append_item(known, sizeof known, (*result)->name);
    }
    return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                "the pre-tokenizer '%.*s' is not supported; these are: %s", SPAN_SHOWN(name),
                known);
}

static assay_status read_merges(bpe_model *self, const gguf_metadata *metadata,
                                assay_error *error) {
    gguf_array lines;
    TRY(gguf_get_array(metadata, KEY("merges"), GGUF_STRINGS, &lines, error));
    for (size_t i = 0; i < lines.count; i++)
        TRY(merges_add_line(&self->merges, &self->vocabulary,
                            span_of_gguf(gguf_read_string(&lines.elements)), error));
    return ASSAY_OK;
}

static assay_status read_byte_level(assay_tokenizer *self, const gguf_metadata *metadata,
                                    bool *begins_text, assay_error *error) {
    const preset *chosen;
    TRY(find_preset(metadata, &self->model.vocabulary, &chosen, error));
    TRY(preset_add_steps(chosen, &self->steps, error));
    self->model.keeps_whole_words = chosen->keeps_whole_words;
    *begins_text = chosen->begins_text;
    return read_merges(&self->model, metadata, error);
}

// As Phi-3's tokenizer.json says, and llama.cpp knows by the model's name.
static void strip_after_markers(vocabulary *tokens) {
    for (int32_t id = 0; id < tokens->count; id++) {
        span spelling = vocabulary_spelling(tokens, id);
        tokens->tokens[id].takes_space_after = span_starts_with(spelling, span_of("<|")) &&
                                               !span_equals(spelling, span_of("<|endoftext|>"));
    }
}

static assay_status read_scores(bpe_model *model, const gguf_metadata *metadata,
                                assay_error *error) {
    gguf_array scores;
    TRY(get_one_per_token(metadata, KEY("scores"), GGUF_NUMBERS, (size_t)model->vocabulary.count,
                          &scores, error));
    for (int32_t id = 0; id < model->vocabulary.count; id++) {
        model->vocabulary.tokens[id].score = (float)gguf_next_number(&scores);
        if (isnan(model->vocabulary.tokens[id].score))
            return FAIL(error, ASSAY_ERROR_FILE, "the score of token %d is not a number", id);
    }
    model->merges_by_score = true;
    return ASSAY_OK;
}

// Gemma 4's files have a list of merges, and scores that mean nothing.
static assay_status read_sentencepiece(assay_tokenizer *self, const gguf_metadata *metadata,
                                       bool has_merges, assay_error *error) {
    bpe_model *model = &self->model;
    TRY((has_merges ? read_merges : read_scores)(model, metadata, error));
    model->fuses_unknown = true;
    model->unknown = vocabulary_find(&model->vocabulary, span_of("<unk>"));
    TRY(read_id(metadata, KEY("unknown_token_id"), &model->vocabulary, &model->unknown, error));
    self->declared_begin = vocabulary_find(&model->vocabulary, span_of("<s>"));

    bool squeezes_spaces = false;
    TRY(read_flag(metadata, KEY("remove_extra_whitespaces"), &squeezes_spaces, error));
    if (squeezes_spaces || gguf_find(metadata, KEY("precompiled_charsmap")))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is not supported",
                    squeezes_spaces ? KEY("remove_extra_whitespaces")
                                    : KEY("precompiled_charsmap"));
    // Gemma puts no space in front of a text, and Ollama's files of it do not say so.
    gguf_string family = {"", 0};
    gguf_get_string(metadata, "general.architecture", &family, NULL);
    if (gguf_string_is(family, "phi3"))
        strip_after_markers(&model->vocabulary);
    self->drops_first_space =
        !has_merges && !gguf_string_is(family, "gemma3") && !gguf_string_is(family, "gemma4");
    TRY(read_flag(metadata, KEY("add_space_prefix"), &self->drops_first_space, error));
    if (self->drops_first_space)
        TRY(steps_add(&self->steps, (step){STEP_PREPEND},
                      (step_strings){.content = span_of(SPACE_MARK)}, error));
    TRY(steps_add_mark_spaces(&self->steps, error));
    self->steps.normalizer_count = self->steps.count;
    return ASSAY_OK;
}

// Ollama's key for all the ends. An id with no token can end nothing.
static assay_status read_end_list(vocabulary *tokens, const gguf_metadata *metadata,
                                  assay_error *error) {
    gguf_array ids = {0};
    if (gguf_find(metadata, KEY("eos_token_ids")))
        TRY(gguf_get_array(metadata, KEY("eos_token_ids"), GGUF_INTEGERS, &ids, error));
    for (size_t i = 0; i < ids.count; i++) {
        int64_t id = gguf_next_integer(&ids);
        if (id >= 0 && id < tokens->count)
            tokens->tokens[id].is_end = true;
    }
    return ASSAY_OK;
}

// Steps that llama.cpp can be asked for, beyond those that the tokenizer's name implies.
static assay_status check_no_further_steps(const assay_tokenizer *self,
                                           const gguf_metadata *metadata, assay_error *error) {
    static const char *const flags[] = {KEY("add_eos_token"), KEY("normalizer.lowercase"),
                                        KEY("normalizer.strip_accents"), KEY("normalizer.nfc")};
    bool composes = self->steps.count > 0 && self->steps.steps[0].kind == STEP_NORMAL_FORM;
    for (int i = 0; i < COUNT_OF(flags) - composes; i++) {
        bool is_on = false;
        TRY(read_flag(metadata, flags[i], &is_on, error));
        if (is_on)
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is not supported", flags[i]);
    }
    const char *key = KEY("metaspace.prepend_scheme");
    gguf_string scheme = {"never", strlen("never")};
    if (gguf_find(metadata, key))
        TRY(gguf_get_string(metadata, key, &scheme, error));
    return gguf_string_is(scheme, "never")
               ? ASSAY_OK
               : FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is not supported", key);
}

static assay_status read_special_tokens(assay_tokenizer *self, const gguf_metadata *metadata,
                                        bool begins_text, assay_error *error) {
    static const char *const other_ends[] = {KEY("eot_token_id"), KEY("eom_token_id")};
    vocabulary *tokens = &self->model.vocabulary;
    TRY(read_id(metadata, KEY("bos_token_id"), tokens, &self->declared_begin, error));
    TRY(read_id(metadata, KEY("eos_token_id"), tokens, &self->declared_end, error));
    for (int i = 0; i < COUNT_OF(other_ends); i++) {
        int32_t id = NO_TOKEN;
        TRY(read_id(metadata, other_ends[i], tokens, &id, error));
        if (id != NO_TOKEN)
            tokens->tokens[id].is_end = true;
    }
    TRY(read_end_list(tokens, metadata, error));
    TRY(read_flag(metadata, KEY("add_bos_token"), &begins_text, error));
    if (begins_text && self->declared_begin == NO_TOKEN)
        return FAIL(error, ASSAY_ERROR_FILE, "its metadata has no %s", KEY("bos_token_id"));
    self->info.begin_token = begins_text ? self->declared_begin : NO_TOKEN;
    return ASSAY_OK;
}

static assay_status read_template(const gguf_metadata *metadata, const char *key, text *out,
                                  assay_error *error) {
    gguf_string source = {0};
    if (gguf_find(metadata, key))
        TRY(gguf_get_string(metadata, key, &source, error));
    text_add_span(out, span_of_gguf(source));
    return ASSAY_OK;
}

static assay_status read_chat_setup(assay_tokenizer *self, const gguf_metadata *metadata,
                                    assay_error *error) {
    self->chat.begins_text = true; // as in llama.cpp, for which Unsloth takes it out of templates
    TRY(read_template(metadata, TEMPLATE_KEY, &self->chat.source, error));
    TRY(read_template(metadata, TOOL_TEMPLATE_KEY, &self->chat.tool_source, error));
    const vocabulary *tokens = &self->model.vocabulary;
    int32_t padding = NO_TOKEN;
    read_id(metadata, KEY("padding_token_id"), tokens, &padding, NULL); // some files have -1
    return padding == NO_TOKEN ? ASSAY_OK
                               : chat_name_token(&self->chat, "pad_token",
                                                 vocabulary_spelling(tokens, padding), error);
}

assay_status tokenizer_load_gguf(assay_tokenizer *self, const gguf_metadata *metadata,
                                 assay_error *error) {
    gguf_string model = {"none", strlen("none")};
    if (gguf_find(metadata, KEY("model")) || gguf_find(metadata, KEY("tokens")))
        TRY(gguf_get_string(metadata, KEY("model"), &model, error));
    if (gguf_string_is(model, "none") || gguf_string_is(model, "no_vocab"))
        return FAIL(error, ASSAY_ERROR_NO_TOKENIZER, "it has no tokenizer");
    bool is_byte_level = gguf_string_is(model, "gpt2"), begins_text = true;
    bool is_gemma4 = gguf_string_is(model, "gemma4");
    if (!is_byte_level && !is_gemma4 && !gguf_string_is(model, "llama"))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "the tokenizer '%.*s' is not supported; gpt2, llama and gemma4 are",
                    SPAN_SHOWN(model));
    TRY(read_tokens(&self->model, metadata, error));
    TRY(is_byte_level ? read_byte_level(self, metadata, &begins_text, error)
                      : read_sentencepiece(self, metadata, is_gemma4, error));
    TRY(check_no_further_steps(self, metadata, error));
    TRY(read_special_tokens(self, metadata, begins_text, error));
    if (is_gemma4) // as in llama.cpp: early files say that it has none, and the model needs it
        self->info.begin_token = self->declared_begin;
    return read_chat_setup(self, metadata, error);
}
