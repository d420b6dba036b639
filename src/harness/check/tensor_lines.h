// The runs of a tensor along its block axis, by which its values go in and out of memory.
#pragma once

#include "base/sizes.h"
#include "formats/view.h"

typedef struct line {
    int64_t length;
    int64_t in_memory, memory_stride; // where it starts, and its stride, in the view
    int64_t in_order, order_stride;   // the same among row-major values
} line;

static inline int64_t line_count(const view *self) {
    return view_count(self) / self->shape[self->block_axis];
}

static inline line line_of(const view *self, int64_t index) {
    line result = {self->shape[self->block_axis], .memory_stride = self->strides[self->block_axis]};
    for (int64_t axis = self->rank - 1, stride = 1; axis >= 0; stride *= self->shape[axis--]) {
        if (axis == self->block_axis) {
            result.order_stride = stride;
            continue;
        }
        result.in_memory += index % self->shape[axis] * self->strides[axis];
        result.in_order += index % self->shape[axis] * stride;
        index /= self->shape[axis];
    }
    return result;
}

// A line is converted in pieces that are contiguous in memory, and whole blocks.
enum { PIECE = 1024 };

static inline value_range piece_of(const view *self, const line *line, int64_t done) {
    int64_t count = line->memory_stride == 1 ? min_i64(PIECE, line->length - done) : 1;
    return (value_range){line->in_memory + done * line->memory_stride, count, self->span};
}
