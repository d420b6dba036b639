// What a tokenizer learns from its template when it is opened, and the templates of models that
// come with none, as Ollama's files do.
#include "base/sizes.h"
#include "model/text/channels.h"
#include "model/text/tokenizer.h"

enum { TURN_END, MOST_MARKERS = 3, MOST_SHOWN = 7 };

typedef struct named_format {
    const char *name, *user_opening;
    const char *markers[MOST_MARKERS];
    const char *shown[MOST_SHOWN]; // control tokens that an answer must keep in its text
    const char *source;
} named_format;

static const named_format formats[] = {
    {.name = "chatml",
     .user_opening = "<|im_start|>user\n",
     .markers = {"<|im_end|>", "<|im_start|>"},
     .source = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
               "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}"},
    {.name = "llama3",
     .user_opening = "<|start_header_id|>user<|end_header_id|>",
     .markers = {"<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"},
     .source =
         "{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n"
         "{{ m.content | trim }}<|eot_id|>{% endfor %}"
         "{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' if add_generation_prompt }}"},
    {.name = "gemma",
     .user_opening = "<start_of_turn>user\n",
     .markers = {"<end_of_turn>", "<start_of_turn>"},
     .source = "{% set lead = messages[0].content + '\n\n' if messages[0].role == 'system' %}"
               "{% for m in (messages[1:] if lead else messages) %}"
               "{% if m.role != loop.cycle('user', 'assistant') %}"
               "{{ raise_exception('the user begins, and the turns alternate') }}{% endif %}"
               "<start_of_turn>{{ loop.cycle('user', 'model') }}\n"
               "{{ lead if loop.first }}{{ m.content | trim }}<end_of_turn>\n{% endfor %}"
               "{{ '<start_of_turn>model\n' if add_generation_prompt }}"},
    {.name = "gemma4",
     .user_opening = "<|turn>user\n",
     .markers = {"<turn|>", "<|turn>"},
     .shown = {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>",
               "<tool_response|>", "<|\"|>"},
     .source = "{% for m in messages %}<|turn>{{ 'model' if m.role == 'assistant' else m.role }}\n"
               "{{ m.content | trim }}<turn|>\n{% endfor %}"
               "{{ '<|turn>model\n' if add_generation_prompt }}"},
};

assay_status chat_name_token(chat_setup *self, const char *variable, span spelling,
                             assay_error *error) {
    if (!utf8_is_valid(spelling))
        return ASSAY_OK;
    self->token_names = self->token_names ? self->token_names : json_object();
    json_t *name = json_stringn(spelling.data, spelling.length);
    return json_object_set_new(self->token_names, variable, name) == 0 ? ASSAY_OK
                                                                       : FAIL_NO_MEMORY(error);
}

static assay_status name_if_unnamed(assay_tokenizer *self, const char *variable, int32_t id,
                                    assay_error *error) {
    if (id == NO_TOKEN || json_object_get(self->chat.token_names, variable))
        return ASSAY_OK;
    return chat_name_token(&self->chat, variable, vocabulary_spelling(&self->model.vocabulary, id),
                           error);
}

static bool has_markers(const vocabulary *tokens, const named_format *format) {
    for (int i = 0; i < MOST_MARKERS && format->markers[i]; i++)
        if (vocabulary_find(tokens, span_of(format->markers[i])) == NO_TOKEN)
            return false;
    return true;
}

// Some files have the markers as ordinary tokens, which any text could spell.
static void adopt(assay_tokenizer *self, const named_format *format) {
    vocabulary *tokens = &self->model.vocabulary;
    self->chat.turn_end = vocabulary_find(tokens, span_of(format->markers[TURN_END]));
    for (int i = 0; i < MOST_MARKERS && format->markers[i]; i++)
        tokens->tokens[vocabulary_find(tokens, span_of(format->markers[i]))].kind = TOKEN_CONTROL;
    for (int i = 0; i < MOST_SHOWN && format->shown[i]; i++) {
        int32_t id = vocabulary_find(tokens, span_of(format->shown[i]));
        if (id == NO_TOKEN)
            continue;
        tokens->tokens[id].kind = TOKEN_ADDED;
        tokens->tokens[id].is_marker = true;
    }
    tokens->tokens[self->chat.turn_end].is_end = true;
    self->info.chat_format = format->name;
}

