// A run is consecutive values along one axis of a tensor. Kernels compute on runs of floats, and
// leave types and strides to these functions.
#pragma once

#include "backends/cpu/kernel.h"
#include "base/sizes.h"
#include "runtime/backend.h"

typedef struct run {
    const view *tensor;
    int64_t first, stride, count; // in values. If packed, whole steps of a row
} run;

// `count` values from [batch, row, column] on, along the last axis of a tensor of three.
static inline run run_in_row(const view *tensor, int64_t batch, int64_t row, int64_t column,
                             int64_t count) {
    const int64_t *strides = tensor->strides;
    return (run){tensor, batch * strides[0] + row * strides[1] + column * strides[2], strides[2],
                 count};
}

// The same along the middle axis.
static inline run run_in_column(const view *tensor, int64_t batch, int64_t row, int64_t column,
                                int64_t count) {
    run result = run_in_row(tensor, batch, row, column, count);
    result.stride = tensor->strides[1];
    return result;
}

// The same along the last axis of [batch, row, head, column].
static inline run run_in_head(const view *tensor, int64_t batch, int64_t row, int64_t head,
                              int64_t column, int64_t count) {
    const int64_t *strides = tensor->strides;
    int64_t start = batch * strides[0] + row * strides[1] + head * strides[2];
    return (run){tensor, start + column * strides[3], strides[3], count};
}

// The same in a tensor of two axes.
static inline run run_in_matrix(const view *tensor, int64_t row, int64_t column, int64_t count) {
    const int64_t *strides = tensor->strides;
    return (run){tensor, row * strides[0] + column * strides[1], strides[1], count};
}

// The same in a tensor of one axis.
static inline run run_in_vector(const view *tensor, int64_t first, int64_t count) {
    return (run){tensor, first * tensor->strides[0], tensor->strides[0], count};
}

static inline run run_part(run whole, int64_t first, int64_t count) {
    return (run){whole.tensor, whole.first + first * whole.stride, whole.stride, count};
}

// The run's own memory if that is an array of floats; otherwise `spare`.
static inline float *run_floats_or(run self, float *spare) {
    bool direct = self.tensor->type == ASSAY_F32 && self.stride == 1;
    return direct ? (float *)host_pointer(self.tensor->address) + self.first : spare;
}

typedef void run_decoder(run self, float *values);
run_decoder run_decode, run_decode_simd;

// The run as floats, decoded into `spare` only if it must be.
static inline const float *run_read_with(run_decoder *decode, run self, float *spare) {
    float *values = run_floats_or(self, spare);
    if (values == spare)
        decode(self, spare);
    return values;
}

static inline const float *run_read(run self, float *spare) {
    return run_read_with(run_decode, self, spare);
}

// Does nothing if `values` is the run's own memory, as run_floats_or may give it.
typedef void run_writer(run self, const float *values);
run_writer run_write, run_write_simd;

enum { CACHE_LINE_BYTES = 64 };

// A hint, which cannot fault. The address is an integer because it may lie outside any tensor.
SPECIALISED void prefetch(uint64_t address, int64_t bytes) {
    for (int64_t done = 0; done < bytes; done += CACHE_LINE_BYTES)
        __builtin_prefetch(host_pointer(address + (uint64_t)done));
}

// Where a run's values lie, without scales that are kept apart. Empty unless it is contiguous.
typedef struct run_extent {
    uint64_t address;
    int64_t bytes;
} run_extent;

// In an array that starts at `base` and has so many bytes for each of the tensor's blocks.
static inline run_extent run_extent_in(run self, uint64_t base, int64_t block_bytes) {
    int shift = __builtin_ctz((unsigned)format_of(self.tensor->type)->block_values);
    return (run_extent){base + (uint64_t)((self.first >> shift) * block_bytes),
                        self.stride == 1 ? (self.count >> shift) * block_bytes : 0};
}

static inline run_extent run_extent_of(run self) {
    return run_extent_in(self, self.tensor->address, format_of(self.tensor->type)->block_bytes);
}

// For a contiguous run that the hardware would not see coming.
static inline void run_prefetch(run self) {
    const view *tensor = self.tensor;
    run_extent values = run_extent_of(self);
    run_extent scales = run_extent_in(self, tensor->address + (uint64_t)tensor->scales_offset,
                                      format_of(tensor->type)->scale_bytes);
    prefetch(values.address, values.bytes);
    prefetch(scales.address, scales.bytes);
}
