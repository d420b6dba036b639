// A tensor whose description has been validated: where each of its values lies.
#pragma once

#include "formats/format.h"

// The layouts that assay_pack can produce. The numbers are seen by callers, but only in memory.
typedef enum packing { PACKING_NONE, PACKING_FRAGMENTS, PACKING_PANELS } packing;

typedef struct view {
    int rank; // 0 for an operand that was left out
    assay_type type;
    packing packing;
    int64_t shape[ASSAY_MAX_RANK];
    int64_t strides[ASSAY_MAX_RANK]; // in values; 0 on an axis of size 1, which broadcasts it
    int block_axis;                  // the axis that quantization blocks run along; else the last
    int64_t span;                    // values from the first to the last, gaps included
    int64_t bytes;                   // of that span
    int64_t scales_offset;           // in bytes, for wq8 and packed tensors

    // Set by the runtime. No two places on a device have the same address.
    assay_buffer *buffer;
    int64_t offset;
    uint64_t address;
    bool settled; // no earlier op of the batch writes it, so it may be read before those end
} view;

// Validates all of a tensor but its place in memory, adding leading axes of size 1 up to `rank`.
assay_status view_describe(const assay_tensor *tensor, int rank, view *self, assay_error *error);

// The number of values, and of rows, which run along the last axis.
int64_t view_count(const view *self);
int64_t view_rows(const view *self);

// How many groups have a minimum, if they lie along the rows; otherwise 0.
static inline int64_t view_minima(const view *self) {
    const format *storage = format_of(self->type);
    bool has_some = storage->has_minimum && self->block_axis == self->rank - 1;
    return has_some ? view_count(self) / storage->group_values : 0;
}

// Where row `row` begins, in values.
int64_t view_row_offset(const view *self, int64_t row);

// Whether neighbours along `axis` are neighbours in memory.
static inline bool view_is_contiguous(const view *self, int axis) {
    return !self->packing && (self->strides[axis] == 1 || self->shape[axis] == 1);
}

// Whether every run along `axis` is contiguous, and begins and ends on a multiple of `bytes`. For
// types that are not quantized.
bool view_is_aligned(const view *self, int axis, int bytes);

// Whether two values of the view may share a place.
bool view_overlaps_itself(const view *self);

// Whether two views may share a byte. Views that interleave, like the columns of a matrix, do not.
bool views_overlap(const view *a, const view *b);

// Whether each value of `a` has the very bytes of the value of `b` with the same index.
bool views_coincide(const view *a, const view *b);
