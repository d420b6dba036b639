// Expressions, and calls of macros.
#include "model/text/jinja/interpreter.h"

static object look_up(const frame *scope, const span *name) {
    sandbox *box = scope->box;
    for (; scope; scope = scope->outer) {
        sandbox_step(box, 1);
        const object *found = dict_find_name(box, &scope->names, *name);
        if (found)
            return *found;
    }
    const builtin *function = builtin_find(jinja_globals, *name);
    return function ? method_object(box, function, NONE) : undefined_object(name);
}

static arguments evaluate_arguments(frame *scope, const node *first) {
    arguments result = {0};
    for (const node *next = first; next; next = next->next) {
        if (next->kind == NODE_KEYWORD)
            dict_set(scope->box, &result.named, next->value, jinja_evaluate(scope, next->operand));
        else
            list_add(scope->box, &result.positional, jinja_evaluate(scope, next));
    }
    return result;
}

static object evaluate_list(frame *scope, object_kind kind, const node *first) {
    object result = list_object(kind, NEW(scope->box, list));
    *result.list = evaluate_arguments(scope, first).positional;
    return result;
}

static object evaluate_dict(frame *scope, const node *first) {
    list items = evaluate_arguments(scope, first).positional;
    dict *result = NEW(scope->box, dict);
    for (size_t i = 0; i + 1 < items.count; i += 2)
        dict_set(scope->box, result, items.items[i], items.items[i + 1]);
    return (object){IS_DICT, .dict = result};
}

static object evaluate_chain(frame *scope, const node *chain) {
    object left = jinja_evaluate(scope, chain->subject);
    for (const node *link = chain->items; link; link = link->next) {
        object right = jinja_evaluate(scope, link->operand);
        if (!object_is_true(object_operate(scope->box, link->operation, left, right)))
            return boolean_object(false);
        left = right;
    }
    return boolean_object(true);
}

// ---- Calls ----

static object call_macro(const macro *self, const arguments *given) {
    frame *scope = frame_within(self->outer);
    sandbox *box = scope->box;
    size_t index = 0, used = 0;
    for (const node *next = self->definition->items; next; next = next->next, index++) {
        const object *found = index < given->positional.count
                                  ? &given->positional.items[index]
                                  : dict_find_name(box, &given->named, next->name);
        used += found != NULL;
        object value = found ? *found : undefined_object(&next->name);
        if (!found && next->kind == NODE_KEYWORD)
            value = jinja_evaluate(scope, next->operand);
        dict_set(box, &scope->names, next->value, value);
    }
    const object *caller = dict_find_name(box, &given->named, span_of("caller"));
    if (caller) {
        object name = given->named.keys.items[caller - given->named.values.items];
        dict_set(box, &scope->names, name, *caller);
    }
    if (used + (caller != NULL) < given->positional.count + given->named.keys.count)
        sandbox_fail(box, "the macro '%.*s' is given an argument that it does not name",
                     SPAN_SHOWN(self->definition->name));
    return string_object(box, jinja_execute(scope, self->definition->body));
}

static object call_object(sandbox *box, object callee, const arguments *given) {
    if (callee.kind == IS_MACRO)
        return call_macro(callee.macro, given);
    if (callee.kind == IS_METHOD)
        return builtin_call(box, callee.method->function, callee.method->subject, given);
    if (callee.kind == IS_UNDEFINED && callee.missing && callee.missing->length > 0)
        sandbox_fail(box, "the function '%.*s' is undefined or not supported",
                     SPAN_SHOWN(*callee.missing));
    object_refuse(box, callee, "a function");
}

// What takes a subject and a list of arguments.
static object evaluate_application(frame *scope, const node *self) {
    sandbox *box = scope->box;
    object subject = jinja_evaluate(scope, self->subject);
    arguments given = evaluate_arguments(scope, self->items);
    box->line = self->line;
    const object *bounds = given.positional.items;
    if (self->kind == NODE_SLICE && given.positional.count == 3)
        return object_slice(box, subject, bounds[0], bounds[1], bounds[2]);
    if (self->kind == NODE_FILTER)
        return filter_apply(box, self->name, subject, &given);
    if (self->kind == NODE_TEST)
        return boolean_object(test_apply(box, self->name, subject, &given));
    return call_object(box, subject, &given);
}

// ---- Everything ----

static object evaluate_binary(frame *scope, const node *self) {
    object left = jinja_evaluate(scope, self->subject);
    if (self->kind == NODE_AND || self->kind == NODE_OR)
        return object_is_true(left) == (self->kind == NODE_OR)
                   ? left
                   : jinja_evaluate(scope, self->operand);
    object right = jinja_evaluate(scope, self->operand);
    scope->box->line = self->line;
    return self->kind == NODE_ITEM ? object_item(scope->box, left, right)
                                   : object_operate(scope->box, self->operation, left, right);
}

static object evaluate_choice(frame *scope, const node *self) {
    const node *chosen =
        object_is_true(jinja_evaluate(scope, self->condition)) ? self->subject : self->otherwise;
    return chosen ? jinja_evaluate(scope, chosen) : undefined_object(NULL);
}

static object define_macro(frame *scope, const node *definition) {
    macro *result = NEW(scope->box, macro);
    *result = (macro){definition, scope};
    return (object){IS_MACRO, .macro = result};
}

static object evaluate(frame *scope, const node *self) {
    sandbox *box = scope->box;
    switch (self->kind) {
    case NODE_CONSTANT: return self->value;
    case NODE_NAME: return look_up(scope, &self->name);
    case NODE_LIST: return evaluate_list(scope, IS_LIST, self->items);
    case NODE_TUPLE: return evaluate_list(scope, IS_TUPLE, self->items);
    case NODE_DICT: return evaluate_dict(scope, self->items);
    case NODE_ATTRIBUTE:
        return object_attribute(box, jinja_evaluate(scope, self->subject), &self->name);
    case NODE_SLICE:
    case NODE_CALL:
    case NODE_FILTER:
    case NODE_TEST: return evaluate_application(scope, self);
    case NODE_NOT: return boolean_object(!object_is_true(jinja_evaluate(scope, self->operand)));
    case NODE_CHAIN: return evaluate_chain(scope, self);
    case NODE_CHOICE: return evaluate_choice(scope, self);
    case NODE_CAPTURE: return string_object(box, jinja_execute(frame_within(scope), self->body));
    case NODE_MACRO: return define_macro(scope, self);
    default: return evaluate_binary(scope, self);
    }
}

object jinja_evaluate(frame *scope, const node *expression) {
    scope->box->line = expression->line;
    sandbox_enter(scope->box);
    object result = evaluate(scope, expression);
    sandbox_leave(scope->box);
    return result;
}
