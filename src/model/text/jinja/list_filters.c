// The filters of lists and dicts.
#include "model/text/jinja/builtins.h"
#include "model/text/jinja/operators.h"
#include "model/text/jinja/print.h"
#include "model/text/jinja/string_ops.h"

static const list *subject_items(const call *self) {
    return object_items(self->box, self->subject);
}

static object item_or(sandbox *box, object within, object key, object usual) {
    object item = object_item(box, within, key);
    return item.kind == IS_UNDEFINED && usual.kind != IS_NONE ? usual : item;
}

// `path` is unset, an index, or names such as "function.name". As in Jinja, `usual` stands in for
// each step that is missing, unless it is None, and the path goes on from there.
static object follow(sandbox *box, object item, object path, object usual) {
    if (path.kind != IS_STRING)
        return is_unset(path) ? item : item_or(box, item, path, usual);
    object dot = string_object(box, traced_of(box, span_of("."), FROM_TEMPLATE));
    const list *parts = traced_split(box, *path.string, dot, -1, AT_START);
    for (size_t i = 0; i < parts->count; i++) {
        object part = parts->items[i];
        if (part.string->length > 0 && *part.string->data >= '0' && *part.string->data <= '9')
            part = filter_apply(box, span_of("int"), part, &(arguments){.positional = {&part, 1}});
        item = item_or(box, item, part, usual);
    }
    return item;
}

// What each item is compared by.
static list *keys_of(sandbox *box, const list *items, object path, object is_case_sensitive) {
    list *keys = NEW(box, list);
    for (size_t i = 0; i < items->count; i++) {
        object key = follow(box, items->items[i], path, NONE);
        if (key.kind == IS_STRING && !object_is_true(is_case_sensitive))
            key = string_object(box, traced_change_case(box, *key.string, CASE_LOWER));
        list_add(box, keys, key);
    }
    return keys;
}

static list *values_of(sandbox *box, const list *items, object path) {
    return keys_of(box, items, path, boolean_object(true));
}

// ---- Taking apart and putting together ----

static object filter_length(const call *self) {
    return integer_object((int64_t)object_length(self->box, self->subject));
}

static object filter_list(const call *self) {
    return list_object(IS_LIST, values_of(self->box, subject_items(self), NONE));
}

static object filter_end(const call *self) {
    const list *items = subject_items(self);
    if (items->count == 0)
        return undefined_object(NULL);
    if (self->subject.kind == IS_GENERATOR && self->variant == AT_START) // which keeps the rest
        *self->subject.list = (list){items->items + 1, items->count - 1, items->count - 1};
    return items->items[self->variant == AT_START ? 0 : items->count - 1];
}

static object filter_reverse(const call *self) {
    object_kind kind = self->subject.kind;
    object result = object_slice(self->box, kind == IS_STRING ? self->subject : filter_list(self),
                                 NONE, NONE, integer_object(-1));
    if (kind != IS_STRING && kind != IS_GENERATOR)
        result.kind = IS_GENERATOR;
    return result;
}

traced list_join(sandbox *box, const list *items, traced separator) {
    traced result = NO_TEXT;
    for (size_t i = 0; i < items->count; i++) {
        if (i > 0)
            traced_add(box, &result, separator);
        traced_add(box, &result, object_text(box, items->items[i]));
    }
    return result;
}

static object filter_join(const call *self) {
    const list *items = values_of(self->box, subject_items(self), self->at[1]);
    return string_object(self->box,
                         list_join(self->box, items, object_text(self->box, self->at[0])));
}

static object filter_sum(const call *self) {
    const list *items = values_of(self->box, subject_items(self), self->at[0]);
    object sum = is_left_out(self->at[1]) ? integer_object(0) : self->at[1];
    for (size_t i = 0; i < items->count; i++)
        sum = object_operate(self->box, OPERATION_ADD, sum, items->items[i]);
    return sum;
}

static list *subject_pairs(const call *self) {
    if (self->subject.kind != IS_DICT)
        object_refuse(self->box, self->subject, "a dict");
    return dict_pairs(self->box, self->subject.dict);
}

static object filter_items(const call *self) {
    return list_object(IS_GENERATOR, self->subject.kind == IS_UNDEFINED ? NEW(self->box, list)
                                                                        : subject_pairs(self));
}

// ---- Applying other filters and tests ----

// Here anything false, such as None, counts as empty.
static const list *items_if_any(const call *self) {
    return object_is_true(self->subject) ? subject_items(self) : NEW(self->box, list);
}

// The name at `index` among the arguments, and those that follow it.
static span take_name(const call *self, size_t index, arguments *rest) {
    const list *all = &self->given->positional;
    if (index >= all->count)
        sandbox_fail(self->box, "the name of a filter is missing");
    *rest = (arguments){{all->items + index + 1, all->count - index - 1}, self->given->named};
    return traced_span(object_string(self->box, all->items[index]));
}

static object filter_map(const call *self) {
    sandbox *box = self->box;
    const dict *named = &self->given->named;
    const object *path = dict_find_name(box, named, span_of("attribute"));
    const object *usual = dict_find_name(box, named, span_of("default"));
    bool follows_path = path && self->given->positional.count == 0;
    list *results = values_of(box, items_if_any(self), NONE);
    for (size_t i = 0; i < results->count; i++) {
        object *item = &results->items[i];
        if (!follows_path) {
            arguments rest;
            span name = take_name(self, 0, &rest);
            *item = filter_apply(box, name, *item, &rest);
        } else {
            *item = follow(box, *item, *path, usual ? *usual : NONE);
        }
    }
    return list_object(IS_GENERATOR, results);
}

