#include "runtime/choice.h"

#include <inttypes.h>

#include "ops/lowering.h"

static bool is_row_major(const view *self) {
    int64_t stride = 1;
    for (int axis = self->rank - 1; axis >= 0; stride *= self->shape[axis--])
        if (self->shape[axis] > 1 && self->strides[axis] != stride)
            return false;
    return true;
}

static void append_operand(problem_key *key, const char *name, const view *operand) {
    string_append(key->string, sizeof key->string, " %s=%s", name, format_of(operand->type)->name);
    for (int axis = 0; axis < operand->rank; axis++)
        string_append(key->string, sizeof key->string, "%c%" PRId64, axis ? ',' : '[',
                      operand->shape[axis]);
    const char *layout = operand->packing                                 ? ":packed"
                         : is_row_major(operand)                          ? ""
                         : view_is_contiguous(operand, operand->rank - 1) ? ":padded"
                                                                          : ":strided";
    string_append(key->string, sizeof key->string, "]%s", layout);
}

problem_key problem_key_of(const problem *problem) {
    const op *op = problem->op;
    problem_key key = {""};
    string_append(key.string, sizeof key.string, "%s", op->name);
    FOR_EACH (i, op->operands)
        if (problem->views[i].rank)
            append_operand(&key, op->operands[i].name, &problem->views[i]);
    FOR_EACH (i, op->parameters) // a float, such as a scale, does not change the amount of work
        if (op->parameters[i].type != PARAMETER_FLOAT && problem->parameters[i] != 0)
            string_append(key.string, sizeof key.string, " %s=%.0f", op->parameters[i].name,
                          problem->parameters[i]);
    string_append(key.string, sizeof key.string, "%s%s", problem->invariant ? " invariant=1" : "",
                  problem->math == ASSAY_MATH_FAST ? " math=fast" : "");
    return key;
}

static bool arithmetics_match(arithmetic first, arithmetic second) {
    return first.activation_roundoff == second.activation_roundoff &&
           first.weight_roundoff == second.weight_roundoff &&
           first.block_roundoff == second.block_roundoff && first.short_sums == second.short_sums &&
           first.tensor_cores == second.tensor_cores;
}

bool variant_can_replace(const variant *other, const variant *usual, const problem *problem) {
    unsigned asked = problem_fusions(problem);
    if (asked && other == variant_plain(other)) // when forced, it makes the other parts plain too
        return false;
    return !other->flaw && other->order == usual->order &&
           !((other->fuses ^ usual->fuses) & asked) &&
           arithmetics_match(other->arithmetic, usual->arithmetic);
}

const char *device_distrust(const assay_device *self, const variant *variant,
                            const problem *problem, const plan *plan) {
    return self->backend->distrust ? self->backend->distrust(self, variant, problem, plan) : NULL;
}

static const variant *first_trusted(const assay_device *self, const variant *list,
                                    const problem *problem, plan *plan) {
    const variant *found = variant_choose(list, problem, &self->capabilities, plan);
    while (found && device_distrust(self, found, problem, plan))
        found = variant_choose(found + 1, problem, &self->capabilities, plan);
    return found;
}

const variant *device_choose(const assay_device *self, const problem *problem, plan *plan) {
    const variant *list = backend_variants(self->backend, problem->op);
    const variant *usual = first_trusted(self, list, problem, plan);
    if (!usual || self->records.count == 0)
        return usual;
    const char *name = records_find(&self->records, problem_key_of(problem).string);
    const variant *tuned;
    if (!name || variant_find(list, name, &tuned, NULL) != ASSAY_OK ||
        !variant_can_replace(tuned, usual, problem))
        return usual;
    if (!variant_plan(tuned, problem, &self->capabilities, plan) &&
        !device_distrust(self, tuned, problem, plan))
        return tuned;
    return first_trusted(self, list, problem, plan);
}

const variant *variant_for_part(const assay_device *self, const lowering *parts,
                                const problem *part, const variant *core, bool is_forced,
                                plan *spare) {
    const op *whole = parts->whole->op;
    if (part->op == whole)
        return core;
    // Forcing the library's own choice, as the benchmark does, must change nothing.
    const variant *list = backend_variants(self->backend, whole);
    bool is_plain = is_forced && core == variant_plain(list) &&
                    core != variant_choose(list, parts->whole, &self->capabilities, spare);
    return is_plain ? variant_plain(backend_variants(self->backend, part->op)) : NULL;
}

typedef struct step_walk {
    const assay_device *device;
    const variant *core;
    step_visitor *visit;
    void *user;
} step_walk;

static assay_status visit_part(const lowering *parts, const problem *part, assay_error *error) {
    (void)error;
    const step_walk *walk = parts->context;
    const assay_device *device = walk->device;
    step next = {*part};
    next.variant = variant_for_part(device, parts, part, walk->core, true, &next.plan);
    if (!next.variant)
        next.variant = device_choose(device, part, &next.plan);
    if (next.variant && !variant_plan(next.variant, part, &device->capabilities, &next.plan))
        walk->visit(&next, walk->user);
    return ASSAY_OK;
}

void device_visit_steps(const assay_device *self, const problem *problem, const variant *forced,
                        step_visitor *visit, void *user) {
    step whole = {*problem, forced};
    if (variant_plan(forced, problem, &self->capabilities, &whole.plan))
        return;
    step_walk walk = {self, forced, visit, user};
    if (whole.plan.lowered)
        problem->op->lower(&(lowering){problem, whole.plan.lowered, visit_part, &walk}, NULL);
    else
        visit(&whole, user);
}
