// assay_run: one op at once. Operands given as host pointers get buffers for the length of the
// call.
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "ops/problem.h"
#include "runtime/batch.h"

// A stretch of host memory that holds one operand, or several that overlap or interleave.
typedef struct region {
    uintptr_t begin, end;
    bool written;
    assay_buffer *buffer;
} region;

// The offset of a region in its buffer keeps its alignment, which the choice of variant looks at.
static size_t lead_of(const region *self, const assay_device *device) {
    return device->backend->uses_host_memory ? 0 : self->begin % 16;
}

static assay_status find_regions(const op_call *call, region *regions, assay_error *error) {
    const op *op = call->op;
    FOR_EACH (i, op->operands) {
        const assay_tensor *tensor = &call->tensors[i];
        view described;
        // The batch reports a tensor that makes no sense, as it does for buffers.
        if (tensor->buffer || !tensor->host ||
            view_describe(tensor, op->operands[i].rank, &described, NULL) != ASSAY_OK)
            continue;
        if (tensor->offset > (size_t)SIZE_LIMIT)
            return FAIL(error, ASSAY_ERROR_ARGUMENT, "the offset of %s is past 2^48",
                        op->operands[i].name);
        uintptr_t begin = (uintptr_t)tensor->host + tensor->offset;
        regions[i] =
            (region){begin, begin + (uintptr_t)described.bytes, operand_is(op, i, OPERAND_OUTPUT)};
    }
    return ASSAY_OK;
}

// Merges regions that overlap, leaving the others of them empty.
static void merge_regions(region *regions) {
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        for (int j = i + 1; j < OP_MAX_OPERANDS; j++) {
            region *a = &regions[i], *b = &regions[j];
            if (a->begin < b->end && b->begin < a->end) {
                *b = (region){a->begin < b->begin ? a->begin : b->begin,
                              a->end > b->end ? a->end : b->end, a->written || b->written};
                *a = (region){0};
            }
        }
    }
}

// Outputs are copied in too, because what lies in their gaps must come back unchanged.
static assay_status lend(region *self, assay_device *device, assay_error *error) {
    size_t bytes = self->end - self->begin;
    bool shared = device->backend->uses_host_memory;
    self->buffer = shared ? assay_buffer_adopt(device, host_pointer(self->begin), bytes, error)
                          : assay_buffer_new(device, lead_of(self, device) + bytes, error);
    if (!self->buffer)
        return error->status;
    if (shared)
        return ASSAY_OK;
    return assay_buffer_write(self->buffer, lead_of(self, device), host_pointer(self->begin), bytes,
                              error);
}

static void move_to_buffer(assay_tensor *tensor, const region *regions,
                           const assay_device *device) {
    uintptr_t begin = (uintptr_t)tensor->host + tensor->offset;
    for (int i = 0; i < OP_MAX_OPERANDS && tensor->host && !tensor->buffer; i++) {
        if (begin >= regions[i].begin && begin < regions[i].end) {
            tensor->buffer = regions[i].buffer;
            tensor->offset = lead_of(&regions[i], device) + (begin - regions[i].begin);
        }
    }
}

static assay_status run(assay_batch *batch, assay_device *device, const assay_op *header,
                        region *regions, assay_error *error) {
    op_call call;
    TRY(call_read(header, &call, error));
    const variant *forced = NULL;
    if (header->variant)
        TRY(variant_find(backend_variants(device->backend, call.op), header->variant, &forced,
                         error));

    TRY(find_regions(&call, regions, error));
    merge_regions(regions);
    for (int i = 0; i < OP_MAX_OPERANDS; i++)
        if (regions[i].end)
            TRY(lend(&regions[i], device, error));
    FOR_EACH (i, call.op->operands)
        move_to_buffer(&call.tensors[i], regions, device);

    batch_add_call(batch, &call, forced);
    TRY(batch_run(batch, error));
    for (const region *next = regions; next < regions + OP_MAX_OPERANDS; next++)
        if (next->written && !device->backend->uses_host_memory)
            TRY(assay_buffer_read(next->buffer, lead_of(next, device), host_pointer(next->begin),
                                  next->end - next->begin, error));
    bool clamped;
    TRY(assay_batch_read_clamped(batch, &clamped, error));
    return clamped ? FAIL(error, ASSAY_ERROR_ARGUMENT,
                          "%s met a value that was out of range, and clamped it", call.op->name)
                   : ASSAY_OK;
}

assay_status assay_run(assay_device *device, const assay_op *op, assay_error *error) {
    if (!device)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "the device is NULL");
    region regions[OP_MAX_OPERANDS] = {0};
    assay_batch *batch = batch_new(device, LAUNCH_DIRECT);
    assay_status status = run(batch, device, op, regions, error ? error : &(assay_error){0});
    assay_batch_free(batch);
    for (int i = 0; i < OP_MAX_OPERANDS; i++)
        assay_buffer_free(regions[i].buffer);
    return status;
}