enum { REJECTS = 1, BY_ATTRIBUTE = 2 };

static object filter_select(const call *self) {
    sandbox *box = self->box;
    size_t test_index = self->variant & BY_ATTRIBUTE ? 1 : 0;
    const list *items = items_if_any(self), *tested = values_of(box, items, self->at[0]);
    list *kept = NEW(box, list);
    for (size_t i = 0; i < items->count; i++) {
        bool passes = object_is_true(tested->items[i]);
        if (self->given->positional.count > test_index) {
            arguments rest;
            span name = take_name(self, test_index, &rest);
            passes = test_apply(box, name, tested->items[i], &rest);
        }
        if (passes != (self->variant & REJECTS))
            list_add(box, kept, items->items[i]);
    }
    return list_object(IS_GENERATOR, kept);
}

// ---- Order ----

// Merges runs of `width` indices in pairs.
static void merge_runs(sandbox *box, const list *keys, bool is_reversed, size_t width,
                       const size_t *from, size_t *to) {
    for (size_t start = 0; start < keys->count; start += 2 * width) {
        size_t middle = start + width < keys->count ? start + width : keys->count;
        size_t end = middle + width < keys->count ? middle + width : keys->count;
        for (size_t left = start, right = middle, out = start; out < end; out++) {
            sandbox_step(box, 1);
            bool takes_right = left == middle;
            if (left < middle && right < end) {
                object first = keys->items[from[left]], second = keys->items[from[right]];
                takes_right = is_reversed ? object_is_less(box, first, second)
                                          : object_is_less(box, second, first);
            }
            to[out] = from[takes_right ? right++ : left++];
        }
    }
}

// qsort is not stable, and a failed comparison could not jump out of it.
list *list_sorted(sandbox *box, const list *items, const list *keys, bool is_reversed) {
    size_t *order = sandbox_allocate(box, items->count * sizeof *order);
    size_t *spare = sandbox_allocate(box, items->count * sizeof *spare);
    for (size_t i = 0; i < items->count; i++)
        order[i] = i;
    for (size_t width = 1; width < items->count; width *= 2) {
        merge_runs(box, keys, is_reversed, width, order, spare);
        size_t *merged = spare;
        spare = order;
        order = merged;
    }
    list *sorted = NEW(box, list);
    for (size_t i = 0; i < items->count; i++)
        list_add(box, sorted, items->items[order[i]]);
    return sorted;
}

static object filter_sort(const call *self) {
    const list *items = subject_items(self);
    const list *keys = keys_of(self->box, items, self->at[2], self->at[1]);
    return list_object(IS_LIST, list_sorted(self->box, items, keys, object_is_true(self->at[0])));
}

static object filter_dictsort(const call *self) {
    const list *pairs = subject_pairs(self);
    bool is_by_value =
        !is_left_out(self->at[1]) &&
        span_equals(traced_span(object_string(self->box, self->at[1])), span_of("value"));
    const list *keys = keys_of(self->box, pairs, integer_object(is_by_value), self->at[0]);
    return list_object(IS_LIST, list_sorted(self->box, pairs, keys, object_is_true(self->at[2])));
}

static object filter_extreme(const call *self) {
    const list *items = subject_items(self);
    const list *keys = keys_of(self->box, items, self->at[1], self->at[0]);
    return items->count ? list_sorted(self->box, items, keys, self->variant == AT_END)->items[0]
                        : undefined_object(NULL);
}

static object filter_unique(const call *self) {
    const list *items = subject_items(self);
    const list *keys = keys_of(self->box, items, self->at[1], self->at[0]);
    dict *firsts = NEW(self->box, dict);
    for (size_t i = 0; i < items->count; i++)
        if (!dict_find(self->box, firsts, keys->items[i]))
            dict_set(self->box, firsts, keys->items[i], items->items[i]);
    return list_object(IS_GENERATOR, &firsts->values);
}

const builtin jinja_list_filters[] = {
    {"length", filter_length},
    {"count", filter_length},
    {"list", filter_list},
    {"first", filter_end, .variant = AT_START},
    {"last", filter_end, .variant = AT_END},
    {"reverse", filter_reverse},
    {"join", filter_join, {"d", "attribute"}},
    {"sum", filter_sum, {"attribute", "start"}},
    {"items", filter_items},
    {"map", filter_map, .takes_any = true},
    {"select", filter_select, .takes_any = true},
    {"reject", filter_select, .takes_any = true, .variant = REJECTS},
    {"selectattr", filter_select, {"attribute"}, 1, .takes_any = true, .variant = BY_ATTRIBUTE},
    {"rejectattr",
     filter_select,
     {"attribute"},
     1,
     .takes_any = true,
     .variant = BY_ATTRIBUTE | REJECTS},
    {"sort", filter_sort, {"reverse", "case_sensitive", "attribute"}},
    {"dictsort", filter_dictsort, {"case_sensitive", "by", "reverse"}},
    {"min", filter_extreme, {"case_sensitive", "attribute"}, .variant = AT_START},
    {"max", filter_extreme, {"case_sensitive", "attribute"}, .variant = AT_END},
    {"unique", filter_unique, {"case_sensitive", "attribute"}},
    {0},
};
