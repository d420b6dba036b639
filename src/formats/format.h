// Storage types: how values lie in memory, and how to get them in and out.
#pragma once

#include "base/error.h"

enum { FORMAT_COUNT = ASSAY_WQ8 + 1, FORMAT_MAX_BLOCK = 32 };

// Sets of types.
#define TYPE_BIT(type) (1U << (type))
#define FLOAT_TYPES (TYPE_BIT(ASSAY_F32) | TYPE_BIT(ASSAY_F16) | TYPE_BIT(ASSAY_BF16))
#define QUANTIZED_TYPES (TYPE_BIT(ASSAY_Q4_0) | TYPE_BIT(ASSAY_Q8_0) | TYPE_BIT(ASSAY_WQ8))

// Values [first, first + count) of a tensor of `total` values; whole blocks.
typedef struct value_range {
    int64_t first, count, total;
} value_range;

typedef struct format {
    const char *name;
    int block_values;
    int block_bytes;
    int scale_bytes; // for each block, in a part of their own after all the blocks; usually 0
    int alignment;   // in bytes, of the start of a tensor
    float largest;   // the largest magnitude that can be stored

    // The rounding of a float type: at most max(|value| × unit_roundoff, underflow).
    double unit_roundoff, underflow;

    // `data` is the start of the tensor, at any alignment, and `values` is the start of the range.
    void (*encode)(const float *values, value_range range, void *data);
    void (*decode)(const void *data, value_range range, float *values);

    // Quantized types: the integers of the block at `range.first`, and the scale to multiply by.
    float (*read_block)(const void *data, value_range range, int8_t *integers);

    // Quantized types: a block whose value of largest magnitude is this one has a scale of 1.
    int unit_scale_extreme;
} format;

// NULL for a number that is not a type.
const format *format_of(assay_type type);

bool format_find(const char *name, assay_type *type);

// Writes a set of types as "f32, f16".
void format_list(unsigned types, char *string, size_t capacity);

static inline bool format_is_quantized(assay_type type) {
    return format_of(type)->block_values > 1;
}

// The bytes that `count` values take, and where their separate scales begin.
int64_t format_bytes(assay_type type, int64_t count);
int64_t format_scales_offset(assay_type type, int64_t count);

// The `decode` of any type that has a `read_block`.
void format_decode_blocks(const format *self, const void *data, value_range range, float *values);

extern const format format_f32, format_f16, format_bf16, format_i32;
extern const format format_q4_0, format_q8_0, format_wq8;
