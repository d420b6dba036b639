#include "model/text/jinja/values.h"

#include "model/text/jinja/string_ops.h"

object string_object(sandbox *box, traced string) {
    traced *kept = NEW(box, traced);
    *kept = string;
    return (object){IS_STRING, .string = kept};
}

object pair_object(sandbox *box, object first, object second) {
    list *pair = NEW(box, list);
    list_add(box, pair, first);
    list_add(box, pair, second);
    return list_object(IS_TUPLE, pair);
}

object undefined_object(const span *name) {
    static const span unnamed = {"", 0};
    return (object){IS_UNDEFINED, .missing = name ? name : &unnamed};
}

// ---- Lists and dicts ----

void list_add(sandbox *box, list *self, object item) {
    sandbox_step(box, 1);
    if (self->count == self->capacity) {
        self->capacity = 2 * self->capacity + 2;
        object *items = sandbox_allocate(box, self->capacity * sizeof *items);
        if (self->count > 0)
            memcpy(items, self->items, self->count * sizeof *items);
        self->items = items;
    }
    self->items[self->count++] = item;
}

object *dict_find_name(sandbox *box, const dict *self, span name) {
    sandbox_step(box, self->keys.count / 4);
    for (size_t i = 0; i < self->keys.count; i++) {
        object key = self->keys.items[i];
        if (key.kind != IS_STRING || key.string->length != name.length)
            continue;
        sandbox_step(box, name.length / 16);
        if (span_equals(traced_span(*key.string), name))
            return &self->values.items[i];
    }
    return NULL;
}

object *dict_find(sandbox *box, const dict *self, object key) {
    if (key.kind == IS_STRING)
        return dict_find_name(box, self, traced_span(*key.string));
    for (size_t i = 0; i < self->keys.count; i++)
        if (object_equals(box, self->keys.items[i], key))
            return &self->values.items[i];
    return NULL;
}

void dict_set(sandbox *box, dict *self, object key, object value) {
    object *old = dict_find(box, self, key);
    if (old) {
        *old = value;
        return;
    }
    list_add(box, &self->keys, key);
    list_add(box, &self->values, value);
}

list *dict_pairs(sandbox *box, const dict *self) {
    list *pairs = NEW(box, list);
    for (size_t i = 0; i < self->keys.count; i++)
        list_add(box, pairs, pair_object(box, self->keys.items[i], self->values.items[i]));
    return pairs;
}

// ---- Expecting a kind ----

const char *object_kind_name(object self) {
    static const char *const names[] = {
        [IS_UNDEFINED] = "nothing",     [IS_NONE] = "none",     [IS_BOOLEAN] = "a boolean",
        [IS_INTEGER] = "an integer",    [IS_FLOAT] = "a float", [IS_STRING] = "a string",
        [IS_LIST] = "a list",           [IS_TUPLE] = "a tuple", [IS_VIEW] = "a view",
        [IS_GENERATOR] = "a generator", [IS_DICT] = "a dict",   [IS_NAMESPACE] = "a namespace",
        [IS_LOOP] = "a loop",           [IS_MACRO] = "a macro", [IS_METHOD] = "a function",
    };
    return names[self.kind];
}

void object_refuse(sandbox *box, object self, const char *expected) {
    if (self.kind == IS_UNDEFINED && self.missing && self.missing->length > 0)
        sandbox_fail(box, "'%.*s' is undefined", SPAN_SHOWN(*self.missing));
    sandbox_fail(box, "expected %s, not %s", expected, object_kind_name(self));
}

traced object_string(sandbox *box, object self) {
    if (self.kind != IS_STRING)
        object_refuse(box, self, "a string");
    return *self.string;
}

int64_t object_integer(sandbox *box, object self) {
    if (!is_whole(self))
        object_refuse(box, self, "an integer");
    return self.integer;
}

double object_real(sandbox *box, object self) {
    if (!is_number(self))
        object_refuse(box, self, "a number");
    return self.kind == IS_FLOAT ? self.real : (double)self.integer;
}

const list *object_items(sandbox *box, object self) {
    if (self.kind == IS_DICT)
        return &self.dict->keys;
    if (has_list(self) && self.kind != IS_GENERATOR)
        return self.list;
    list *items = NEW(box, list);
    if (self.kind == IS_GENERATOR) {
        *items = *self.list;
        *self.list = (list){0};
    } else if (self.kind == IS_STRING) {
        for (traced rest = *self.string; rest.length > 0;)
            list_add(box, items, string_object(box, traced_take_character(&rest)));
    } else if (self.kind != IS_UNDEFINED) {
        object_refuse(box, self, "something to loop over");
    }
    return items;
}

size_t object_length(sandbox *box, object self) {
    if (self.kind == IS_STRING)
        return traced_count_characters(box, *self.string);
    if (self.kind == IS_LOOP)
        return self.loop->items->count;
    if (self.kind == IS_GENERATOR ||
        !(has_list(self) || self.kind == IS_DICT || self.kind == IS_UNDEFINED))
        object_refuse(box, self, "something with a length");
    return object_items(box, self)->count;
}

// ---- Truth and order ----

bool object_is_true(object self) {
    switch (self.kind) {
    case IS_UNDEFINED:
    case IS_NONE: return false;
    case IS_BOOLEAN:
    case IS_INTEGER: return self.integer != 0;
    case IS_FLOAT: return self.real != 0;
    case IS_STRING: return self.string->length > 0;
    case IS_LIST:
    case IS_TUPLE:
    case IS_VIEW: return self.list->count > 0;
    case IS_DICT: return self.dict->keys.count > 0;
    default: return true;
    }
}

