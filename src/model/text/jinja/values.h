// Python's values, as far as templates meet them.
#pragma once

#include "model/text/jinja/provenance.h"

typedef enum object_kind {
    IS_UNDEFINED,
    IS_NONE,
    IS_BOOLEAN,
    IS_INTEGER,
    IS_FLOAT,
    IS_STRING,
    IS_LIST,
    IS_TUPLE,
    IS_VIEW,      // a range, or a dict's keys, values or items
    IS_GENERATOR, // from map, select and the like: always true, with no length, and read once
    IS_DICT,
    IS_NAMESPACE,
    IS_LOOP,
    IS_MACRO,
    IS_METHOD, // or a global function
} object_kind;

typedef struct object {
    object_kind kind;
    bool is_given;  // a number that is FROM_CALLER
    bool is_markup; // a string that `safe` or `escape` returned: + escapes what is joined to it
    union {
        const span *missing; // what is undefined; NULL for an argument that was left out
        int64_t integer;     // or a boolean
        double real;
        const traced *string;
        struct list *list;
        struct dict *dict;
        struct loop *loop;
        const struct macro *macro;
        const struct method *method;
    };
} object;

typedef struct list {
    object *items;
    size_t count, capacity;
} list;

// In the order of insertion.
typedef struct dict {
    list keys, values;
} dict;

typedef struct loop {
    const list *items;
    size_t index;
    object last_seen; // by loop.changed()
} loop;

#define NONE ((object){IS_NONE})

static inline object boolean_object(bool truth) {
    return (object){IS_BOOLEAN, .integer = truth};
}

static inline object integer_object(int64_t integer) {
    return (object){IS_INTEGER, .integer = integer};
}

static inline object float_object(double real) {
    return (object){IS_FLOAT, .real = real};
}

static inline object list_object(object_kind kind, list *items) {
    return (object){kind, .list = items};
}

object string_object(sandbox *box, traced string);
object pair_object(sandbox *box, object first, object second);
object undefined_object(const span *name); // which must outlive it, and may be NULL

static inline bool is_whole(object self) {
    return self.kind == IS_INTEGER || self.kind == IS_BOOLEAN;
}

static inline bool is_number(object self) {
    return is_whole(self) || self.kind == IS_FLOAT;
}

static inline bool has_list(object self) {
    return self.kind >= IS_LIST && self.kind <= IS_GENERATOR;
}

static inline bool is_left_out(object self) {
    return self.kind == IS_UNDEFINED && !self.missing;
}

// For an argument whose default is None.
static inline bool is_unset(object self) {
    return is_left_out(self) || self.kind == IS_NONE;
}

void list_add(sandbox *box, list *self, object item);

// NULL if there is no such key.
object *dict_find(sandbox *box, const dict *self, object key);
object *dict_find_name(sandbox *box, const dict *self, span name);
void dict_set(sandbox *box, dict *self, object key, object value);
list *dict_pairs(sandbox *box, const dict *self);

// Fails with "EXPECTED, not a list", or with "'name' is undefined".
_Noreturn void object_refuse(sandbox *box, object self, const char *expected);
const char *object_kind_name(object self); // "a list"

// Each fails for a value of another kind.
traced object_string(sandbox *box, object self);
int64_t object_integer(sandbox *box, object self);
double object_real(sandbox *box, object self);
const list *object_items(sandbox *box, object self); // as a `for` sees them
size_t object_length(sandbox *box, object self);

bool object_is_true(object self);
bool object_equals(sandbox *box, object left, object right);
bool object_is_less(sandbox *box, object left, object right);
bool object_contains(sandbox *box, object self, object item);

// Strings and numbers are of `origin`, but for the words that `input` exempts.
object object_from_json(sandbox *box, json_t *json, text_origin origin, const jinja_input *input);