// Base models have the markers too. What tells of training for chat is that the model's files name
// the end of a turn.
static void choose_built_in(assay_tokenizer *self) {
    const vocabulary *tokens = &self->model.vocabulary;
    for (int i = 0; i < COUNT_OF(formats) && !self->chat.built_in; i++) {
        const char *end = formats[i].markers[TURN_END];
        int32_t id = vocabulary_find(tokens, span_of(end));
        bool is_named = span_contains(span_of_text(&self->chat.source), end);
        if (has_markers(tokens, &formats[i]) && (is_named || tokens->tokens[id].is_end)) {
            adopt(self, &formats[i]);
            self->chat.built_in = formats[i].source;
            self->chat.begins_text = true;
        }
    }
}

// What the template writes around plain turns; nothing if it refuses them.
static assay_status render_sample(const chat_setup *self, jinja_output *sample,
                                  assay_error *error) {
    static const assay_turn turns[] = {{ASSAY_ROLE_SYSTEM, "S", 1},
                                       {ASSAY_ROLE_USER, "U", 1},
                                       {ASSAY_ROLE_ASSISTANT, "A", 1},
                                       {ASSAY_ROLE_USER, "U", 1}};
    for (size_t first = 0; first < 2 && sample->text.length == 0; first++) { // some have no system
        json_t *variables = NULL;
        assay_status status = chat_read_turns(turns + first, 4 - first, &variables, NULL);
        if (status == ASSAY_OK)
            status = chat_render(self, variables, sample, NULL);
        json_decref(variables);
        if (status == ASSAY_ERROR_MEMORY)
            return FAIL_NO_MEMORY(error);
    }
    return ASSAY_OK;
}

// Some markers are added tokens but not special ones: DeepSeek's <｜User｜>, Qwen's
// <tool_response>. The brackets of a thought are left out, since they come back as part of an
// answer's text.
static void reserve_markers(vocabulary *tokens, span written) {
    enum { MOST_BYTES = 1 << 16 }; // several times any real template; it bounds the search
    written.length = written.length < MOST_BYTES ? written.length : MOST_BYTES;
    for (int32_t id = 0; id < tokens->count; id++) {
        span spelling = vocabulary_spelling(tokens, id);
        if (tokens->tokens[id].kind == TOKEN_ADDED && spelling.length > 2 &&
            (*spelling.data == '<' || *spelling.data == '[') &&
            !span_contains(spelling, "think>") &&
            memmem(written.data, written.length, spelling.data, spelling.length))
            tokens->tokens[id].is_marker = true;
    }
}

static void learn_from_sample(assay_tokenizer *self, span sample) {
    reserve_markers(&self->model.vocabulary, sample);
    reserve_markers(&self->model.vocabulary, span_of_text(&self->chat.source));
    reserve_markers(&self->model.vocabulary, span_of_text(&self->chat.tool_source));
    span written = sample.length > 0 ? sample : span_of_text(&self->chat.source);
    self->info.chat_format = "other";
    for (int i = 0; i < COUNT_OF(formats); i++)
        if (span_contains(written, formats[i].user_opening) &&
            has_markers(&self->model.vocabulary, &formats[i]))
            adopt(self, &formats[i]);
}

assay_status chat_prepare(assay_tokenizer *self, assay_error *error) {
    if (self->chat.source.failed || self->chat.tool_source.failed)
        return FAIL_NO_MEMORY(error);
    self->chat.turn_end = NO_TOKEN;
    self->chat.has_channels = channels_are_in(&self->model.vocabulary);
    TRY(name_if_unnamed(self, "bos_token", self->declared_begin, error));
    TRY(name_if_unnamed(self, "eos_token", self->declared_end, error));
    TRY(name_if_unnamed(self, "unk_token", self->model.unknown, error));
    if (!chat_is_template(span_of_text(&self->chat.source))) {
        choose_built_in(self);
        return ASSAY_OK;
    }
    jinja_output sample = {0};
    assay_status status = render_sample(&self->chat, &sample, error);
    learn_from_sample(self, span_of_text(&sample.text));
    jinja_output_free(&sample);
    return status;
}

void chat_free(chat_setup *self) {
    text_free(&self->source);
    text_free(&self->tool_source);
    json_decref(self->token_names);
}