static size_t count_shared_items(sandbox *box, const list *left, const list *right) {
    size_t count = 0;
    while (count < left->count && count < right->count &&
           object_equals(box, left->items[count], right->items[count]))
        count++;
    return count;
}

static bool dicts_equal(sandbox *box, const dict *left, const dict *right) {
    for (size_t i = 0; i < left->keys.count; i++) {
        const object *other = dict_find(box, right, left->keys.items[i]);
        if (!other || !object_equals(box, left->values.items[i], *other))
            return false;
    }
    return left->keys.count == right->keys.count;
}

static bool same_kinds_equal(sandbox *box, object left, object right) {
    switch (left.kind) {
    case IS_UNDEFINED:
    case IS_NONE: return true;
    case IS_STRING:
        if (left.string->length != right.string->length)
            return false;
        sandbox_scan(box, left.string->length);
        return span_equals(traced_span(*left.string), traced_span(*right.string));
    case IS_LIST:
    case IS_TUPLE:
    case IS_VIEW:
        return left.list->count == right.list->count &&
               count_shared_items(box, left.list, right.list) == left.list->count;
    case IS_DICT: return dicts_equal(box, left.dict, right.dict);
    default: return left.list == right.list; // the same object, whatever it points to
    }
}

bool object_equals(sandbox *box, object left, object right) {
    sandbox_enter(box);
    bool is_equal;
    if (is_whole(left) && is_whole(right))
        is_equal = left.integer == right.integer;
    else if (is_number(left) && is_number(right))
        is_equal = object_real(box, left) == object_real(box, right);
    else
        is_equal = left.kind == right.kind && same_kinds_equal(box, left, right);
    sandbox_leave(box);
    return is_equal;
}

static bool list_is_less(sandbox *box, const list *left, const list *right) {
    size_t shared = count_shared_items(box, left, right);
    if (shared == left->count || shared == right->count)
        return left->count < right->count;
    sandbox_enter(box);
    bool is_less = object_is_less(box, left->items[shared], right->items[shared]);
    sandbox_leave(box);
    return is_less;
}

bool object_is_less(sandbox *box, object left, object right) {
    if (is_whole(left) && is_whole(right))
        return left.integer < right.integer;
    if (left.kind == IS_STRING) { // UTF-8 sorts as its characters do
        traced first = *left.string, second = object_string(box, right);
        size_t shared = first.length < second.length ? first.length : second.length;
        sandbox_scan(box, shared);
        int order = memcmp(first.data, second.data, shared);
        return order ? order < 0 : first.length < second.length;
    }
    if (left.kind == right.kind && (left.kind == IS_LIST || left.kind == IS_TUPLE))
        return list_is_less(box, left.list, right.list);
    return object_real(box, left) < object_real(box, right);
}

bool object_contains(sandbox *box, object self, object item) {
    if (self.kind == IS_STRING)
        return traced_find(box, *self.string, object_string(box, item), AT_START) != NOT_FOUND;
    if (self.kind == IS_DICT)
        return dict_find(box, self.dict, item) != NULL;
    const list *items = object_items(box, self);
    for (size_t i = 0; i < items->count; i++)
        if (object_equals(box, items->items[i], item))
            return true;
    return false;
}

// ---- From JSON ----

static bool is_own_word(const jinja_input *input, span key, const json_t *value) {
    if (!input->own_key || !json_is_string(value) || !span_equals(key, span_of(input->own_key)))
        return false;
    span word = {json_string_value(value), json_string_length(value)};
    for (const char *const *own = input->own_words; *own; own++)
        if (span_equals(word, span_of(*own)))
            return true;
    return false;
}

static object dict_from_json(sandbox *box, json_t *json, text_origin origin,
                             const jinja_input *input) {
    dict *result = NEW(box, dict);
    for (void *at = json_object_iter(json); at; at = json_object_iter_next(json, at)) {
        span key = span_of(json_object_iter_key(at));
        json_t *value = json_object_iter_value(at);
        text_origin value_origin = is_own_word(input, key, value) ? FROM_TEMPLATE : origin;
        list_add(box, &result->keys, string_object(box, traced_of(box, key, origin)));
        list_add(box, &result->values, object_from_json(box, value, value_origin, input));
    }
    return (object){IS_DICT, .dict = result};
}

object object_from_json(sandbox *box, json_t *json, text_origin origin, const jinja_input *input) {
    sandbox_enter(box);
    object result = NONE;
    if (json_is_object(json)) {
        result = dict_from_json(box, json, origin, input);
    } else if (json_is_array(json)) {
        result = list_object(IS_LIST, NEW(box, list));
        for (size_t i = 0; i < json_array_size(json); i++)
            list_add(box, result.list,
                     object_from_json(box, json_array_get(json, i), origin, input));
    } else if (json_is_string(json)) {
        span string = {json_string_value(json), json_string_length(json)};
        result = string_object(box, traced_of(box, string, origin));
    } else if (json_is_number(json)) {
        result = json_is_integer(json) ? integer_object(json_integer_value(json))
                                       : float_object(json_real_value(json));
        result.is_given = origin == FROM_CALLER;
    } else if (json_is_boolean(json)) {
        result = boolean_object(json_is_true(json));
    }
    sandbox_leave(box);
    return result;
}
