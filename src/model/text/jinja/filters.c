// The filters of strings and numbers.
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/c_locale.h"
#include "model/text/jinja/builtins.h"
#include "model/text/jinja/operators.h"
#include "model/text/jinja/print.h"
#include "model/text/jinja/string_ops.h"

static traced subject_text(const call *self) {
    return object_text(self->box, self->subject);
}

// A result that is markup if the subject was.
static object like_subject(const call *self, traced string) {
    object result = string_object(self->box, string);
    result.is_markup = self->subject.is_markup;
    return result;
}

static traced own_text(const call *self, const char *string) {
    return traced_of(self->box, span_of(string), FROM_TEMPLATE);
}

static object filter_default(const call *self) {
    bool is_replaced = self->subject.kind == IS_UNDEFINED ||
                       (object_is_true(self->at[1]) && !object_is_true(self->subject));
    if (!is_replaced)
        return self->subject;
    return is_left_out(self->at[0]) ? string_object(self->box, NO_TEXT) : self->at[0];
}

// ---- Strings ----

static object filter_string(const call *self) {
    return like_subject(self, subject_text(self));
}

enum { AS_IT_IS, ESCAPED };

static object filter_markup(const call *self) {
    traced string = subject_text(self);
    if (self->variant == ESCAPED && !self->subject.is_markup)
        string = traced_escape_html(self->box, string);
    object result = string_object(self->box, string);
    result.is_markup = true;
    return result;
}

static object filter_trim(const call *self) {
    return like_subject(self, traced_strip(self->box, subject_text(self), self->at[0], AT_BOTH));
}

static object filter_case(const call *self) {
    return like_subject(
        self, traced_change_case(self->box, subject_text(self), (letter_case)self->variant));
}

static object filter_replace(const call *self) {
    sandbox *box = self->box;
    return string_object(box,
                         traced_replace(box, subject_text(self), object_text(box, self->at[0]),
                                        object_text(box, self->at[1]), call_integer(self, 2, -1)));
}

static object filter_format(const call *self) {
    list values = self->given->positional;
    return string_object(self->box, format_with_percent(self->box, subject_text(self),
                                                        list_object(IS_TUPLE, &values)));
}

// A string, or that many spaces.
static traced indentation(const call *self, object width) {
    if (width.kind == IS_STRING)
        return *width.string;
    object space = string_object(self->box, own_text(self, " "));
    return *object_operate(self->box, OPERATION_MULTIPLY, space, width).string;
}

static object filter_indent(const call *self) {
    sandbox *box = self->box;
    traced lead = indentation(self, is_left_out(self->at[0]) ? integer_object(4) : self->at[0]);
    traced string = object_string(box, self->subject), result = NO_TEXT;
    traced_add_span(box, &string, span_of("\n"), FROM_CALLER); // so that an empty last line counts
    const list *lines = traced_split_lines(box, string, false);
    for (size_t i = 0; i < lines->count; i++) {
        traced line = *lines->items[i].string;
        if (i > 0)
            traced_add_span(box, &result, span_of("\n"), FROM_CALLER);
        if (i == 0 ? object_is_true(self->at[1]) : line.length > 0 || object_is_true(self->at[2]))
            traced_add(box, &result, lead);
        traced_add(box, &result, line);
    }
    return like_subject(self, result);
}

// transformers' own, which leaves HTML and other scripts as they are.
static object filter_tojson(const call *self) {
    json_style style = {.is_ascii = object_is_true(self->at[0]),
                        .is_indented = !is_unset(self->at[1]),
                        .sorts_keys = object_is_true(self->at[3])};
    style.indent = style.is_indented ? indentation(self, self->at[1]) : NO_TEXT;
    style.after_item = traced_of(self->box, span_of(style.is_indented ? "," : ", "), FROM_CALLER);
    style.after_key = traced_of(self->box, span_of(": "), FROM_CALLER);
    if (!is_unset(self->at[2])) {
        const list *separators = object_items(self->box, self->at[2]);
        if (separators->count != 2)
            sandbox_fail(self->box, "tojson needs two separators");
        style.after_item = object_string(self->box, separators->items[0]);
        style.after_key = object_string(self->box, separators->items[1]);
    }
    return string_object(self->box, object_json(self->box, self->subject, &style));
}

