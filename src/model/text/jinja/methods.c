// The methods of Python's strings, lists and dicts, and of a loop. None changes a list or a dict:
// transformers' sandbox forbids that too.
#include <utf8proc.h>

#include "model/text/jinja/builtins.h"
#include "model/text/jinja/operators.h"
#include "model/text/jinja/print.h"
#include "model/text/jinja/string_ops.h"
#include "model/text/unicode.h"

// ---- Strings ----

static traced subject_string(const call *self) {
    return *self->subject.string;
}

static traced string_at(const call *self, int index) {
    return object_string(self->box, self->at[index]);
}

// The part between the second and the third argument.
static traced searched_part(const call *self) {
    if (is_unset(self->at[1]) && is_unset(self->at[2]))
        return subject_string(self);
    return *object_slice(self->box, self->subject, is_unset(self->at[1]) ? NONE : self->at[1],
                         is_unset(self->at[2]) ? NONE : self->at[2], NONE)
                .string;
}

static object string_strip(const call *self) {
    return string_object(self->box, traced_strip(self->box, subject_string(self), self->at[0],
                                                 (string_end)self->variant));
}

static object string_split(const call *self) {
    return list_object(IS_LIST, traced_split(self->box, subject_string(self), self->at[0],
                                             call_integer(self, 1, -1), (string_end)self->variant));
}

static object string_splitlines(const call *self) {
    return list_object(
        IS_LIST, traced_split_lines(self->box, subject_string(self), object_is_true(self->at[0])));
}

static object string_partition(const call *self) {
    traced whole = subject_string(self), separator = string_at(self, 0);
    size_t start = traced_find(self->box, whole, separator, (string_end)self->variant);
    size_t end = start + separator.length;
    if (start == NOT_FOUND)
        start = end = self->variant == AT_START ? whole.length : 0;
    object result =
        pair_object(self->box, string_object(self->box, traced_between(whole, 0, start)),
                    string_object(self->box, traced_between(whole, start, end)));
    list_add(self->box, result.list, string_object(self->box, traced_from(whole, end)));
    return result;
}

static bool has_affix(const call *self, traced whole, traced affix) {
    if (affix.length > whole.length)
        return false;
    sandbox_scan(self->box, affix.length);
    size_t start = self->variant == AT_START ? 0 : whole.length - affix.length;
    return span_starts_with(span_from(traced_span(whole), start), traced_span(affix));
}

static object string_has_affix(const call *self) {
    object given = self->at[0];
    const list *affixes = given.kind == IS_TUPLE ? given.list : &(list){&given, 1, 1};
    traced whole = searched_part(self);
    for (size_t i = 0; i < affixes->count; i++)
        if (has_affix(self, whole, object_string(self->box, affixes->items[i])))
            return boolean_object(true);
    return boolean_object(false);
}

static object string_remove_affix(const call *self) {
    traced whole = subject_string(self), affix = string_at(self, 0);
    size_t cut = has_affix(self, whole, affix) ? affix.length : 0;
    return string_object(self->box, self->variant == AT_START
                                        ? traced_from(whole, cut)
                                        : traced_between(whole, 0, whole.length - cut));
}

static object string_find(const call *self) {
    traced whole = subject_string(self), part = searched_part(self);
    size_t offset = traced_find(self->box, part, string_at(self, 0), (string_end)self->variant);
    if (offset == NOT_FOUND)
        return integer_object(-1);
    traced before = traced_between(whole, 0, (size_t)(part.data - whole.data) + offset);
    return integer_object((int64_t)traced_count_characters(self->box, before));
}

static object string_index(const call *self) {
    object index = string_find(self);
    if (index.integer < 0)
        sandbox_fail(self->box, "the string does not have what index looks for");
    return index;
}

static object string_count(const call *self) {
    traced part = searched_part(self);
    if (string_at(self, 0).length == 0)
        return integer_object((int64_t)traced_count_characters(self->box, part) + 1);
    return integer_object((int64_t)traced_split(self->box, part, self->at[0], -1, AT_START)->count -
                          1);
}

static object string_replace(const call *self) {
    return string_object(self->box,
                         traced_replace(self->box, subject_string(self), string_at(self, 0),
                                        string_at(self, 1), call_integer(self, 2, -1)));
}

static object string_case(const call *self) {
    return string_object(
        self->box, traced_change_case(self->box, subject_string(self), (letter_case)self->variant));
}

static object string_has_case(const call *self) {
    return boolean_object(
        traced_has_case(self->box, subject_string(self), (letter_case)self->variant));
}

enum { LETTERS = 1, DIGITS = 2, SPACES = 4 };

static object string_is_all(const call *self) {
    traced rest = subject_string(self);
    bool is_all = rest.length > 0;
    while (is_all && rest.length > 0) {
        sandbox_step(self->box, 1);
        int32_t code = utf8_first(traced_span(traced_take_character(&rest))).code;
        utf8proc_category_t category = utf8proc_category(code);
        bool is_letter = category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
        is_all = (self->variant & LETTERS && is_letter) ||
                 (self->variant & DIGITS && category == UTF8PROC_CATEGORY_ND) ||
                 (self->variant & SPACES && python_is_space(code));
    }
    return boolean_object(is_all);
}

