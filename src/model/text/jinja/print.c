#include "model/text/jinja/print.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/c_locale.h"
#include "model/text/jinja/builtins.h"
#include "model/text/jinja/string_ops.h"
#include "model/text/unicode.h"

typedef struct printer {
    sandbox *box;
    const json_style *json; // NULL for Python's repr
    int level;
    traced out;
} printer;

static void add_mark(printer *self, const char *mark) {
    traced_add_span(self->box, &self->out, span_of(mark), FROM_CALLER);
}

// The fewest digits that read back as the same number.
static words float_in_words(double real) {
    words result;
    int decimals = -1;
    do {
        *result.string = '\0';
        string_append(result.string, sizeof result.string, "%.*e", ++decimals, real);
    } while (c_strtod(result.string, NULL) != real);
    int exponent = (int)strtol(strchr(result.string, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        return result;
    *result.string = '\0';
    string_append(result.string, sizeof result.string, "%.*f",
                  decimals > exponent ? decimals - exponent : 1, real);
    return result;
}

static void add_number(printer *self, object number) {
    words digits = {""};
    if (number.kind == IS_INTEGER)
        string_append(digits.string, sizeof digits.string, "%" PRId64, number.integer);
    else if (isfinite(number.real))
        digits = float_in_words(number.real);
    else if (isnan(number.real))
        string_append(digits.string, sizeof digits.string, self->json ? "NaN" : "nan");
    else
        string_append(digits.string, sizeof digits.string, "%s%s", number.real < 0 ? "-" : "",
                      self->json ? "Infinity" : "inf");
    sandbox_step(self->box, number.kind == IS_FLOAT ? 500 : 10);
    traced_add_span(self->box, &self->out, span_of(digits.string),
                    number.is_given ? FROM_CALLER : FROM_TEMPLATE);
}

static bool is_printable(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

// Empty for a character that stands for itself.
static words escape_of(const json_style *json, int32_t code, char quote) {
    static const char letters[0x20] = {
        ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\b'] = 'b', ['\f'] = 'f'};
    words result = {""};
    char *out = result.string;
    if (code == quote || code == '\\')
        string_append(out, sizeof result, "\\%c", code);
    else if (code >= 0 && code < 0x20 && letters[code] && (json || (code != '\b' && code != '\f')))
        string_append(out, sizeof result, "\\%c", letters[code]);
    else if (json ? code >= 0x20 && (code < 0x7f || !json->is_ascii) : is_printable(code))
        return result;
    else if (!json && code < 0x100)
        string_append(out, sizeof result, "\\x%02x", code);
    else if (code < 0x10000)
        string_append(out, sizeof result, "\\u%04x", code);
    else if (!json)
        string_append(out, sizeof result, "\\U%08x", code);
    else
        string_append(out, sizeof result, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10),
                      0xdc00 + (code & 0x3ff));
    return result;
}

static void add_quoted(printer *self, traced string) {
    bool has_only_apostrophes =
        memchr(string.data, '\'', string.length) && !memchr(string.data, '"', string.length);
    const char *quote = self->json || has_only_apostrophes ? "\"" : "'";
    add_mark(self, quote);
    while (string.length > 0) {
        traced next = traced_take_character(&string);
        words escape = escape_of(self->json, utf8_first(traced_span(next)).code, *quote);
        if (*escape.string)
            traced_add_span(self->box, &self->out, span_of(escape.string), traced_origin(next));
        else
            traced_add(self->box, &self->out, next);
    }
    add_mark(self, quote);
}

static void start_line(printer *self) {
    if (!self->json || !self->json->is_indented)
        return;
    add_mark(self, "\n");
    for (int i = 0; i < self->level; i++)
        traced_add(self->box, &self->out, self->json->indent);
}

static void add_object(printer *self, object value);

static void add_pair(printer *self, const list *pair) {
    object key = pair->items[0];
    if (self->json && key.kind != IS_STRING) {
        if (!is_number(key) && key.kind != IS_NONE)
            object_refuse(self->box, key, "a key that JSON can hold");
        key = string_object(self->box, object_json(self->box, key, self->json));
    }
    add_object(self, key);
    if (self->json)
        traced_add(self->box, &self->out, self->json->after_key);
    else
        add_mark(self, ": ");
    add_object(self, pair->items[1]);
}

static void add_items(printer *self, const char *open, const list *items, const char *close) {
    add_mark(self, open);
    self->level++;
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0 && self->json)
            traced_add(self->box, &self->out, self->json->after_item);
        else if (i > 0)
            add_mark(self, ", ");
        start_line(self);
        if (*open == '{')
            add_pair(self, items->items[i].list);
        else
            add_object(self, items->items[i]);
    }
    self->level--;
    if (items->count > 0)
        start_line(self);
    add_mark(self, close);
}

static void add_dict(printer *self, const dict *value) {
    list *pairs = dict_pairs(self->box, value);
    if (self->json && self->json->sorts_keys)
        pairs = list_sorted(self->box, pairs, &value->keys, false);
    add_items(self, "{", pairs, "}");
}

static void add_object(printer *self, object value) {
    sandbox_enter(self->box);
    if (value.kind == IS_NONE)
        add_mark(self, self->json ? "null" : "None");
    else if (value.kind == IS_BOOLEAN && value.integer)
        add_mark(self, self->json ? "true" : "True");
    else if (value.kind == IS_BOOLEAN)
        add_mark(self, self->json ? "false" : "False");
    else if (is_number(value))
        add_number(self, value);
    else if (value.kind == IS_STRING)
        add_quoted(self, *value.string);
    else if (value.kind == IS_LIST || (value.kind == IS_TUPLE && self->json))
        add_items(self, "[", value.list, "]");
    else if (value.kind == IS_TUPLE)
        add_items(self, "(", value.list, value.list->count == 1 ? ",)" : ")");
    else if (value.kind == IS_DICT)
        add_dict(self, value.dict);
    else if (value.kind == IS_UNDEFINED && !self->json)
        add_mark(self, "Undefined");
    else
        object_refuse(self->box, value, "a value that can be written");
    sandbox_leave(self->box);
}

traced object_json(sandbox *box, object self, const json_style *style) {
    printer writing = {.box = box, .json = style, .out = NO_TEXT};
    add_object(&writing, self);
    return writing.out;
}

traced object_repr(sandbox *box, object self) {
    return object_json(box, self, NULL);
}

traced object_text(sandbox *box, object self) {
    if (self.kind == IS_UNDEFINED)
        return NO_TEXT;
    return self.kind == IS_STRING ? *self.string : object_repr(box, self);
}
