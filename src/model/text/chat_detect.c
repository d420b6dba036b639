#include "base/sizes.h"
#include "model/text/chat.h"

static const chat_format formats[] = {
    {"chatml", {"<|im_start|>", NULL, "<|im_end|>"}, "\n", "\n", "assistant"},
    {"llama3",
     {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
     "\n\n",
     "",
     "assistant",
     .trims_text = true},
    {"gemma",
     {"<start_of_turn>", NULL, "<end_of_turn>"},
     "\n",
     "\n",
     "model",
     .trims_text = true,
     .has_two_roles = true},
};

// Base models have the markers too. Without a template, what tells of training for chat is that
// the model is declared to stop at the end of a turn.
static bool find_markers(const chat_format *format, const vocabulary *tokens, span source,
                         int32_t *ids) {
    for (int i = 0; i < MARKER_COUNT; i++) {
        const char *marker = format->markers[i];
        ids[i] = marker ? vocabulary_find(tokens, span_of(marker)) : NO_TOKEN;
        if (marker && (ids[i] == NO_TOKEN || (source.length > 0 && !span_contains(source, marker))))
            return false;
    }
    if (source.length == 0)
        return tokens->tokens[ids[TURN_END]].is_end;
    return !span_contains(source, "<|im_sep|>"); // Phi-4's format, which shares ChatML's markers
}

// A template may have a line break in its strings as it is, or as \n.
static void add_unescaped(text *out, span source) {
    for (size_t i = 0; i < source.length; i++) {
        char symbol = source.data[i];
        if (symbol == '\\' && i + 1 < source.length) {
            symbol = source.data[++i];
            symbol = (char)(symbol == 'n' ? '\n' : symbol == 't' ? '\t' : symbol);
        }
        text_add_bytes(out, &symbol, 1);
    }
}

static bool has_code(span part) {
    static const char *const signs[] = {"{{", "}}", "{%", "%}", "' +", "\" +", "'+", "\"+", " ~ "};
    for (int i = 0; i < COUNT_OF(signs); i++)
        if (span_contains(part, signs[i]))
            return true;
    return false;
}

// The default is a system turn that the template has whole, with no code in it.
static void find_default_system(chat_style *self, span source) {
    const char *turn_end = self->format->markers[TURN_END];
    while (span_skip_past(&source, "<|im_start|>system\n")) {
        span after = source;
        if (!span_skip_past(&after, turn_end))
            return;
        span prompt = span_between(source, 0, source.length - after.length - strlen(turn_end));
        if (!has_code(prompt)) {
            text_add_span(&self->default_system, prompt);
            return;
        }
        source = after;
    }
}

static void read_variations(chat_style *self, span source) {
    find_default_system(self, source);
    if (span_contains(source, "Cutting Knowledge Date: December 2023"))
        self->date = span_contains(source, "strftime_now") ? DATE_TODAY : DATE_FIXED;
    self->begins_text = span_contains(source, "bos_token");
    self->drops_thoughts = span_contains(source, "split('</think>')");
    self->opens_thought = span_contains(source, "'<|im_start|>assistant\n<think>\n' }}");
}

assay_status chat_detect(chat_style *self, vocabulary *tokens, span source, assay_error *error) {
    for (int i = 0; i < COUNT_OF(formats) && !self->format; i++)
        if (find_markers(&formats[i], tokens, source, self->markers))
            self->format = &formats[i];
    if (!self->format)
        return ASSAY_OK;
    // Some files have them as ordinary tokens, which any text could spell.
    for (int i = 0; i < MARKER_COUNT; i++)
        if (self->markers[i] != NO_TOKEN)
            tokens->tokens[self->markers[i]].kind = TOKEN_CONTROL;
    tokens->tokens[self->markers[TURN_END]].is_end = true;

    text plain = {0};
    add_unescaped(&plain, source);
    read_variations(self, span_of_text(&plain));
    bool failed = plain.failed || self->default_system.failed;
    text_free(&plain);
    return failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
