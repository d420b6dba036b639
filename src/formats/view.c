#include "formats/view.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "formats/packing.h"

static int rank_of(const assay_tensor *tensor) {
    int rank = 0;
    while (rank < ASSAY_MAX_RANK && tensor->shape[rank] != 0)
        rank++;
    return rank;
}

static bool has_strides(const assay_tensor *tensor) {
    for (int axis = 0; axis < ASSAY_MAX_RANK; axis++)
        if (tensor->strides[axis] != 0)
            return true;
    return false;
}

static assay_status check_numbers(const assay_tensor *tensor, int most_axes, assay_error *error) {
    int rank = rank_of(tensor);
    for (int axis = 0; axis < ASSAY_MAX_RANK; axis++) {
        if (tensor->shape[axis] < 0 || tensor->strides[axis] < 0)
            return REFUSE(error, "axis %d has a negative %s", axis,
                          tensor->shape[axis] < 0 ? "size" : "stride");
        if (rank == 0 || (axis > rank && tensor->shape[axis] != 0))
            return REFUSE(error, "axis %d has size 0", rank);
    }
    if (rank > most_axes)
        return REFUSE(error, "it has %d axes, but may have at most %d", rank, most_axes);
    return ASSAY_OK;
}

static assay_status read_axes(const assay_tensor *tensor, view *self, assay_error *error) {
    int missing = self->rank - rank_of(tensor);
    bool strided = has_strides(tensor);
    int64_t count = 1;
    self->span = 1;
    for (int axis = self->rank - 1; axis >= 0; axis--) {
        int64_t size = axis < missing ? 1 : tensor->shape[axis - missing];
        self->shape[axis] = size;
        if (size > 1)
            self->strides[axis] = strided ? tensor->strides[axis - missing] : count;
        count = saturating_mul(count, size);
        self->span = saturating_add(self->span, saturating_mul(size - 1, self->strides[axis]));
    }
    if (count > SIZE_LIMIT || self->span > SIZE_LIMIT)
        return REFUSE(error, "it spans more than 2^48 values");
    return ASSAY_OK;
}

static assay_status find_blocks(view *self, assay_error *error) {
    const format *storage = format_of(self->type);
    while (self->block_axis > 0 && self->strides[self->block_axis] != 1)
        self->block_axis--;
    if (self->strides[self->block_axis] != 1)
        return REFUSE(error, "%s needs an axis of stride 1 for its blocks of %d", storage->name,
                      storage->block_values);
    for (int axis = self->rank - 1; axis >= 0; axis--) {
        bool along = axis == self->block_axis;
        int64_t values = along ? self->shape[axis] : self->strides[axis];
        if (values % storage->block_values)
            return REFUSE(error, "a %s of %" PRId64 " is not whole %s blocks of %d",
                          along ? "length" : "stride", values, storage->name,
                          storage->block_values);
    }
    if (storage->scale_bytes && (self->span != view_count(self) || view_overlaps_itself(self)))
        return REFUSE(error, "%s cannot have gaps, because its size locates its scales",
                      storage->name);
    return ASSAY_OK;
}

assay_status view_describe(const assay_tensor *tensor, int rank, view *self, assay_error *error) {
    *self = (view){.rank = rank, .type = tensor->type, .block_axis = rank - 1};
    if (!format_of(tensor->type))
        return REFUSE(error, "%d is not a storage type", (int)tensor->type);
    TRY(check_numbers(tensor, rank, error));
    TRY(read_axes(tensor, self, error));
    if (format_is_quantized(self->type))
        TRY(find_blocks(self, error));
    self->bytes = format_bytes(self->type, self->span);
    self->scales_offset = format_scales_offset(self->type, self->span);
    if (!tensor->packing)
        return ASSAY_OK;
    if (has_strides(tensor) || !packing_can_hold((packing)tensor->packing, self))
        return REFUSE(error, "a packed tensor must be passed as assay_pack returned it");
    *self = packing_describe((packing)tensor->packing, self);
    return ASSAY_OK;
}

int64_t view_rows(const view *self) {
    int64_t rows = 1;
    for (int axis = 0; axis < self->rank - 1; axis++)
        rows *= self->shape[axis];
    return rows;
}

int64_t view_count(const view *self) {
    return self->rank ? view_rows(self) * self->shape[self->rank - 1] : 0;
}

int64_t view_row_offset(const view *self, int64_t row) {
    int64_t offset = 0;
    for (int axis = self->rank - 2; axis >= 0; axis--) {
        offset += row % self->shape[axis] * self->strides[axis];
        row /= self->shape[axis];
    }
    return offset;
}

bool view_is_aligned(const view *self, int axis, int bytes) {
    if (format_is_quantized(self->type) || !view_is_contiguous(self, axis))
        return false;
    int values = bytes / format_of(self->type)->block_bytes;
    for (int other = 0; other < self->rank; other++)
        if ((other == axis ? self->shape[other] : self->strides[other]) % values)
            return false;
    return self->address % (uint64_t)bytes == 0;
}

assay_tensor assay_transpose(assay_tensor tensor) {
    if (rank_of(&tensor) == 1)
        tensor =
            (assay_tensor){tensor.buffer,  tensor.host,          tensor.offset,         tensor.type,
                           tensor.packing, {1, tensor.shape[0]}, {0, tensor.strides[0]}};
    int last = rank_of(&tensor) - 1;
    if (last < 1 || check_numbers(&tensor, ASSAY_MAX_RANK, NULL) != ASSAY_OK)
        return tensor; // the op that gets it will say what is wrong
    if (!has_strides(&tensor)) {
        tensor.strides[last] = 1;
        for (int axis = last; axis > 0; axis--)
            tensor.strides[axis - 1] = saturating_mul(tensor.strides[axis], tensor.shape[axis]);
    }
    assay_tensor swapped = tensor;
    for (int i = 0; i < 2; i++) {
        swapped.shape[last - i] = tensor.shape[last - 1 + i];
        swapped.strides[last - i] = tensor.strides[last - 1 + i];
    }
    return swapped;
}
