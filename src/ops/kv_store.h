// The numbering of kv_store's axes, operands and parameters.
#pragma once

#include <math.h>

#include "formats/half.h"
#include "ops/op.h"

enum { STORE_BATCH, STORE_ROWS, STORE_CAPACITY, STORE_KV_HEADS, STORE_HEAD_DIM, STORE_VALUE_DIM };
enum { STORE_KEYS, STORE_VALUES, STORE_POSITIONS, STORE_KEY_CACHE, STORE_VALUE_CACHE };
enum { STORE_POSITION };

// The first row's position is clamped to [0, this]. It leaves kernels room to count in 32 bits.
#define LAST_POSITION (1 << 30)

// For references: which head of the new rows replaces this head of a cache; −1 if none does.
int64_t kv_store_source(const problem *problem, op_inputs inputs, int64_t head);

// Beyond this magnitude a store saturates, and raises the clamp flag.
static inline float largest_cached(assay_type type) {
    return type == ASSAY_F16 ? 65504 : type == ASSAY_BF16 ? 0x1.fep127F : INFINITY;
}

// The value that a cache of `type` holds for `value`. A NaN stays one.
static inline float as_cached(assay_type type, float value) {
    if (fabsf(value) > largest_cached(type))
        return copysignf(largest_cached(type), value);
    return type == ASSAY_F16    ? f16_to_float(f16_from_float(value))
           : type == ASSAY_BF16 ? bf16_to_float(bf16_from_float(value))
                                : value;
}

// For `clamps`: whether any value of an input, which may be absent, is too large for the cache.
bool overflows_cache(const problem *problem, op_inputs inputs, int operand, assay_type cache);
