#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "model/text/gguf/gguf.h"

#define FAIL_NO_NAME(error)                                                                        \
    FAIL(error, ASSAY_ERROR_UNSUPPORTED,                                                           \
         "its tokenizer's steps are none of those that Assay knows a name for, and GGUF can only " \
         "name them")

// Of those with the same steps, the first that also treats whole words alike, or else the first.
static assay_status find_preset(const assay_tokenizer *self, const preset **result,
                                assay_error *error) {
    *result = NULL;
    const preset *next;
    for (int i = 0; (next = preset_at(i)); i++) {
        step_list implied = {0};
        assay_status status = preset_add_steps(next, &implied, error);
        bool is_same = steps_equal(&self->steps, &implied);
        steps_free(&implied);
        TRY(status);
        if (is_same && next->keeps_whole_words == self->model.keeps_whole_words) {
            *result = next;
            return ASSAY_OK;
        }
        *result = is_same && !*result ? next : *result;
    }
    return *result ? ASSAY_OK : FAIL_NO_NAME(error);
}

// Spaces must become marks, and one mark may go in front. Nothing else may happen.
static assay_status check_sentencepiece(const assay_tokenizer *self, bool *prepends,
                                        assay_error *error) {
    bool has_marked = false;
    *prepends = false;
    for (const step *next = self->steps.steps; next < self->steps.steps + self->steps.count;
         next++) {
        bool seeks_space =
            next->pattern && span_equals(pattern_source(next->pattern), span_of(" "));
        bool writes_mark = span_equals(span_of_text(&next->content), span_of(SPACE_MARK));
        bool splits_nothing =
            next->kind == STEP_SPLIT && seeks_space && has_marked && !next->is_inverted;
        if (next->kind == STEP_REPLACE && seeks_space && writes_mark)
            has_marked = true;
        else if (next->kind == STEP_PREPEND && writes_mark && !*prepends)
            *prepends = true;
        else if (!splits_nothing)
            return FAIL_NO_NAME(error);
    }
    return has_marked && !self->model.keeps_whole_words ? ASSAY_OK : FAIL_NO_NAME(error);
}

static gguf_token_type type_of(const assay_tokenizer *self, int64_t id) {
    const vocabulary *tokens = &self->model.vocabulary;
    if (id == self->model.unknown)
        return TYPE_UNKNOWN;
    switch (id < tokens->count ? tokens->tokens[id].kind : TOKEN_UNUSED) {
    case TOKEN_NORMAL: return TYPE_NORMAL;
    case TOKEN_BYTE: return TYPE_BYTE;
    case TOKEN_CONTROL: return TYPE_CONTROL;
    case TOKEN_ADDED: {
        // Gemma's runs of spaces. llama.cpp would print the marks of a user-defined token.
        bool has_marks = span_contains(vocabulary_spelling(tokens, (int32_t)id), SPACE_MARK);
        return has_marks && !self->spells_bytes ? TYPE_NORMAL : TYPE_USER_DEFINED;
    }
    default: return TYPE_UNUSED;
    }
}

static void write_tokens(const assay_tokenizer *self, int64_t count, gguf_header *out) {
    gguf_put_array(out, KEY("tokens"), GGUF_STRING, (size_t)count);
    for (int64_t id = 0; id < count; id++) {
        char padding[32];
        span spelling = {padding, 0};
        if (type_of(self, id) == TYPE_UNUSED)
            spelling.length = (size_t)snprintf(padding, sizeof padding, "[PAD%" PRId64 "]", id);
        else
            spelling = vocabulary_spelling(&self->model.vocabulary, (int32_t)id);
        gguf_put_string(out, spelling.data, spelling.length);
    }
    gguf_put_array(out, KEY("token_type"), GGUF_I32, (size_t)count);
    for (int64_t id = 0; id < count; id++)
        gguf_put_32_bits(out, type_of(self, id));
}

