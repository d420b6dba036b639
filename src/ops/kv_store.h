// The numbering of kv_store's axes, operands and parameters.
#pragma once

#include <math.h>

#include "formats/half.h"
#include "ops/op.h"

enum { STORE_BATCH, STORE_ROWS, STORE_CAPACITY, STORE_KV_HEADS, STORE_HEAD_DIM };
enum { STORE_KEYS, STORE_VALUES, STORE_POSITIONS, STORE_KEY_CACHE, STORE_VALUE_CACHE };
enum { STORE_POSITION };

#define CACHE_TYPES (TYPE_BIT(ASSAY_F32) | TYPE_BIT(ASSAY_F16))

// The first row's position is clamped to [0, this]. It leaves kernels room to count in 32 bits.
#define LAST_POSITION (1 << 30)

// For references: which head of the new rows replaces this head of a cache; −1 if none does.
int64_t kv_store_source(const problem *problem, op_inputs inputs, int64_t head);

#define LARGEST_F16 65504

// A NaN stays one.
static inline float saturate_to_f16(float value) {
    return fabsf(value) > LARGEST_F16 ? copysignf(LARGEST_F16, value) : value;
}

// The value that a cache of `type` holds for `value`.
static inline float as_cached(assay_type type, float value) {
    return type == ASSAY_F16 ? f16_to_float(f16_from_float(saturate_to_f16(value))) : value;
}
