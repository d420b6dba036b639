#include "runtime/plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "ops/lowering.h"

const variant lowered_variants[] = {LOWERED_VARIANT, {0}};

static const char *plan_as_it_is(const variant *self, const problem *problem,
                                 const capabilities *device, plan *plan) {
    memset(plan, 0, sizeof *plan);
    if (self->planned)
        *plan = *self->planned;
    const char *refusal = self->planned ? self->refusal : self->plan(problem, device, plan);
    if (refusal)
        return refusal;
    if (variant_needs_fast_math(self) && problem->math != ASSAY_MATH_FAST)
        return "needs math=fast";
    for (int i = 0; i < plan->dispatch_count; i++) {
        const dispatch *next = plan_dispatch(plan, i);
        if (next->source && next->groups > INT32_MAX)
            return "needs more than 2^31 groups of threads";
        if (next->shared_bytes > device->shared_bytes)
            return "needs more shared memory than the device has";
    }
    return NULL;
}

typedef struct core_search {
    const variant *variant;
    const capabilities *device;
    plan *plan;
    const char *refusal;
} core_search;

static assay_status plan_core(const lowering *self, const problem *part, assay_error *error) {
    (void)error;
    core_search *search = self->context;
    if (part->op == self->whole->op)
        search->refusal = plan_as_it_is(search->variant, part, search->device, search->plan);
    return ASSAY_OK;
}

static const char *plan_lowered(const variant *self, const problem *problem, unsigned fusions,
                                const capabilities *device, plan *plan) {
    if (!fusions)
        return plan_as_it_is(self, problem, device, plan);
    core_search search = {self, device, plan,
                          self->plan ? "has no part in the lowered call" : NULL};
    lowering parts = {problem, fusions, plan_core, &search};
    if (problem->op->lower(&parts, NULL) != ASSAY_OK)
        return "cannot be lowered";
    *plan = (struct plan){.lowered = fusions, .temporary_bytes = parts.temporary_bytes};
    return search.refusal;
}

const char *variant_plan(const variant *self, const problem *problem, const capabilities *device,
                         plan *plan) {
    unsigned asked = self->planned ? 0 : problem_fusions(problem); // a user's kernel does it all
    unsigned kept = problem->unfused ? 0 : asked & self->fuses;
    if (asked && self->call)
        return "takes no fusions";
    const char *refusal = plan_lowered(self, problem, asked & ~kept, device, plan);
    return refusal && kept && !plan_lowered(self, problem, asked, device, plan) ? NULL : refusal;
}

assay_status variant_find(const variant *list, const char *name, const variant **result,
                          assay_error *error) {
    char names[512] = "";
    FOR_EACH (i, list) {
        *result = &list[i];
        if (strcmp(list[i].name, name) == 0)
            return ASSAY_OK;
        string_append_item(names, sizeof names, list[i].name);
    }
    return FAIL(error, ASSAY_ERROR_ARGUMENT, "unknown variant '%s'; this device has %s", name,
                names);
}

const variant *variant_choose(const variant *list, const problem *problem,
                              const capabilities *device, plan *plan) {
    FOR_EACH (i, list)
        if (!list[i].flaw && !variant_plan(&list[i], problem, device, plan))
            return &list[i];
    return NULL;
}

dispatch *plan_gpu_kernel(plan *self, const char *source, const char *entry, int64_t groups,
                          int threads) {
    dispatch *next = &self->dispatches[self->dispatch_count++];
    *next = (dispatch){.source = source, .entry = entry, .groups = groups, .threads = threads};
    dispatch_define(next, "THREADS", threads);
    return next;
}

dispatch *plan_host_kernel(plan *self, host_kernel *function, int64_t groups) {
    dispatch *next = &self->dispatches[self->dispatch_count++];
    *next = (dispatch){.function = function, .groups = groups, .threads = 1};
    return next;
}