// ---- Numbers ----

// None if the subject is no number, and spells none.
static object read_number(const call *self) {
    if (self->subject.kind == IS_UNDEFINED)
        object_refuse(self->box, self->subject, "a number");
    if (self->subject.kind != IS_STRING)
        return is_number(self->subject) ? self->subject : NONE;
    traced digits = traced_strip(self->box, *self->subject.string, NONE, AT_BOTH);
    sandbox_step(self->box, digits.length);
    char *string =
             memcpy(sandbox_allocate(self->box, digits.length + 1), digits.data, digits.length),
         *end;
    errno = 0;
    object result = integer_object(strtoll(string, &end, 10));
    if (errno || end != string + digits.length)
        result = float_object(c_strtod(string, &end));
    result.is_given = traced_origin(digits) == FROM_CALLER;
    return end > string && end == string + digits.length && !strpbrk(string, "xX(") ? result : NONE;
}

static object filter_int(const call *self) {
    object number = read_number(self);
    if (number.kind == IS_NONE || (number.kind == IS_FLOAT && isnan(number.real)))
        return is_left_out(self->at[0]) ? integer_object(0) : self->at[0];
    if (number.kind == IS_FLOAT && fabs(number.real) >= 0x1p63)
        sandbox_fail(self->box, "an integer does not fit in 64 bits");
    if (number.kind == IS_FLOAT)
        number.integer = (int64_t)number.real;
    number.kind = IS_INTEGER;
    return number;
}

static object filter_float(const call *self) {
    object number = read_number(self);
    if (number.kind == IS_NONE)
        return is_left_out(self->at[0]) ? float_object(0) : self->at[0];
    return object_operate(self->box, OPERATION_MULTIPLY, number, float_object(1));
}

static object filter_abs(const call *self) {
    object sign = integer_object(signbit(object_real(self->box, self->subject)) ? -1 : 1);
    return object_operate(self->box, OPERATION_SIGN, self->subject, sign);
}

static object filter_round(const call *self) {
    int64_t decimals = call_integer(self, 0, 0);
    double real = object_real(self->box, self->subject), scale = pow(10, (double)decimals);
    span way = is_left_out(self->at[1]) ? span_of("common")
                                        : traced_span(object_string(self->box, self->at[1]));
    object result = {IS_FLOAT, .is_given = self->subject.is_given};
    if (span_equals(way, span_of("ceil")) || span_equals(way, span_of("floor"))) {
        result.real = (*way.data == 'c' ? ceil(real * scale) : floor(real * scale)) / scale;
        return result;
    }
    if (!span_equals(way, span_of("common")) || decimals < 0 || decimals > 17)
        sandbox_fail(self->box, "round takes 0 to 17 places, and common, ceil or floor");
    if (self->subject.kind != IS_FLOAT)
        return self->subject;
    char digits[400] = ""; // printing rounds the exact value, as Python does
    string_append(digits, sizeof digits, "%.*f", (int)decimals, real);
    sandbox_step(self->box, 100);
    result.real = c_strtod(digits, NULL);
    return result;
}

const builtin jinja_filters[] = {
    {"trim", filter_trim, {"chars"}},
    {"tojson", filter_tojson, {"ensure_ascii", "indent", "separators", "sort_keys"}},
    {"default", filter_default, {"default_value", "boolean"}},
    {"d", filter_default, {"default_value", "boolean"}},
    {"string", filter_string},
    {"safe", filter_markup, .variant = AS_IT_IS},
    {"escape", filter_markup, .variant = ESCAPED},
    {"e", filter_markup, .variant = ESCAPED},
    {"upper", filter_case, .variant = CASE_UPPER},
    {"lower", filter_case, .variant = CASE_LOWER},
    {"capitalize", filter_case, .variant = CASE_CAPITAL},
    {"title", filter_case, .variant = CASE_TITLE_WORDS},
    {"replace", filter_replace, {"old", "new", "count"}, .required = 2},
    {"format", filter_format, .takes_any = true},
    {"indent", filter_indent, {"width", "first", "blank"}},
    {"int", filter_int, {"default"}},
    {"float", filter_float, {"default"}},
    {"abs", filter_abs},
    {"round", filter_round, {"precision", "method"}},
    {0},
};
