// Markers go in as tokens, and all the text between two of them is encoded in one piece, as text
// that is not trusted. So the ids are those of the template's whole output, unless a turn's text
// spells a control token.
#include <time.h>

#include "model/text/tokenizer.h"

typedef struct chat_writer {
    const assay_tokenizer *tokenizer;
    assay_tokens *tokens;
    assay_error *error;
    text waiting;     // since the last marker
    bool trims_start; // that marker takes the white space after it
} chat_writer;

static void add_string(chat_writer *self, const char *string) {
    text_add_span(&self->waiting, span_of(string));
}

static assay_status flush(chat_writer *self, bool trims_end) {
    if (self->waiting.failed)
        return FAIL_NO_MEMORY(self->error);
    span piece = span_of_text(&self->waiting);
    self->waiting.length = 0;
    piece = self->trims_start ? utf8_trim_start(piece, unicode_is_space) : piece;
    piece = trims_end ? utf8_trim_end(piece, unicode_is_space) : piece;
    return tokenizer_encode_piece(self->tokenizer, piece, false, false, self->tokens, self->error);
}

static assay_status add_control(chat_writer *self, int32_t id) {
    if (id == NO_TOKEN)
        return ASSAY_OK;
    const token *control = &self->tokenizer->model.vocabulary.tokens[id];
    TRY(flush(self, control->takes_space_before));
    self->trims_start = control->takes_space_after;
    return tokens_add(self->tokens, id, self->error);
}

static assay_status open_turn(chat_writer *self, assay_role role) {
    const chat_style *style = &self->tokenizer->chat;
    TRY(add_control(self, style->markers[TURN_START]));
    add_string(self, role == ASSAY_ROLE_ASSISTANT ? style->format->assistant
                     : role == ASSAY_ROLE_USER    ? "user"
                                                  : "system");
    TRY(add_control(self, style->markers[ROLE_END]));
    add_string(self, style->format->after_role);
    return ASSAY_OK;
}

// Jinja's `trim` is Python's, which counts the four separators of ASCII as white space.
static bool is_trimmed(int32_t code) {
    return unicode_is_space(code) || (code >= 0x1c && code <= 0x1f);
}

static bool is_line_feed(int32_t code) {
    return code == '\n';
}

static assay_status close_turn(chat_writer *self, span content) {
    const chat_style *style = &self->tokenizer->chat;
    if (style->format->trims_text)
        content = utf8_trim_end(utf8_trim_start(content, is_trimmed), is_trimmed);
    text_add_span(&self->waiting, content);
    TRY(add_control(self, style->markers[TURN_END]));
    add_string(self, style->format->after_turn);
    return ASSAY_OK;
}

static void add_dates(chat_writer *self, chat_date date) {
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec"; // whatever the locale
    struct tm day = {.tm_mday = 26, .tm_mon = 6, .tm_year = 2024 - 1900};
    if (date == DATE_TODAY)
        localtime_r(&(time_t){time(NULL)}, &day);
    text_add(&self->waiting, "Cutting Knowledge Date: December 2023\nToday Date: %02d %.3s %d\n\n",
             day.tm_mday, &months[3 * (size_t)day.tm_mon], day.tm_year + 1900);
}

static span text_of(const assay_turn *turn) {
    return turn->bytes ? (span){turn->text, turn->bytes} : span_of("");
}

static assay_status add_system_turn(chat_writer *self, const assay_turn *system) {
    const chat_style *style = &self->tokenizer->chat;
    if (!system && style->default_system.length == 0 && style->date == DATE_NONE)
        return ASSAY_OK;
    TRY(open_turn(self, ASSAY_ROLE_SYSTEM));
    if (style->date != DATE_NONE)
        add_dates(self, style->date);
    return close_turn(self, system ? text_of(system) : span_of_text(&style->default_system));
}

static span without_thoughts(span answer) {
    while (span_skip_past(&answer, "</think>"))
        answer = utf8_trim_start(answer, is_line_feed);
    return answer;
}

static assay_status add_turns(chat_writer *self, const assay_turn *turns, size_t count) {
    const assay_tokenizer *tokenizer = self->tokenizer;
    const chat_style *style = &tokenizer->chat;
    bool has_template = tokenizer->chat_template.length > 0;
    TRY(add_control(self, !has_template        ? tokenizer->info.begin_token
                          : style->begins_text ? tokenizer->declared_begin
                                               : NO_TOKEN));
    const assay_turn *system = turns[0].role == ASSAY_ROLE_SYSTEM ? turns : NULL;
    if (!style->format->has_two_roles)
        TRY(add_system_turn(self, system));
    for (size_t i = system ? 1 : 0; i < count; i++) {
        TRY(open_turn(self, turns[i].role));
        if (system && i == 1 && style->format->has_two_roles) {
            text_add_span(&self->waiting, text_of(system));
            add_string(self, "\n\n");
        }
        bool is_cut = style->drops_thoughts && turns[i].role == ASSAY_ROLE_ASSISTANT;
        TRY(close_turn(self, is_cut ? without_thoughts(text_of(&turns[i])) : text_of(&turns[i])));
    }
    TRY(open_turn(self, ASSAY_ROLE_ASSISTANT));
    add_string(self, style->opens_thought ? "<think>\n" : "");
    return flush(self, false);
}

static assay_status check_turns(const chat_format *format, const assay_turn *turns, size_t count,
                                assay_error *error) {
    if (!turns || count == 0 || turns[count - 1].role != ASSAY_ROLE_USER)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "a conversation must end with the user's turn");
    assay_role due = ASSAY_ROLE_USER;
    for (size_t i = 0; i < count; i++) {
        assay_role role = turns[i].role;
        if (!turns[i].text && turns[i].bytes > 0)
            return FAIL(error, ASSAY_ERROR_ARGUMENT, "the text of turn %zu is NULL", i);
        if (role == ASSAY_ROLE_SYSTEM && i == 0)
            continue;
        if (role != ASSAY_ROLE_USER && role != ASSAY_ROLE_ASSISTANT)
            return FAIL(error, ASSAY_ERROR_ARGUMENT,
                        "turn %zu must be the user's or the assistant's", i);
        if (format->has_two_roles && role != due)
            return FAIL(error, ASSAY_ERROR_ARGUMENT,
                        "turn %zu: in the %s format the user begins, and the turns alternate", i,
                        format->name);
        due = role == ASSAY_ROLE_USER ? ASSAY_ROLE_ASSISTANT : ASSAY_ROLE_USER;
    }
    return ASSAY_OK;
}

assay_status assay_tokenizer_encode_chat(const assay_tokenizer *tokenizer, const assay_turn *turns,
                                         size_t turn_count, assay_tokens *tokens,
                                         assay_error *error) {
    if (!tokenizer || !tokens)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "the tokenizer or the list of tokens is NULL");
    if (!tokenizer->chat.format)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s",
                    tokenizer->chat_template.length > 0
                        ? "the model's chat template is not that of ChatML, Llama 3 or Gemma"
                        : "the model has no chat template");
    TRY(check_turns(tokenizer->chat.format, turns, turn_count, error));
    size_t old_count = tokens->count;
    chat_writer writer = {tokenizer, tokens, error};
    assay_status status = add_turns(&writer, turns, turn_count);
    text_free(&writer.waiting);
    if (status != ASSAY_OK)
        tokens->count = old_count;
    return status;
}