static define *next_define(dispatch *self, const char *name, const char *suffix) {
    define *next = &self->defines[self->define_count++];
    snprintf(next->name, sizeof next->name, "%s%s", name, suffix);
    for (char *letter = next->name; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            *letter -= 'a' - 'A';
    return next;
}

void dispatch_define(dispatch *self, const char *name, int64_t value) {
    define *next = next_define(self, name, "");
    snprintf(next->value, sizeof next->value, "%" PRId64, value);
}

void dispatch_define_word(dispatch *self, const char *name, const char *value) {
    define *next = next_define(self, name, "");
    snprintf(next->value, sizeof next->value, "%s", value);
}

static void add_argument(dispatch *self, argument next) {
    self->arguments[self->argument_count++] = next;
}

void dispatch_tensor_as(dispatch *self, const char *name, const problem *problem, int operand) {
    const view *tensor = &problem->views[operand];
    define *type = next_define(self, name, "_TYPE");
    snprintf(type->value, sizeof type->value, "%s%s", tensor->packing ? "packed_" : "",
             tensor->rank ? format_of(tensor->type)->name : "absent");
    bool aligned = !tensor->rank || view_is_aligned(tensor, tensor->rank - 1, 16);
    next_define(self, name, "_ALIGNED")->value[0] = aligned ? '1' : '0';
    add_argument(self, (argument){ARGUMENT_TENSOR, .integer = operand});
}

void dispatch_tensor(dispatch *self, const problem *problem, int operand) {
    dispatch_tensor_as(self, problem->op->operands[operand].name, problem, operand);
}

void dispatch_scratch(dispatch *self, int64_t offset) {
    add_argument(self, (argument){ARGUMENT_SCRATCH, .integer = offset});
}

void dispatch_clamp_flag(dispatch *self) {
    add_argument(self, (argument){ARGUMENT_CLAMP_FLAG});
}

void dispatch_scratch_tensor(dispatch *self) {
    add_argument(self, (argument){ARGUMENT_TENSOR, .integer = SCRATCH_OPERAND});
}

void dispatch_tile_map(dispatch *self, int operand, bool transposed, int box_lines) {
    add_argument(self, (argument){ARGUMENT_TILE_MAP, .integer = operand, .transposed = transposed,
                                  .box_lines = box_lines});
}

void dispatch_i32(dispatch *self, int64_t value) {
    add_argument(self, (argument){ARGUMENT_I32, .integer = value});
}

void dispatch_i64(dispatch *self, int64_t value) {
    add_argument(self, (argument){ARGUMENT_I64, .integer = value});
}

void dispatch_f32(dispatch *self, double value) {
    add_argument(self, (argument){ARGUMENT_F32, .real = (float)value});
}

void dispatch_f64(dispatch *self, double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    dispatch_i64(self, bits);
}

void dispatch_numbers(dispatch *self, const problem *problem) {
    static const argument_kind kinds[] = {[PARAMETER_FLOAT] = ARGUMENT_F32,
                                          [PARAMETER_INT64] = ARGUMENT_I64,
                                          [PARAMETER_BOOL] = ARGUMENT_I32,
                                          [PARAMETER_ENUM] = ARGUMENT_I32};
    FOR_EACH (axis, problem->op->axes)
        dispatch_i64(self, problem->axes[axis]);
    FOR_EACH (i, problem->op->parameters) {
        if (problem->op->parameters[i].fusion)
            continue;
        argument_kind kind = kinds[problem->op->parameters[i].type];
        double value = problem->parameters[i];
        add_argument(self,
                     (argument){kind, (float)value, kind == ARGUMENT_F32 ? 0 : (int64_t)value});
    }
}

void dispatch_problem(dispatch *self, const problem *problem) {
    FOR_EACH (i, problem->op->operands)
        if (!problem->op->operands[i].fusion)
            dispatch_tensor(self, problem, i);
    dispatch_numbers(self, problem);
}

void dispatch_fusions(dispatch *self, const problem *problem) {
    FOR_EACH (i, problem->op->operands)
        if (problem->op->operands[i].fusion)
            dispatch_tensor(self, problem, i);
    FOR_EACH (i, problem->op->parameters) {
        const op_parameter *parameter = &problem->op->parameters[i];
        if (parameter->fusion && parameter->type == PARAMETER_FLOAT)
            dispatch_f32(self, problem->parameters[i]);
        else if (parameter->fusion)
            dispatch_define(self, parameter->name, (int64_t)problem->parameters[i]);
    }
}
