// The format of Qwen3-Coder, Qwen3.5 and Nemotron:
//
//     <function=weather>
//     <parameter=city>
//     Oslo
//     </parameter>
//     </function>
//
// Nothing is quoted, so only the tool's schema tells the string "7" from the number.
#include "base/sizes.h"
#include "model/text/reply/calls.h"
#include "model/text/reply/schema.h"

#define VALUE_END "</parameter>"

static void begin_value(call_reader *self, span key) {
    xml_call *state = &self->xml;
    parts_add_json(self->out, state->has_members ? ", \"" : "\"");
    parts_add_escaped(self->out, key);
    state->types = schema_types(state->schema, key.length ? key.data : "");
    parts_add_json(self->out, state->types == STRING_TYPE ? "\": \"" : "\": ");
    state->has_members = true;
    state->has_begun_value = false;
}

// Returns whether the value has ended. One that may be other than a string has to wait for that.
static bool add_to_value(call_reader *self, char byte) {
    bool is_first = !self->xml.has_begun_value;
    self->xml.has_begun_value = true;
    if (is_first && byte == '\n')
        return false;
    if (self->xml.types == STRING_TYPE)
        return call_add_to_string(self, byte, "\n", VALUE_END);
    text_add_bytes(&self->held, &byte, 1);
    span value = span_of_text(&self->held);
    if (!span_ends_with(value, VALUE_END))
        return false;
    value.length -= strlen(VALUE_END);
    value.length -= span_ends_with(value, "\n");
    call_write_value(self, value, self->xml.types & ~(unsigned)STRING_TYPE);
    self->held.length = 0;
    return true;
}

// The tool's name, or a parameter's.
static call_progress add_to_name(call_reader *self, char byte) {
    xml_call *state = &self->xml;
    span name = span_of_text(&self->held);
    bool is_within_character = (byte & 0xc0) == 0x80;
    if (byte == '\n' || (name.length > MOST_NAME_BYTES && !is_within_character))
        return CALL_BREAKS;
    if (byte != '>') {
        text_add_bytes(&self->held, &byte, 1);
        return CALL_GOES_ON;
    }
    if (state->place == XML_KEY) {
        begin_value(self, name);
    } else if (call_name(self, name)) {
        state->schema = json_object_get(tools_find(self->tools, name), "parameters");
        parts_add_json(self->out, "{");
    } else {
        return CALL_BREAKS;
    }
    state->place = state->place == XML_KEY ? XML_VALUE : XML_BETWEEN;
    self->held.length = 0;
    return CALL_GOES_ON;
}

static call_progress add_to_tag(call_reader *self, char byte) {
    static const struct {
        const char *spelling;
        unsigned after, leads_to;
    } tags[] = {
        {"<function=", XML_OPENING, XML_NAME},
        {"<parameter=", XML_BETWEEN, XML_KEY},
        {"</function>", XML_BETWEEN, XML_OPENING},
        {"</tool_call>", XML_BETWEEN, XML_OPENING},
    };
    if (self->held.length == 0 && is_blank(byte))
        return CALL_GOES_ON;
    text_add_bytes(&self->held, &byte, 1);
    for (int i = 0; i < COUNT_OF(tags); i++) {
        span tag = span_of(tags[i].spelling);
        if (tags[i].after != self->xml.place || !span_starts_with(tag, span_of_text(&self->held)))
            continue;
        if (tag.length > self->held.length)
            return CALL_GOES_ON;
        self->held.length = 0;
        self->xml.place = tags[i].leads_to;
        if (self->xml.place != XML_OPENING)
            return CALL_GOES_ON;
        parts_add_json(self->out, "}");
        return CALL_ENDS;
    }
    self->held.length -= self->held.length > 0;
    return CALL_BREAKS;
}

static call_progress add(call_reader *self, char byte) {
    if (self->xml.place == XML_NAME || self->xml.place == XML_KEY)
        return add_to_name(self, byte);
    if (self->xml.place != XML_VALUE)
        return add_to_tag(self, byte);
    if (add_to_value(self, byte))
        self->xml.place = XML_BETWEEN;
    return CALL_GOES_ON;
}

static void finish(call_reader *self, bool is_whole) {
    if (is_whole && self->xml.place == XML_BETWEEN && self->held.length == 0)
        parts_add_json(self->out, "}");
    parts_add_escaped(self->out, span_of_text(&self->held));
}

const call_format xml_calls = {.add = add, .finish = finish};
