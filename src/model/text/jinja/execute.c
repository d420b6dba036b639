// Statements.
#include "model/text/jinja/interpreter.h"
#include "model/text/jinja/print.h"

typedef enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

static flow run_all(frame *scope, const node *first, traced *out);

frame *frame_within(frame *outer) {
    frame *inner = NEW(outer->box, frame);
    *inner = (frame){.box = outer->box, .outer = outer};
    return inner;
}

static void assign(frame *scope, const node *target, object value) {
    sandbox *box = scope->box;
    if (target->kind == NODE_NAME) {
        dict_set(box, &scope->names, target->value, value);
    } else if (target->kind == NODE_ATTRIBUTE) {
        object holder = jinja_evaluate(scope, target->subject);
        if (holder.kind != IS_NAMESPACE)
            object_refuse(box, holder, "a namespace");
        dict_set(box, holder.dict, target->value, value);
    } else {
        const list *values = object_items(box, value);
        size_t index = 0;
        for (target = target->items; target && index < values->count; target = target->next)
            assign(scope, target, values->items[index++]);
        if (target || index < values->count)
            sandbox_fail(box, "%zu values do not match the names that take them", values->count);
    }
}

// A turn of a loop sees nothing that the one before it set.
static void begin_turn(frame *scope, const node *target, object item) {
    scope->names.keys.count = scope->names.values.count = 0;
    assign(scope, target, item);
}

static const list *choose_items(frame *scope, const node *self, const list *all) {
    list *chosen = NEW(scope->box, list);
    for (size_t i = 0; i < all->count; i++) {
        begin_turn(scope, self->target, all->items[i]);
        if (object_is_true(jinja_evaluate(scope, self->condition)))
            list_add(scope->box, chosen, all->items[i]);
    }
    return chosen;
}

static flow run_for(frame *outer, const node *self, traced *out) {
    static const char own[sizeof "loop"] = {FROM_TEMPLATE};
    static const traced name = {.data = "loop", .origins = own, .length = sizeof "loop" - 1};
    sandbox *box = outer->box;
    const list *items = object_items(box, jinja_evaluate(outer, self->operand));
    frame *scope = frame_within(outer);
    loop *state = NEW(box, loop);
    state->items = items = self->condition ? choose_items(scope, self, items) : items;
    for (size_t i = 0; i < items->count; i++) {
        state->index = i;
        begin_turn(scope, self->target, items->items[i]);
        dict_set(box, &scope->names, (object){IS_STRING, .string = &name},
                 (object){IS_LOOP, .loop = state});
        if (run_all(scope, self->body, out) == FLOW_BREAK)
            break;
    }
    return items->count == 0 ? run_all(frame_within(outer), self->otherwise, out) : FLOW_ON;
}

static flow run(frame *scope, const node *self, traced *out) {
    sandbox *box = scope->box;
    switch (self->kind) {
    case NODE_OUTPUT:
        traced_add(box, out, object_text(box, jinja_evaluate(scope, self->operand)));
        return FLOW_ON;
    case NODE_SET:
        assign(scope, self->target, jinja_evaluate(scope, self->operand));
        return FLOW_ON;
    case NODE_IF:
        return run_all(scope,
                       object_is_true(jinja_evaluate(scope, self->condition)) ? self->body
                                                                              : self->otherwise,
                       out);
    case NODE_FOR: return run_for(scope, self, out);
    case NODE_SCOPE: return run_all(frame_within(scope), self->body, out);
    default: return self->kind == NODE_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
    }
}

static flow run_all(frame *scope, const node *first, traced *out) {
    sandbox_enter(scope->box);
    flow result = FLOW_ON;
    for (const node *next = first; next && result == FLOW_ON; next = next->next)
        result = run(scope, next, out);
    sandbox_leave(scope->box);
    return result;
}

traced jinja_execute(frame *scope, const node *first) {
    traced out = NO_TEXT;
    run_all(scope, first, &out);
    return out;
}
