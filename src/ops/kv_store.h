// The numbering of kv_store's axes, operands and parameters.
#pragma once

#include <math.h>

#include "formats/half.h"
#include "ops/pages.h"

enum { STORE_BATCH, STORE_ROWS, STORE_CAPACITY, STORE_KV_HEADS, STORE_HEAD_DIM, STORE_VALUE_DIM };
enum { STORE_KEYS, STORE_VALUES, STORE_POSITIONS, STORE_KEY_CACHE, STORE_VALUE_CACHE };
enum { STORE_POSITION, STORE_KEY_SCALE, STORE_VALUE_SCALE };

// clang-format off
#define CACHE_SCALE(type, field)                                                                   \
    {PARAMETER(type, field), .zero_means = 1, .low = 0x1p-40, .high = 0x1p40, .is_unusual = true}
#define CACHE_SCALES(type) CACHE_SCALE(type, key_scale), CACHE_SCALE(type, value_scale)
// clang-format on

assay_status validate_cache_scales(assay_type cache, const double scales[2], assay_error *error);

// What is stored in STORE_KEY_CACHE or STORE_VALUE_CACHE is first multiplied by this.
static inline float store_factor(const problem *problem, int cache) {
    return (float)(1 / problem->parameters[STORE_KEY_SCALE + cache - STORE_KEY_CACHE]);
}

// Where a row goes.
typedef struct store_place {
    cache_slot at;
    bool is_kept; // if not, it goes nowhere
    bool was_clamped;
} store_place;

store_place store_place_of(const index_reader *from, int64_t batch, int64_t row);

assay_status kv_store_complete_case(const op *op, int64_t *axes, const bool *present,
                                    assay_error *error);

// For references: whether a head of the new rows goes into the cache.
bool kv_store_keeps(const problem *problem, op_inputs inputs, int64_t head);

// For `clamps`: whether a position, a length or a page is out of range.
bool kv_store_is_misplaced(const problem *problem, op_inputs inputs);

// For references: which head of the new rows replaces this head of a cache; −1 if none does.
int64_t kv_store_source(const problem *problem, op_inputs inputs, int64_t head);

// Beyond this magnitude a store saturates, and raises the clamp flag.
static inline float largest_cached(assay_type type) {
    return type == ASSAY_F16       ? 65504
           : type == ASSAY_BF16    ? 0x1.fep127F
           : type == ASSAY_F8_E4M3 ? 448
                                   : INFINITY;
}

// The value that a cache of `type` holds for `value`. A NaN stays one.
static inline float as_cached(assay_type type, float value) {
    if (fabsf(value) > largest_cached(type))
        return copysignf(largest_cached(type), value);
    return type == ASSAY_F16    ? f16_to_float(f16_from_float(value))
           : type == ASSAY_BF16 ? bf16_to_float(bf16_from_float(value))
           : type == ASSAY_F32  ? value
                                : format_round(format_of(type), value);
}
