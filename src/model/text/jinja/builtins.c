#include "model/text/jinja/builtins.h"

const builtin *builtin_find(const builtin *table, span name) {
    for (; table->name && name.length > 0; table++)
        if (*table->name == *name.data && span_equals(name, span_of(table->name)))
            return table;
    return NULL;
}

object method_object(sandbox *box, const builtin *function, object subject) {
    method *bound = NEW(box, method);
    *bound = (method){function, subject};
    return (object){IS_METHOD, .method = bound};
}

static void bind_arguments(const builtin *self, call *out) {
    const list *positional = &out->given->positional;
    const dict *named = &out->given->named;
    size_t used = 0;
    for (size_t i = 0; i < MOST_PARAMETERS && self->parameters[i]; i++) {
        const object *found = i < positional->count
                                  ? &positional->items[i]
                                  : dict_find_name(out->box, named, span_of(self->parameters[i]));
        if (found)
            out->at[i] = *found;
        else if ((int)i < self->required)
            sandbox_fail(out->box, "%s needs '%s'", self->name, self->parameters[i]);
        used += found != NULL;
    }
    if (used < positional->count + named->keys.count && !self->takes_any)
        sandbox_fail(out->box, "%s is given an argument that is not supported", self->name);
}

object builtin_call(sandbox *box, const builtin *self, object subject, const arguments *given) {
    call bound = {.box = box, .subject = subject, .given = given, .variant = self->variant};
    sandbox_enter(box);
    bind_arguments(self, &bound);
    object result = self->run(&bound);
    sandbox_leave(box);
    return result;
}

object filter_apply(sandbox *box, span name, object subject, const arguments *given) {
    const builtin *filter = builtin_find(jinja_filters, name);
    filter = filter ? filter : builtin_find(jinja_list_filters, name);
    if (!filter)
        sandbox_fail(box, "the filter '%.*s' is not supported", SPAN_SHOWN(name));
    return builtin_call(box, filter, subject, given);
}

bool test_apply(sandbox *box, span name, object subject, const arguments *given) {
    const builtin *test = builtin_find(jinja_tests, name);
    if (!test)
        sandbox_fail(box, "the test '%.*s' is not supported", SPAN_SHOWN(name));
    return object_is_true(builtin_call(box, test, subject, given));
}

int64_t call_integer(const call *self, int index, int64_t usual) {
    return is_unset(self->at[index]) ? usual : object_integer(self->box, self->at[index]);
}
