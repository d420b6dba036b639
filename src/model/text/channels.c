#include "model/text/channels.h"

#include <stdio.h>

#include "model/text/tokenizer.h"

#define THOUGHT_OPENING "<think>\n"
#define THOUGHT_CLOSING "\n</think>"
#define GAP "\n\n"

static bool has(const vocabulary *tokens, const char *spelling) {
    return vocabulary_find(tokens, span_of(spelling)) != NO_TOKEN;
}

bool channels_are_in(const vocabulary *tokens) {
    return has(tokens, "<|channel|>") && has(tokens, "<|message|>") && has(tokens, "<|end|>");
}

channel_filter channel_filter_for(const assay_tokenizer *tokenizer) {
    bool has_channels = tokenizer && tokenizer->chat.has_channels;
    return (channel_filter){.tokens = has_channels ? &tokenizer->model.vocabulary : NULL};
}

static bool is(const channel_filter *self, int32_t token, const char *spelling) {
    return token >= 0 && token < self->tokens->count &&
           span_equals(vocabulary_spelling(self->tokens, token), span_of(spelling));
}

static void add_to_header(channel_filter *self, span part) {
    size_t length = strlen(self->header);
    snprintf(self->header + length, sizeof self->header - length, "%.*s", SPAN_SHOWN(part));
}

// The name after "to=", which may stand before the channel or after it.
span channel_recipient(const channel_filter *self) {
    span name = span_of(self->header);
    if (!span_skip_past(&name, "to="))
        return span_of("");
    if (span_starts_with(name, span_of("functions.")))
        span_skip_past(&name, ".");
    name.length =
        strspn(name.data, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    return name;
}

bool channel_is_thought(const channel_filter *self) {
    return strstr(self->header, "analysis");
}

static span open_message(channel_filter *self) {
    span recipient = channel_recipient(self);
    const char *gap = self->gap ? self->gap : "";
    if (recipient.length > 0) {
        snprintf(self->output, sizeof self->output,
                 "%s<tool_call>\n{\"name\": \"%.*s\", \"arguments\": ", gap, (int)recipient.length,
                 recipient.data);
        self->closing = "}\n</tool_call>";
    } else {
        bool is_thought = channel_is_thought(self);
        snprintf(self->output, sizeof self->output, "%s%s", gap, is_thought ? THOUGHT_OPENING : "");
        self->closing = is_thought ? THOUGHT_CLOSING : NULL;
    }
    self->gap = GAP;
    return span_of(self->output);
}

static const char *take_closing(channel_filter *self) {
    const char *closing = self->closing ? self->closing : "";
    self->closing = NULL;
    return closing;
}

channel_role channel_filter_read(channel_filter *self, int32_t token, span piece) {
    if (!self->is_in_header)
        self->header[0] = '\0';
    // The prompt ends inside the first header. An answer that does not go on with it is plain text.
    self->is_in_header |= !self->has_begun && span_equals(piece, span_of(" to"));
    self->has_begun = true;
    if (is(self, token, "<|message|>")) {
        self->is_in_header = false;
        return CHANNEL_HEADER_END;
    }
    bool is_mark = is(self, token, "<|end|>") || is(self, token, "<|start|>") ||
                   is(self, token, "<|channel|>") || is(self, token, "<|constrain|>");
    self->is_in_header |= is_mark;
    if (!self->is_in_header)
        return CHANNEL_BODY;
    add_to_header(self, is_mark ? span_of(" ") : piece);
    return CHANNEL_HEADER;
}

span channel_filter_add(channel_filter *self, int32_t token, span piece) {
    switch (self->tokens ? channel_filter_read(self, token, piece) : CHANNEL_BODY) {
    case CHANNEL_HEADER: return span_of(take_closing(self));
    case CHANNEL_HEADER_END: return open_message(self);
    default: return piece;
    }
}

span channel_filter_finish(channel_filter *self, span rest, bool is_whole) {
    if (self->is_in_header)
        return span_of("");
    if (!self->closing || !is_whole)
        return rest;
    snprintf(self->output, sizeof self->output, "%.*s%s", SPAN_SHOWN(rest), take_closing(self));
    return span_of(self->output);
}

assay_status channels_separate_thought(json_t *message, assay_error *error) {
    const char *role = json_string_value(json_object_get(message, "role"));
    const json_t *content = json_object_get(message, "content");
    span rest = {json_string_value(content), json_string_length(content)};
    if (!role || strcmp(role, "assistant") != 0 || !rest.data ||
        !span_starts_with(rest, span_of(THOUGHT_OPENING)) || json_object_get(message, "thinking"))
        return ASSAY_OK;
    span thought = rest = span_from(rest, strlen(THOUGHT_OPENING));
    if (span_skip_past(&rest, THOUGHT_CLOSING))
        thought.length -= rest.length + strlen(THOUGHT_CLOSING);
    else // it was cut short
        rest.length = 0;
    if (span_starts_with(rest, span_of(GAP)))
        rest = span_from(rest, strlen(GAP));
    bool is_set =
        json_object_set_new(message, "thinking", json_stringn(thought.data, thought.length)) == 0 &&
        json_object_set_new(message, "content", json_stringn(rest.data, rest.length)) == 0;
    return is_set ? ASSAY_OK : FAIL_NO_MEMORY(error);
}
