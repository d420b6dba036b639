// What the quantized types have in common.
#pragma once

#include <math.h>

#include "formats/format.h"
#include "formats/half.h"

enum { GGUF_BLOCK = 32, K_BLOCK = 256, WQ8_BLOCK = 16 };
enum { Q4_0_BYTES = 18, Q4_1_BYTES = 20, Q5_0_BYTES = 22, Q5_1_BYTES = 24, Q8_0_BYTES = 34 };
enum { Q4_K_BYTES = 144, Q5_K_BYTES = 176, Q6_K_BYTES = 210 };
enum { Q2_K_BYTES = 84, Q3_K_BYTES = 110, MXFP4_BYTES = 17, IQ4_NL_BYTES = 18, IQ4_XS_BYTES = 136 };

// What the 16 codes of MXFP4 and of the IQ4 types stand for. The first are E2M1's values, doubled.
#define FP4_LEVELS 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12
#define IQ4_LEVELS -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113

// An f16, at any alignment.
static inline float block_read_scale(const uint8_t *block) {
    return f16_to_float((uint16_t)(block[0] | block[1] << 8));
}

static inline void block_write_scale(uint8_t *block, float scale) {
    uint16_t half = f16_from_float(scale);
    block[0] = (uint8_t)half;
    block[1] = (uint8_t)(half >> 8);
}

// MXFP4's scale: a byte e for 2^(e − 128), which is half of E8M0's, since the levels are doubled.
static inline float block_scale_of_exponent(uint32_t exponent) {
    return float_from_bits(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
}

// Of the largest such scale that is no larger in magnitude, or else of the least.
static inline uint8_t block_exponent_of_scale(float scale) {
    uint32_t bits = float_bits(scale) & 0x7fffffff;
    return (uint8_t)((bits >> 23) + (bits >= 1U << 22));
}

// For a block that is one group.
static inline void block_set_factors(quantized_block *self, float scale, float minimum) {
    self->scale = scale;
    self->minimum = minimum;
    self->group_scales[0] = self->group_minima[0] = 1;
}

// In GGUF's blocks of 32, byte i holds value i in its low half and value i + 16 in its high half.
static inline void block_read_nibbles(const uint8_t *bytes, int8_t *restrict integers) {
    for (int i = 0; i < 16; i++) {
        integers[i] = (int8_t)(bytes[i] & 15);
        integers[i + 16] = (int8_t)(bytes[i] >> 4);
    }
}

static inline void block_write_nibbles(const int8_t *integers, uint8_t *restrict bytes) {
    for (int i = 0; i < 16; i++)
        bytes[i] = (uint8_t)((integers[i] & 15) | integers[i + 16] << 4);
}

// Bit i of a word belongs to value i.
static inline void block_read_fifth_bits(const uint8_t *word, int8_t *restrict integers) {
    for (int byte = 0; byte < 4; byte++) {
        // Byte j of the product keeps bit j, and the addition carries that to its top.
        uint64_t spread = word[byte] * 0x0101010101010101U & 0x8040201008040201U, eight;
        memcpy(&eight, integers + 8 * byte, sizeof eight);
        eight |= (spread + 0x7f7f7f7f7f7f7f7fU) >> 3 & 0x1010101010101010U;
        memcpy(integers + 8 * byte, &eight, sizeof eight);
    }
}

static inline void block_write_fifth_bits(const int8_t *integers, uint8_t *word) {
    uint32_t bits = 0;
    for (int i = 0; i < GGUF_BLOCK; i++)
        bits |= (uint32_t)(integers[i] >> 4) << i;
    memcpy(word, &bits, sizeof bits);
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

// The first value of the largest magnitude.
static inline float block_extreme(const float *values, int count) {
    float largest = block_largest_magnitude(values, count);
    while (fabsf(*values) < largest)
        values++;
    return *values;
}

typedef struct value_interval {
    float lowest, highest;
} value_interval;

static inline value_interval block_interval(const float *values, int count) {
    value_interval all = {values[0], values[0]};
    for (int i = 1; i < count; i++) {
        all.lowest = values[i] < all.lowest ? values[i] : all.lowest;
        all.highest = values[i] > all.highest ? values[i] : all.highest;
    }
    return all;
}

// 1 / scale; 0 if that is not finite, since the stored scale is then 0 too.
static inline float block_inverse(float scale) {
    return fabsf(scale) > 0x1p-128F ? 1 / scale : 0;
}

// roundf, halves away from zero, without the call into libm.
static inline int8_t block_round(float value) {
    return (int8_t)(int32_t)(value + copysignf(0x1.fffffep-2F, value));
}
