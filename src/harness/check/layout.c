// From a case's settings to tensors.
#include <string.h>

#include "base/sizes.h"
#include "formats/packing.h"
#include "harness/check/case.h"
#include "ops/problem.h"

static assay_status lay_out_tensor(const test_case *self, int index, assay_tensor *tensors,
                                   assay_error *error) {
    assay_tensor *tensor = &tensors[index];
    const op_operand *operand = &self->op->operands[index];
    const case_operand *chosen = &self->operands[index];
    const format *storage = format_of(chosen->type);
    int last = operand->rank - 1;
    *tensor = (assay_tensor){.offset = chosen->spacing.offset, .type = chosen->type};
    for (int own = 0; own <= last; own++) {
        int axis = case_operand_axis(self, index, own);
        int64_t size = ceil_div(self->axes[axis], operand_step(operand, own, self->parameters));
        tensor->shape[own] = chosen->broadcast & AXIS_BIT(axis) ? 1 : size;
    }
    if (operand->scales_of)
        scales_shape(chosen->scaling, operand->rank, tensors[scaled_operand(operand)].shape,
                     tensor->shape);
    if (chosen->layout == LAYOUT_TRANSPOSED && last == 0)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%s has one axis, so it cannot be transposed",
                    operand->name);

    shown_axes order = case_shown_axes(self, index);
    int inner = chosen->layout == LAYOUT_TRANSPOSED ? last - 1 : order.axes[order.rank - 1];
    if (tensor->shape[inner] % storage->block_values)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%s is %s, so %s must be a multiple of %d",
                    operand->name, storage->name, self->op->axes[operand->axes[inner]].name,
                    storage->block_values);
    tensor->strides[inner] = 1 + chosen->spacing.gaps[inner];
    int64_t stride = tensor->shape[inner] * tensor->strides[inner];
    if (chosen->layout == LAYOUT_PADDED)
        stride = round_up(stride + 1, max_i64(storage->block_values, 32));
    if (chosen->layout == LAYOUT_UNALIGNED) {
        stride += storage->block_values;
        tensor->offset = (size_t)storage->alignment;
    }
    for (int back = 0; back <= last; back++) {
        int own = back < order.rank ? order.axes[order.rank - 1 - back] : last - back;
        if (own != inner) {
            tensor->strides[own] = saturating_add(stride, chosen->spacing.gaps[own]);
            stride = saturating_mul(tensor->strides[own], tensor->shape[own]);
        }
        if (chosen->spacing.repeated & AXIS_BIT(own))
            tensor->strides[own] = 0;
    }
    return ASSAY_OK;
}

static bool wants_packing(const test_case *self, int index) {
    layout chosen = self->operands[index].layout;
    return operand_is(self->op, index, OPERAND_PACKABLE) &&
           (chosen == LAYOUT_PACKED ||
            (chosen == LAYOUT_USUAL && operand_is(self->op, index, OPERAND_WEIGHT)));
}

static assay_status share_memory(const test_case *self, case_layout *layout, assay_error *error) {
    int input = self->in_place, output = 0;
    while (!operand_is(self->op, output, OPERAND_OUTPUT) ||
           operand_is(self->op, output, OPERAND_UPDATED))
        output++;
    const case_operand *read = &self->operands[input], *written = &self->operands[output];
    if (!read->present)
        return REFUSE(error, "to work in place, give %s a type", self->op->operands[input].name);
    if (read->type != written->type || read->broadcast ||
        (written->layout != LAYOUT_USUAL && written->layout != read->layout))
        return FAIL(error, ASSAY_ERROR_ARGUMENT,
                    "to work in place, %s must have the type, shape and layout of %s",
                    self->op->operands[output].name, self->op->operands[input].name);
    layout->home[output] = input;
    layout->call.tensors[output] = layout->call.tensors[input];
    return ASSAY_OK;
}

static bool is_only_for_cases(const test_case *self, int axis) {
    const op *op = self->op;
    FOR_EACH (i, op->operands)
        for (int own = 0; own < op->operands[i].rank; own++)
            if (op->operands[i].axes[own] == axis || case_operand_axis(self, i, own) == axis)
                return false;
    return true;
}

static assay_status lay_out(const test_case *self, const bool *present, packing device_packing,
                            case_layout *layout, assay_error *error) {
    const op *op = self->op;
    *layout = (case_layout){
        .call = {
            .op = op, .math = self->math, .invariant = self->invariant, .unfused = self->unfused}};
    op_call *call = &layout->call;
    call->is_users = self->has_far_guards;
    memcpy(call->parameters, self->parameters, sizeof call->parameters);
    FOR_EACH (i, op->operands) {
        layout->home[i] = i;
        if (present[i])
            TRY(lay_out_tensor(self, i, call->tensors, error));
    }
    if (self->in_place != NO_OPERAND)
        TRY(share_memory(self, layout, error));
    TRY(problem_bind(call, present, &layout->problem, error));
    FOR_EACH (axis, op->axes)
        if (is_only_for_cases(self, axis))
            layout->problem.axes[axis] = self->axes[axis];

    FOR_EACH (i, op->operands) {
        view *operand = &layout->problem.views[i];
        operand->address = call->tensors[i].offset;
        layout->plain[i] = *operand;
        if (present[i] && wants_packing(self, i) && packing_can_hold(device_packing, operand)) {
            *operand = packing_describe(device_packing, operand);
            call->tensors[i].packing = device_packing;
            memset(call->tensors[i].strides, 0, sizeof call->tensors[i].strides);
        }
    }
    return ASSAY_OK;
}

assay_status case_lay_out(const test_case *self, packing device_packing, case_layout *layout,
                          assay_error *error) {
    test_case complete = *self;
    bool present[OP_MAX_OPERANDS] = {0};
    FOR_EACH (i, self->op->operands)
        present[i] = self->operands[i].present;
    if (self->op->complete_case)
        TRY(self->op->complete_case(complete.axes, complete.parameters, present, error));
    return lay_out(&complete, present, device_packing, layout, error);
}
