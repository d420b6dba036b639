#include "ops/problem.h"

#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "ops/pages.h"
#include "ops/scales.h"

static double read_parameter(const char *field, parameter_type type) {
    union {
        float real;
        int64_t integer;
        int choice;
    } value;
    switch (type) {
    case PARAMETER_FLOAT: memcpy(&value, field, sizeof value.real); return value.real;
    case PARAMETER_INT64: memcpy(&value, field, sizeof value.integer); return (double)value.integer;
    case PARAMETER_ENUM: memcpy(&value, field, sizeof value.choice); return value.choice;
    default: return *field != 0;
    }
}

assay_status call_read(const assay_op *header, op_call *call, assay_error *error) {
    *call = (op_call){0};
    if (!header)
        return REFUSE(error, "the op is NULL");
    const op *op = call->op = op_of((int)header->kind);
    if (!op)
        return REFUSE(error, "%d is not a kind of op", (int)header->kind);
    TRY(check_struct_size("the op's struct", header->size, op->struct_bytes, error));
    const char *fields = (const char *)header;
    FOR_EACH (i, op->operands)
        memcpy(&call->tensors[i], fields + op->operands[i].offset, sizeof(assay_tensor));
    FOR_EACH (i, op->parameters)
        call->parameters[i] =
            read_parameter(fields + op->parameters[i].offset, op->parameters[i].type);
    call->math = header->math;
    call->invariant = header->invariant;
    call->label = header->label;
    return ASSAY_OK;
}

static assay_status bind_operand(const op_operand *operand, const assay_tensor *tensor,
                                 bool is_users, view *self, assay_error *error) {
    if (format_of(tensor->type) && !operand_takes(operand, tensor->type) &&
        !(is_users && operand_takes_from_users(operand, tensor->type))) {
        char types[128];
        format_list(types_in(operand->types), types, sizeof types);
        return REFUSE(error, "%s is %s, but must be one of %s", operand->name,
                      format_of(tensor->type)->name, types);
    }
    if (tensor->packing && !(operand->flags & OPERAND_PACKABLE))
        return REFUSE(error, "%s cannot be a packed tensor", operand->name);
    TRY(error_context(error, view_describe(tensor, operand->rank, self, error), "%s",
                      operand->name));
    if ((operand->flags & OPERAND_OUTPUT) && view_overlaps_itself(self))
        return REFUSE(error, "the strides of %s put two values in one place", operand->name);
    return ASSAY_OK;
}

// The first operand to have an axis, other than by broadcast, sets its size.
assay_status problem_bind_axes(problem *self, assay_error *error) {
    const op *op = self->op;
    const char *set_by[OP_MAX_AXES] = {0};
    FOR_EACH (axis, op->axes)
        self->axes[axis] = 1;
    FOR_EACH (i, op->operands) {
        const op_operand *operand = &op->operands[i];
        for (int own = self->views[i].rank - 1; own >= 0 && !operand->scales_of; own--) {
            int axis = operand_axis(op, i, own, is_paged(self));
            int step = operand_step(operand, own, self->parameters);
            int64_t size = self->views[i].shape[own] * step;
            if (size == 1 && (operand->broadcast & AXIS_BIT(axis)))
                continue;
            const char *name = op->axes[axis].name;
            if (set_by[axis] && size != self->axes[axis])
                return REFUSE(error, "%s has %s%s = %" PRId64 ", but %s has %s = %" PRId64,
                              operand->name, name, step > 1 ? " / 2" : "", size / step,
                              set_by[axis], name, self->axes[axis]);
            if (!set_by[axis])
                set_by[axis] = operand->name;
            self->axes[axis] = size;
        }
    }
    if (is_paged(self))
        self->axes[op->paging.capacity_axis] =
            saturating_mul(paging_axis(self, PAGING_MOST_PAGES), paging_axis(self, PAGING_PAGE));
    return ASSAY_OK;
}