static object string_join(const call *self) {
    const list *items = object_items(self->box, self->at[0]);
    for (size_t i = 0; i < items->count; i++)
        object_string(self->box, items->items[i]);
    return string_object(self->box, list_join(self->box, items, subject_string(self)));
}

static object string_format(const call *self) {
    return string_object(self->box,
                         format_with_braces(self->box, subject_string(self),
                                            &self->given->positional, &self->given->named));
}

#define SEARCH(name, function, end)                                                                \
    { name, function, {"sub", "start", "end"}, .required = 1, .variant = (end) }

static const builtin string_methods[] = {
    {"strip", string_strip, {"chars"}, .variant = AT_BOTH},
    {"lstrip", string_strip, {"chars"}, .variant = AT_START},
    {"rstrip", string_strip, {"chars"}, .variant = AT_END},
    {"split", string_split, {"sep", "maxsplit"}, .variant = AT_START},
    {"rsplit", string_split, {"sep", "maxsplit"}, .variant = AT_END},
    {"splitlines", string_splitlines, {"keepends"}},
    {"partition", string_partition, {"sep"}, .required = 1, .variant = AT_START},
    {"rpartition", string_partition, {"sep"}, .required = 1, .variant = AT_END},
    {"removeprefix", string_remove_affix, {"prefix"}, .required = 1, .variant = AT_START},
    {"removesuffix", string_remove_affix, {"suffix"}, .required = 1, .variant = AT_END},
    SEARCH("startswith", string_has_affix, AT_START),
    SEARCH("endswith", string_has_affix, AT_END),
    SEARCH("find", string_find, AT_START),
    SEARCH("rfind", string_find, AT_END),
    SEARCH("index", string_index, AT_START),
    SEARCH("rindex", string_index, AT_END),
    SEARCH("count", string_count, AT_START),
    {"replace", string_replace, {"old", "new", "count"}, .required = 2},
    {"upper", string_case, .variant = CASE_UPPER},
    {"lower", string_case, .variant = CASE_LOWER},
    {"capitalize", string_case, .variant = CASE_CAPITAL},
    {"title", string_case, .variant = CASE_TITLE},
    {"isupper", string_has_case, .variant = CASE_UPPER},
    {"islower", string_has_case, .variant = CASE_LOWER},
    {"isalpha", string_is_all, .variant = LETTERS},
    {"isdigit", string_is_all, .variant = DIGITS},
    {"isalnum", string_is_all, .variant = LETTERS | DIGITS},
    {"isspace", string_is_all, .variant = SPACES},
    {"join", string_join, {"iterable"}, .required = 1},
    {"format", string_format, .takes_any = true},
    {0},
};

// ---- Lists and dicts ----

static object copy(const call *self) {
    return self->subject; // since neither can change
}

static object list_index(const call *self) {
    for (size_t i = 0; i < self->subject.list->count; i++)
        if (object_equals(self->box, self->subject.list->items[i], self->at[0]))
            return integer_object((int64_t)i);
    sandbox_fail(self->box, "the list does not have what index looks for");
}

static object list_count(const call *self) {
    int64_t count = 0;
    for (size_t i = 0; i < self->subject.list->count; i++)
        count += object_equals(self->box, self->subject.list->items[i], self->at[0]);
    return integer_object(count);
}

static const builtin list_methods[] = {
    {"index", list_index, {"value"}, .required = 1},
    {"count", list_count, {"value"}, .required = 1},
    {"copy", copy},
    {0},
};

static object dict_get(const call *self) {
    const object *found = dict_find(self->box, self->subject.dict, self->at[0]);
    if (found)
        return *found;
    return is_left_out(self->at[1]) ? NONE : self->at[1];
}

static object dict_items(const call *self) {
    return list_object(IS_VIEW, dict_pairs(self->box, self->subject.dict));
}

static object dict_keys(const call *self) {
    return list_object(IS_VIEW, &self->subject.dict->keys);
}

static object dict_values(const call *self) {
    return list_object(IS_VIEW, &self->subject.dict->values);
}

static const builtin dict_methods[] = {
    {"get", dict_get, {"key", "default"}, .required = 1},
    {"items", dict_items},
    {"keys", dict_keys},
    {"values", dict_values},
    {"copy", copy},
    {0},
};

// ---- Loops ----

static object loop_cycle(const call *self) {
    const list *choices = &self->given->positional;
    if (choices->count == 0)
        sandbox_fail(self->box, "cycle needs values");
    return choices->items[self->subject.loop->index % choices->count];
}

static object loop_changed(const call *self) {
    object seen = list_object(IS_TUPLE, NEW(self->box, list));
    *seen.list = self->given->positional;
    bool is_same = object_equals(self->box, seen, self->subject.loop->last_seen);
    self->subject.loop->last_seen = seen;
    return boolean_object(!is_same);
}

static const builtin loop_methods[] = {
    {"cycle", loop_cycle, .takes_any = true},
    {"changed", loop_changed, .takes_any = true},
    {0},
};

const builtin *method_find(object subject, span name) {
    switch (subject.kind) {
    case IS_STRING: return builtin_find(string_methods, name);
    case IS_LIST:
    case IS_TUPLE: return builtin_find(list_methods, name);
    case IS_DICT: return builtin_find(dict_methods, name);
    case IS_LOOP: return builtin_find(loop_methods, name);
    default: return NULL;
    }
}
