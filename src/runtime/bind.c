#include "runtime/bind.h"

#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"
#include "ops/problem.h"

assay_status view_place(view *self, const assay_tensor *tensor, const assay_device *device,
                        assay_error *error) {
    assay_buffer *buffer = tensor->buffer;
    if (!buffer)
        return REFUSE(error,
                      "it has no buffer; in a batch, only an i32 input may be in host memory");
    if (buffer->device != device)
        return REFUSE(error, "its buffer belongs to another device");
    if (self->packing && self->packing != device->capabilities.packing)
        return REFUSE(error, "it was packed for another kind of device");
    if (!range_fits(tensor->offset, (uint64_t)self->bytes, buffer->bytes))
        return REFUSE(error, "%" PRId64 " bytes at offset %zu run past the end of a buffer of %zu",
                      self->bytes, tensor->offset, buffer->bytes);
    self->offset = (int64_t)tensor->offset;
    self->address = buffer->address + tensor->offset;
    int alignment = self->packing ? 16 : format_of(self->type)->alignment;
    if (self->address % (uint64_t)alignment)
        return REFUSE(error, "at offset %zu it is not aligned to %d bytes", tensor->offset,
                      alignment);
    self->buffer = buffer;
    return ASSAY_OK;
}

// Indices that are known now are refused now, rather than clamped later.
static assay_status check_indices(const problem *problem, int operand, const char *data,
                                  assay_error *error) {
    const view *indices = &problem->views[operand];
    unsigned indexed = problem->op->operands[operand].indexes;
    for (int64_t i = 0; indexed && i < indices->shape[0]; i++) {
        int axis = __builtin_ctz(indexed);
        int32_t index;
        memcpy(&index, data + i * indices->strides[0] * (int64_t)sizeof index, sizeof index);
        if (index < 0 || index >= problem->axes[axis])
            return REFUSE(error, "value %" PRId64 " is %" PRId32 ", but %s = %" PRId64, i, index,
                          problem->op->axes[axis].name, problem->axes[axis]);
    }
    return ASSAY_OK;
}

static assay_status place_copy(assay_device *device, const assay_tensor *tensor, problem *problem,
                               int operand, assay_error *error) {
    view *self = &problem->views[operand];
    const char *data = (const char *)tensor->host + tensor->offset;
    TRY(check_indices(problem, operand, data, error));
    self->buffer = assay_buffer_new(device, (size_t)self->bytes, error);
    if (!self->buffer)
        return error->status;
    self->address = self->buffer->address;
    return assay_buffer_write(self->buffer, 0, data, (size_t)self->bytes, error);
}

static assay_status place(assay_device *device, const assay_tensor *tensor, problem *problem,
                          int operand, assay_error *error) {
    bool is_output = operand_is(problem->op, operand, OPERAND_OUTPUT);
    if (!tensor->buffer && tensor->host && tensor->type == ASSAY_I32 && !is_output)
        return place_copy(device, tensor, problem, operand, error);
    TRY(view_place(&problem->views[operand], tensor, device, error));
    const assay_buffer *buffer = buffer_retain(tensor->buffer);
    if (is_output && buffer->read_only)
        return REFUSE(error, "it is in a wrapped buffer, which is read-only");
    return ASSAY_OK;
}

assay_status call_bind(assay_device *device, const op_call *call, problem *problem,
                       assay_error *error) {
    const op *op = call->op;
    bool present[OP_MAX_OPERANDS] = {0};
    FOR_EACH (i, op->operands) // one with a shape but no buffer is a failed allocation: refuse it
        present[i] = call->tensors[i].buffer || call->tensors[i].host || call->tensors[i].shape[0];
    TRY(problem_bind(call, present, problem, error));
    FOR_EACH (i, op->operands)
        if (present[i])
            TRY(error_context(error, place(device, &call->tensors[i], problem, i, error), "%s",
                              op->operands[i].name));
    return problem_check_overlap(problem, error);
}

void problem_release(problem *self) {
    for (int i = 0; i < OP_MAX_OPERANDS; i++)
        assay_buffer_free(self->views[i].buffer);
}
