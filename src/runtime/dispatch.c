// For writing plans: a dispatch, its defines and its arguments. What does not fit takes the place
// of the last, and marks the dispatch, so that a planner has nothing to check.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "ops/scales.h"
#include "runtime/custom.h"
#include "runtime/plan.h"

static dispatch *add_dispatch(plan *self, dispatch next) {
    next.overflowed = self->dispatch_count == PLAN_MAX_DISPATCHES;
    self->dispatch_count -= next.overflowed;
    self->dispatches[self->dispatch_count] = next;
    return &self->dispatches[self->dispatch_count++];
}

dispatch *plan_gpu_kernel(plan *self, const char *source, const char *entry, int64_t groups,
                          int threads) {
    dispatch *next = add_dispatch(
        self, (dispatch){.source = source, .entry = entry, .groups = groups, .threads = threads});
    dispatch_define(next, "THREADS", threads);
    return next;
}

dispatch *plan_host_kernel(plan *self, host_kernel *function, int64_t groups) {
    return add_dispatch(self, (dispatch){.function = function, .groups = groups, .threads = 1});
}

static define *next_define(dispatch *self, const char *name, const char *suffix) {
    self->overflowed |= self->define_count == DISPATCH_MAX_DEFINES;
    self->define_count += self->define_count < DISPATCH_MAX_DEFINES;
    define *next = &self->defines[self->define_count - 1];
    snprintf(next->name, sizeof next->name, "%s%s", name, suffix);
    for (char *letter = next->name; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            *letter -= 'a' - 'A';
    return next;
}

uint64_t dispatch_kernel_key(const dispatch *self) {
    if (self->custom)
        return self->custom->key;
    uint64_t key = hash_string(hash_string(HASH_START, self->source), self->entry);
    for (int i = 0; i < self->define_count; i++)
        key = hash_string(hash_string(key, self->defines[i].name), self->defines[i].value);
    return key;
}

void dispatch_define(dispatch *self, const char *name, int64_t value) {
    define *next = next_define(self, name, "");
    snprintf(next->value, sizeof next->value, "%" PRId64, value);
}

void dispatch_define_word(dispatch *self, const char *name, const char *value) {
    define *next = next_define(self, name, "");
    snprintf(next->value, sizeof next->value, "%s", value);
}

void dispatch_argument(dispatch *self, argument next) {
    self->overflowed |= self->argument_count == DISPATCH_MAX_ARGUMENTS;
    self->argument_count += self->argument_count < DISPATCH_MAX_ARGUMENTS;
    self->arguments[self->argument_count - 1] = next;
}

static const char *type_prefix(const problem *problem, int operand) {
    int scales = scales_of_input(problem->op, operand);
    if (scales != NO_SCALES && problem->views[scales].rank)
        return scales_vary_along_rows(&problem->views[scales]) ? "grouped_" : "scaled_";
    return problem->views[operand].packing ? "packed_" : "";
}

void dispatch_tensor_as(dispatch *self, const char *name, const problem *problem, int operand) {
    const view *tensor = &problem->views[operand];
    define *type = next_define(self, name, "_TYPE");
    snprintf(type->value, sizeof type->value, "%s%s", type_prefix(problem, operand),
             tensor->rank ? format_of(tensor->type)->name : "absent");
    bool aligned = !tensor->rank || view_is_aligned(tensor, tensor->rank - 1, 16);
    next_define(self, name, "_ALIGNED")->value[0] = aligned ? '1' : '0';
    dispatch_argument(self, (argument){ARGUMENT_TENSOR, .integer = operand});
}

void dispatch_tensor(dispatch *self, const problem *problem, int operand) {
    dispatch_tensor_as(self, problem->op->operands[operand].name, problem, operand);
}

void dispatch_scratch(dispatch *self, int64_t offset) {
    dispatch_argument(self, (argument){ARGUMENT_SCRATCH, .integer = offset});
}

void dispatch_clamp_flag(dispatch *self) {
    dispatch_argument(self, (argument){ARGUMENT_CLAMP_FLAG});
}

void dispatch_scratch_tensor(dispatch *self) {
    dispatch_argument(self, (argument){ARGUMENT_TENSOR, .integer = SCRATCH_OPERAND});
}

void dispatch_tile_map(dispatch *self, int operand, bool transposed, int box_lines) {
    dispatch_argument(self, (argument){ARGUMENT_TILE_MAP, .integer = operand,
                                       .transposed = transposed, .box_lines = box_lines});
}

void dispatch_i32(dispatch *self, int64_t value) {
    dispatch_argument(self, (argument){ARGUMENT_I32, .integer = value});
}

void dispatch_i64(dispatch *self, int64_t value) {
    dispatch_argument(self, (argument){ARGUMENT_I64, .integer = value});
}

void dispatch_f32(dispatch *self, double value) {
    dispatch_argument(self, (argument){ARGUMENT_F32, .real = (float)value});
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
        dispatch_argument(
            self, (argument){kind, (float)value, kind == ARGUMENT_F32 ? 0 : (int64_t)value});
    }
}

void dispatch_problem(dispatch *self, const problem *problem) {
    FOR_EACH (i, problem->op->operands)
        if (!problem->op->operands[i].fusion && !problem->op->operands[i].scales_of)
            dispatch_tensor(self, problem, i);
    dispatch_numbers(self, problem);
}

void dispatch_fusions(dispatch *self, const problem *problem) {
    FOR_EACH (i, problem->op->operands)
        if (problem->op->operands[i].fusion && !problem->op->operands[i].scales_of)
            dispatch_tensor(self, problem, i);
    FOR_EACH (i, problem->op->parameters) {
        const op_parameter *parameter = &problem->op->parameters[i];
        if (parameter->fusion && parameter->type == PARAMETER_FLOAT)
            dispatch_f32(self, problem->parameters[i]);
        else if (parameter->fusion)
            dispatch_define(self, parameter->name, (int64_t)problem->parameters[i]);
    }
}
