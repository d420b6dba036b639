// The plain forms of Python's two ways to format: %s, %r, %d and %%; and {}, {0} and {name}.
#include <stdlib.h>

#include "model/text/jinja/print.h"
#include "model/text/jinja/string_ops.h"

static object value_at(sandbox *box, const list *values, size_t index) {
    if (index >= values->count)
        sandbox_fail(box, "the format has more fields than values");
    return values->items[index];
}

static traced convert(sandbox *box, object value, char conversion) {
    if (conversion == 's')
        return object_text(box, value);
    if (conversion == 'r')
        return object_repr(box, value);
    value.integer = object_integer(box, value);
    value.kind = IS_INTEGER;
    return object_text(box, value);
}

traced format_with_percent(sandbox *box, traced pattern, object values) {
    const list *all = values.kind == IS_TUPLE ? values.list : &(list){&values, 1, 1};
    traced result = NO_TEXT;
    size_t used = 0;
    while (pattern.length > 0) {
        traced next = traced_take_character(&pattern);
        if (*next.data == '%') {
            if (pattern.length == 0 || !*pattern.data || !strchr("srd%", *pattern.data))
                sandbox_fail(box, "of the %% formats, only %%s, %%r and %%d are supported");
            next = traced_take_character(&pattern);
            if (*next.data != '%')
                next = convert(box, value_at(box, all, used++), *next.data);
        }
        traced_add(box, &result, next);
    }
    if (used < all->count)
        sandbox_fail(box, "the format has fewer fields than values");
    return result;
}

// `*unnamed` counts the empty fields.
static object field_value(sandbox *box, span field, const list *values, const dict *named,
                          size_t *unnamed) {
    if (field.length == 0)
        return value_at(box, values, (*unnamed)++);
    if (field.length == 1 && *field.data >= '0' && *field.data <= '9')
        return value_at(box, values, (size_t)(*field.data - '0'));
    const object *found = dict_find_name(box, named, field);
    if (!found)
        sandbox_fail(box, "the field {%.*s} has no value, or is not supported", SPAN_SHOWN(field));
    return *found;
}

traced format_with_braces(sandbox *box, traced pattern, const list *values, const dict *named) {
    traced result = NO_TEXT;
    size_t unnamed = 0;
    while (pattern.length > 0) {
        traced next = traced_take_character(&pattern);
        bool is_brace = *next.data == '{' || *next.data == '}';
        if (is_brace && pattern.length > 0 && *pattern.data == *next.data) {
            traced_take_character(&pattern);
        } else if (is_brace) {
            const char *end = memchr(pattern.data, '}', pattern.length);
            if (*next.data == '}' || !end)
                sandbox_fail(box, "the format has a single '%c'", *next.data);
            span field = {pattern.data, (size_t)(end - pattern.data)};
            next = object_text(box, field_value(box, field, values, named, &unnamed));
            pattern = traced_from(pattern, field.length + 1);
        }
        traced_add(box, &result, next);
    }
    return result;
}
