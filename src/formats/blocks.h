// What the quantized types have in common.
#pragma once

#include <math.h>

#include "formats/half.h"

// GGUF's blocks of 32: an f16 scale, then the integers. They are only 2-byte aligned.
enum { GGUF_BLOCK = 32, Q4_0_BYTES = 2 + 16, Q8_0_BYTES = 2 + 32, WQ8_BLOCK = 16 };

static inline float block_read_scale(const uint8_t *block) {
    return f16_to_float((uint16_t)(block[0] | block[1] << 8));
}

static inline void block_write_scale(uint8_t *block, float scale) {
    uint16_t half = f16_from_float(scale);
    block[0] = (uint8_t)half;
    block[1] = (uint8_t)(half >> 8);
}

// Compares bit patterns, which order as the magnitudes do and which compilers vectorise.
static inline float block_largest_magnitude(const float *values, int count) {
    int32_t largest = 0;
    for (int i = 0; i < count; i++) {
        int32_t magnitude = (int32_t)(float_bits(values[i]) & 0x7fffffff);
        largest = magnitude > largest ? magnitude : largest;
    }
    return float_from_bits((uint32_t)largest);
}

// 1 / scale; 0 if that is not finite, since the stored scale is then 0 too.
static inline float block_inverse(float scale) {
    return fabsf(scale) > 0x1p-128F ? 1 / scale : 0;
}

// roundf, halves away from zero, without the call into libm.
static inline int8_t block_round(float value) {
    return (int8_t)(int32_t)(value + copysignf(0x1.fffffep-2F, value));
}