static assay_status write_merges(const assay_tokenizer *self, gguf_header *out,
                                 assay_error *error) {
    const merge_list *list = &self->model.merges;
    gguf_put_array(out, KEY("merges"), GGUF_STRING, (size_t)list->count);
    text line = {0};
    for (int32_t rank = 0; rank < list->count; rank++) {
        line.length = 0;
        text_add_span(&line, vocabulary_spelling(&self->model.vocabulary, list->merges[rank].left));
        text_add_span(&line, span_of(" "));
        text_add_span(&line,
                      vocabulary_spelling(&self->model.vocabulary, list->merges[rank].right));
        gguf_put_string(out, line.data, line.length);
    }
    bool failed = line.failed;
    text_free(&line);
    return failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

static assay_status write_byte_level(const assay_tokenizer *self, gguf_header *out,
                                     assay_error *error) {
    const preset *same;
    TRY(find_preset(self, &same, error));
    gguf_add_string(out, KEY("model"), "gpt2");
    gguf_add_string(out, KEY("pre"), same->name);
    return write_merges(self, out, error);
}

// llama.cpp begins every text of that model with a token.
static bool is_like_gemma4(const assay_tokenizer *self) {
    return vocabulary_find(&self->model.vocabulary, span_of("<|turn>")) != NO_TOKEN &&
           self->declared_begin != NO_TOKEN;
}

// A token's score is minus the rank of the first merge that makes it.
static assay_status write_sentencepiece(const assay_tokenizer *self, int64_t count,
                                        gguf_header *out, assay_error *error) {
    bool prepends;
    TRY(check_sentencepiece(self, &prepends, error));
    gguf_add_flag(out, KEY("add_space_prefix"), prepends);
    if (!prepends && is_like_gemma4(self)) {
        gguf_add_string(out, KEY("model"), "gemma4");
        return write_merges(self, out, error);
    }
    gguf_add_string(out, KEY("model"), "llama");
    gguf_add_string(out, KEY("pre"), "default");
    const merge_list *list = &self->model.merges;
    int32_t *places = calloc((size_t)self->model.vocabulary.count, sizeof *places); // rank + 1
    if (!places)
        return FAIL_NO_MEMORY(error);
    for (int32_t rank = list->count - 1; rank >= 0; rank--)
        places[list->merges[rank].result] = rank + 1;
    gguf_put_array(out, KEY("scores"), GGUF_F32, (size_t)count);
    for (int64_t id = 0; id < count; id++) {
        bool is_made = id < self->model.vocabulary.count && places[id] > 0;
        gguf_put_float(out, (float)(is_made ? 1 - places[id] : -list->count));
    }
    free(places);
    return ASSAY_OK;
}

static bool is_declared_end(const assay_tokenizer *self, int32_t id, int64_t count) {
    return id < count && self->model.vocabulary.tokens[id].is_end;
}

// llama.cpp has keys for only three ends. Assay and Ollama also read a list of them all.
static void write_end_list(const assay_tokenizer *self, int64_t count, gguf_header *out) {
    size_t ends = 0;
    for (int32_t id = 0; id < self->info.token_count; id++)
        ends += is_declared_end(self, id, count);
    if (ends < 2)
        return;
    gguf_put_array(out, KEY("eos_token_ids"), GGUF_I32, ends);
    for (int32_t id = 0; id < self->info.token_count; id++)
        if (is_declared_end(self, id, count))
            gguf_put_32_bits(out, (uint32_t)id);
}

// An end that has no key yet, and that llama.cpp would not know by its name.
static int32_t find_other_end(const assay_tokenizer *self, int64_t count, int32_t taken) {
    for (int32_t id = 0; id < self->info.token_count; id++)
        if (is_declared_end(self, id, count) && !self->model.vocabulary.tokens[id].is_usual_end &&
            id != self->declared_end && id != taken)
            return id;
    return NO_TOKEN;
}

static void write_special_tokens(const assay_tokenizer *self, int64_t count, gguf_header *out) {
    int32_t begin = self->info.begin_token;
    int32_t turn_end = self->chat.turn_end != NO_TOKEN ? self->chat.turn_end
                                                       : find_other_end(self, count, NO_TOKEN);
    int32_t other_end = find_other_end(self, count, turn_end);
    const struct {
        const char *key;
        int32_t id;
    } named[] = {{KEY("bos_token_id"), begin == NO_TOKEN ? self->declared_begin : begin},
                 {KEY("eos_token_id"), self->declared_end},
                 {KEY("eot_token_id"), turn_end},
                 {KEY("eom_token_id"), other_end},
                 {KEY("unknown_token_id"), self->model.unknown}};
    for (int i = 0; i < COUNT_OF(named); i++)
        if (named[i].id != NO_TOKEN && named[i].id < count)
            gguf_add_integer(out, named[i].key, named[i].id);
    write_end_list(self, count, out);
    gguf_add_flag(out, KEY("add_bos_token"), begin != NO_TOKEN);
}

static void write_template(const char *key, const text *source, gguf_header *out) {
    if (source->length == 0)
        return;
    gguf_put_key(out, key, GGUF_STRING);
    gguf_put_string(out, source->data, source->length);
}

// A tokenizer that is shared with a model of images has control tokens that this one cannot take.
static assay_status check_count(const assay_tokenizer *self, int64_t count, assay_error *error) {
    if (count > MOST_TOKENS)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "it has more than %d tokens", MOST_TOKENS);
    for (int64_t id = count; id < self->info.token_count; id++)
        if ((type_of(self, id) != TYPE_CONTROL && type_of(self, id) != TYPE_UNUSED) ||
            id == self->info.begin_token)
            return FAIL(error, ASSAY_ERROR_FILE,
                        "its tokenizer has %d tokens, but its embedding has %" PRId64 " rows",
                        self->info.token_count, count);
    return ASSAY_OK;
}

// llama.cpp aborts on two tokens of one spelling, and reads a spelling only up to a zero byte.
static assay_status check_spellings(const vocabulary *tokens, assay_error *error) {
    for (int32_t id = 0; id < tokens->count; id++) {
        span spelling = vocabulary_spelling(tokens, id);
        if (spelling.length > 1 && memchr(spelling.data, 0, spelling.length))
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "token %d has a zero byte in it, which llama.cpp cannot read", id);
        if (spelling.length > 0 && vocabulary_find(tokens, spelling) != id)
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "two tokens are spelled '%.*s', which llama.cpp cannot read",
                        SPAN_SHOWN(spelling));
    }
    return ASSAY_OK;
}

assay_status tokenizer_write_gguf(const assay_tokenizer *self, int64_t token_count,
                                  gguf_header *out, assay_error *error) {
    if (!self) {
        gguf_add_string(out, KEY("model"), "none");
        return ASSAY_OK;
    }
    TRY(check_count(self, token_count, error));
    TRY(check_spellings(&self->model.vocabulary, error));
    TRY(self->spells_bytes ? write_byte_level(self, out, error)
                           : write_sentencepiece(self, token_count, out, error));
    write_tokens(self, token_count, out);
    write_special_tokens(self, token_count, out);
    write_template(TEMPLATE_KEY, &self->chat.source, out);
    write_template(TOOL_TEMPLATE_KEY, &self->chat.tool_source, out);
    return ASSAY_OK;
}