static assay_status bind_parameters(const op_call *call, problem *self, assay_error *error) {
    FOR_EACH (i, call->op->parameters) {
        const op_parameter *parameter = &call->op->parameters[i];
        double value = call->parameters[i];
        int digits = parameter->type == PARAMETER_FLOAT ? 9 : 16;
        if (value != 0 && !(value >= parameter->low && value <= parameter->high))
            return REFUSE(error, "%s is %.*g, but must be from %.*g to %.*g", parameter->name,
                          digits, value, digits, parameter->low, digits, parameter->high);
        if (value == 0)
            value = parameter->zero_means;
        self->parameters[i] = parameter->type == PARAMETER_FLOAT ? (float)value : value;
    }
    if (call->math != ASSAY_MATH_EXACT && call->math != ASSAY_MATH_FAST)
        return REFUSE(error, "%d is not a kind of math", (int)call->math);
    return ASSAY_OK;
}

assay_status problem_bind(const op_call *call, const bool present[OP_MAX_OPERANDS], problem *self,
                          assay_error *error) {
    const op *op = call->op;
    *self = (problem){
        .op = op, .math = call->math, .invariant = call->invariant, .unfused = call->unfused};
    FOR_EACH (i, op->operands) {
        if (present[i])
            TRY(bind_operand(&op->operands[i], &call->tensors[i], call->is_users, &self->views[i],
                             error));
        else if (!operand_is(op, i, OPERAND_OPTIONAL))
            return REFUSE(error, "%s is required", op->operands[i].name);
    }
    TRY(bind_parameters(call, self, error));
    TRY(problem_bind_axes(self, error));
    TRY(scales_validate(self, call->is_users, error));
    return op->validate ? op->validate(self, error) : ASSAY_OK;
}

assay_status problem_check_overlap(const problem *self, assay_error *error) {
    const op *op = self->op;
    FOR_EACH (output, op->operands) {
        if (!operand_is(op, output, OPERAND_OUTPUT) || !self->views[output].rank)
            continue;
        FOR_EACH (other, op->operands) {
            const view *written = &self->views[output];
            const view *read = &self->views[other];
            bool in_place =
                operand_is(op, other, OPERAND_IN_PLACE) && !operand_is(op, output, OPERAND_UPDATED);
            if (other == output || !read->rank || !views_overlap(written, read) ||
                (in_place && views_coincide(written, read)))
                continue;
            return REFUSE(error, "%s overlaps %s%s", op->operands[output].name,
                          op->operands[other].name,
                          in_place ? "; to work in place, pass the very same tensor" : "");
        }
    }
    return ASSAY_OK;
}

double problem_bytes(const problem *self) {
    if (self->op->bytes)
        return self->op->bytes(self);
    double bytes = 0;
    FOR_EACH (i, self->op->operands)
        bytes += operand_bytes(self, i);
    return bytes;
}

double problem_bytes_on(const problem *self, op_inputs inputs) {
    return self->op->bytes_on ? self->op->bytes_on(self, inputs) : problem_bytes(self);
}

double operand_bytes(const problem *self, int operand) {
    return (double)format_bytes(self->views[operand].type, view_count(&self->views[operand]));
}

const float *problem_input_row(const problem *self, op_inputs inputs, int operand, int output,
                               int64_t row) {
    const view *in = &self->views[operand];
    const view *out = &self->views[output];
    if (!in->rank)
        return NULL;
    int64_t offset = 0;
    int64_t stride = in->shape[in->rank - 1];
    for (int back = 2; back <= in->rank; back++) {
        int64_t size = in->shape[in->rank - back];
        offset += row % size * stride;
        stride *= size;
        row /= out->shape[out->rank - back];
    }
    return inputs[operand] + offset;
}

bool problem_scan_all(const problem *self, op_inputs inputs, int output, expected *results) {
    for (int64_t scan = 0; scan < self->op->count_scans(self); scan++)
        if (!self->op->reference_scan(self, inputs, output, scan, results))
            return false;
    return true;
}
