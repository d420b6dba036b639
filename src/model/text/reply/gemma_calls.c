// The format of Gemma 4 and FunctionGemma. It is JSON with bare keys, and with a token of its own
// around strings, in which nothing is escaped:
//
//     call:weather{city:<|"|>Oslo<|"|>,days:[1,2]}
#include "model/text/reply/calls.h"

#define LEAD "call:"

enum { MOST_DEPTH = 64 };

// A key, or a value that is no string. Now and then the model quotes one as JSON does.
static void write_word(call_reader *self) {
    span word = without_blanks(span_of_text(&self->held));
    if (word.length > 0)
        call_write_value(self, word, self->gemma.is_key ? 1 << JSON_STRING : ~0U);
    self->held.length = 0;
}

static call_progress punctuate(call_reader *self, char mark) {
    gemma_call *state = &self->gemma;
    bool opens = mark == '{' || mark == '[', closes = mark == '}' || mark == ']';
    if (opens && state->depth == MOST_DEPTH)
        return CALL_BREAKS;
    write_word(self);
    parts_add_json(self->out, mark == ':' ? ": " : mark == ',' ? ", " : (char[]){mark, 0});
    if (opens) {
        state->depth++;
        state->is_object = state->is_object << 1 | (mark == '{');
    } else if (closes) {
        state->depth--;
        state->is_object >>= 1;
    }
    state->is_key = (mark == '{' || mark == ',') && state->is_object & 1;
    return state->depth > 0 ? CALL_GOES_ON : CALL_ENDS;
}

static call_progress add_to_name(call_reader *self, char byte) {
    span held = span_of_text(&self->held);
    if (held.length < strlen(LEAD) ? byte != LEAD[held.length] : held.length > MOST_NAME_BYTES)
        return CALL_BREAKS;
    if (byte != '{') {
        text_add_bytes(&self->held, &byte, 1);
        return CALL_GOES_ON;
    }
    if (!call_name(self, without_blanks(span_from(held, strlen(LEAD)))))
        return CALL_BREAKS;
    self->held.length = 0;
    self->gemma.place = GEMMA_WORD;
    return punctuate(self, byte);
}

static call_progress add_to_word(call_reader *self, char byte) {
    gemma_call *state = &self->gemma;
    bool is_first = self->held.length == 0;
    if (is_first && is_blank(byte))
        return CALL_GOES_ON;
    const char *marks = state->is_key ? (is_first ? ":}" : ":") : is_first ? "{[,]}" : ",]}";
    if (!state->is_in_quotes && byte && strchr(marks, byte))
        return punctuate(self, byte);
    if (byte == '"' && (is_first || state->is_in_quotes) && !state->is_escaped)
        state->is_in_quotes = is_first;
    state->is_escaped = state->is_in_quotes && !state->is_escaped && byte == '\\';
    text_add_bytes(&self->held, &byte, 1);
    if (span_equals(span_of_text(&self->held), span_of(self->quote))) {
        self->held.length = 0;
        state->place = GEMMA_STRING;
        parts_add_json(self->out, "\"");
    }
    return CALL_GOES_ON;
}

static call_progress add(call_reader *self, char byte) {
    if (self->gemma.place == GEMMA_NAME)
        return add_to_name(self, byte);
    if (self->gemma.place == GEMMA_WORD)
        return add_to_word(self, byte);
    if (call_add_to_string(self, byte, "", self->quote))
        self->gemma.place = GEMMA_WORD;
    return CALL_GOES_ON;
}

static void finish(call_reader *self, bool is_whole) {
    (void)is_whole;
    parts_add_escaped(self->out, span_of_text(&self->held));
}

const call_format gemma_calls = {.add = add, .finish = finish};
