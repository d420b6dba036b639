// Filters, tests, methods and global functions. Each is a row of a table that names its parameters.
#pragma once

#include "model/text/jinja/values.h"

enum { MOST_PARAMETERS = 4 };

typedef struct arguments {
    list positional;
    dict named;
} arguments;

typedef struct call {
    sandbox *box;
    object subject;             // what is filtered or tested, or whose method it is
    object at[MOST_PARAMETERS]; // in the order of the parameters; see is_left_out
    const arguments *given;     // as they came, for what takes any
    int variant;
} call;

typedef struct builtin {
    const char *name;
    object (*run)(const call *self);
    const char *parameters[MOST_PARAMETERS];
    int required;
    bool takes_any;
    int variant; // tells apart the rows that share a function
} builtin;

typedef struct method {
    const builtin *function;
    object subject;
} method;

// Each ends with a row that has no name.
extern const builtin jinja_filters[], jinja_list_filters[], jinja_tests[], jinja_globals[];

// NULL if there is none.
const builtin *builtin_find(const builtin *table, span name);
const builtin *method_find(object subject, span name);

object method_object(sandbox *box, const builtin *function, object subject);
object builtin_call(sandbox *box, const builtin *self, object subject, const arguments *given);

// These fail for a name that is not known.
object filter_apply(sandbox *box, span name, object subject, const arguments *given);
bool test_apply(sandbox *box, span name, object subject, const arguments *given);

// `usual` if the argument was left out or is None.
int64_t call_integer(const call *self, int index, int64_t usual);

// list_filters.c. The sort is stable, by a key for each item.
list *list_sorted(sandbox *box, const list *items, const list *keys, bool is_reversed);
traced list_join(sandbox *box, const list *items, traced separator);
