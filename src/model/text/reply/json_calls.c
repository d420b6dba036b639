// Qwen's first format, and Llama's:
//
//     {"name": "weather", "arguments": {"city": "Oslo"}}
//
// Llama says "parameters". The arguments pass through as the model wrote them, so only strings and
// brackets are followed. If they come before the name, they wait for it.
#include "model/text/reply/calls.h"

static span held_at(const call_reader *self, struct held_range range) {
    return span_between(span_of_text(&self->held), range.start, range.end);
}

static bool name_call(call_reader *self) {
    json_t *name = call_parse(self, held_at(self, self->json.name));
    if (json_is_string(name))
        call_name(self, (span){json_string_value(name), json_string_length(name)});
    json_decref(name);
    return self->is_named;
}

// For arguments that could not be written as they came. Some models put them in a string.
static call_progress end_call(call_reader *self) {
    span arguments = held_at(self, self->json.arguments);
    if (self->is_named)
        return CALL_ENDS;
    if ((self->is_bare && arguments.length == 0) || !name_call(self))
        return CALL_BREAKS;
    json_t *parsed = call_parse(self, arguments);
    if (json_is_string(parsed))
        arguments = (span){json_string_value(parsed), json_string_length(parsed)};
    parts_add(self->out, ASSAY_PART_ARGUMENTS, arguments.length ? arguments : span_of("{}"));
    json_decref(parsed);
    return CALL_ENDS;
}

// A string of the outer object.
static void take_string(call_reader *self) {
    json_call *state = &self->json;
    struct held_range range = {state->string_start, self->held.length};
    span string = held_at(self, range);
    if (!state->is_in_value)
        state->member = span_equals(string, span_of("\"name\"")) ? MEMBER_NAME
                        : span_equals(string, span_of("\"arguments\"")) ||
                                span_equals(string, span_of("\"parameters\""))
                            ? MEMBER_ARGUMENTS
                            : MEMBER_OTHER;
    else if (state->member == MEMBER_NAME)
        state->name = range;
    else if (state->member == MEMBER_ARGUMENTS)
        state->arguments = range;
}

static void add_in_string(call_reader *self, char byte) {
    json_call *state = &self->json;
    state->is_in_string = state->is_escaped || byte != '"';
    state->is_escaped = !state->is_escaped && byte == '\\';
    if (!state->is_in_string && state->depth == 1)
        take_string(self);
}

static call_progress open_bracket(call_reader *self) {
    json_call *state = &self->json;
    if (++state->depth != 2 || state->member != MEMBER_ARGUMENTS || self->is_named)
        return CALL_GOES_ON;
    state->is_in_arguments = true;
    state->arguments.start = state->arguments.end = self->held.length - 1;
    if (state->name.end == 0)
        return CALL_GOES_ON;
    if (!name_call(self))
        return CALL_BREAKS;
    parts_add(self->out, ASSAY_PART_ARGUMENTS,
              span_from(span_of_text(&self->held), state->arguments.start));
    return CALL_GOES_ON;
}

static call_progress add(call_reader *self, char byte) {
    json_call *state = &self->json;
    if (!state->is_in_string && byte == '<') // the closing bracket, with a brace left out
        return CALL_BREAKS;
    if (state->is_in_arguments && self->is_named) {
        if (state->is_in_string && !state->is_escaped && (uint8_t)byte < ' ')
            parts_add_escaped(self->out, (span){&byte, 1}); // models often leave a line's end raw
        else
            parts_add(self->out, ASSAY_PART_ARGUMENTS, (span){&byte, 1});
    } else {
        text_add_bytes(&self->held, &byte, 1);
    }
    if (self->held.failed)
        return CALL_BREAKS;

    if (state->is_in_string) {
        add_in_string(self, byte);
    } else if (byte == '"') {
        state->is_in_string = true;
        state->string_start = self->held.length - 1;
    } else if (byte == '{' || byte == '[') {
        return open_bracket(self);
    } else if (byte == '}' || byte == ']') {
        if (--state->depth == 0)
            return end_call(self);
        if (state->depth == 1 && state->is_in_arguments)
            state->arguments.end = self->held.length;
        state->is_in_arguments &= state->depth > 1;
    } else if (state->depth == 1 && (byte == ':' || byte == ',')) {
        state->is_in_value = byte == ':';
    }
    return CALL_GOES_ON;
}

const call_format json_calls = {.add = add};
