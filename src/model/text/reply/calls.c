#include "model/text/reply/calls.h"

#include "base/sizes.h"

const json_t *tools_find(const json_t *tools, span name) {
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *tool = json_array_get(tools, i),
                     *function = json_object_get(tool, "function");
        function = function ? function : tool;
        const json_t *own = json_object_get(function, "name");
        if (json_is_string(own) &&
            span_equals(name, (span){json_string_value(own), json_string_length(own)}))
            return function;
    }
    return NULL;
}

bool call_name(call_reader *self, span name) {
    bool is_name = name.length > 0 && name.length <= MOST_NAME_BYTES && !self->is_bare;
    for (size_t i = 0; i < name.length; i++)
        is_name &= (uint8_t)name.data[i] > ' ';
    self->is_named = is_name || (name.length > 0 && tools_find(self->tools, name));
    if (self->is_named)
        parts_begin_call(self->out, name);
    return self->is_named;
}

json_t *call_parse(call_reader *self, span source) {
    json_error_t fault = {0};
    json_t *value = json_loadb(source.data, source.length,
                               JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
    self->out->has_failed |=
        !value && (!*fault.text || json_error_code(&fault) == json_error_out_of_memory);
    return value;
}

void call_write_value(call_reader *self, span value, unsigned types) {
    static const char *const spellings[][2] = {
        {"True", "true"}, {"False", "false"}, {"None", "null"}};
    span source = without_blanks(value);
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (span_equals(source, span_of(spellings[i][0])))
            source = span_of(spellings[i][1]);
    json_t *parsed = memchr(source.data, 0, source.length) ? NULL : call_parse(self, source);
    if (parsed && types >> json_typeof(parsed) & 1) {
        parts_add(self->out, ASSAY_PART_ARGUMENTS, source);
    } else {
        parts_add_json(self->out, "\"");
        parts_add_escaped(self->out, value);
        parts_add_json(self->out, "\"");
    }
    json_decref(parsed);
}

bool call_add_to_string(call_reader *self, char byte, const char *lead, const char *end) {
    text_add_bytes(&self->held, &byte, 1);
    span held = span_of_text(&self->held);
    size_t begun = bracket_begun(held, end);
    span settled = {held.data, held.length - begun};
    settled.length -= span_ends_with(settled, lead) ? strlen(lead) : 0;
    parts_add_escaped(self->out, settled);
    bool has_ended = !end[begun];
    text_keep_last(&self->held, has_ended ? 0 : held.length - settled.length);
    if (has_ended)
        parts_add_json(self->out, "\"");
    return has_ended;
}
