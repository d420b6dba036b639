// f8_e4m3, one value at a time and with no branch, so that compilers vectorise a loop of them.
#pragma once

#include "formats/half.h"

#define E4M3_LARGEST 448.0F

enum { E4M3_NAN = 0x7f, E4M3_REBIAS = (127 - 7) << 23 };

static inline uint32_t bits_if(int condition, uint32_t then, uint32_t otherwise) {
    uint32_t mask = condition ? ~0U : 0;
    return (then & mask) | (otherwise & ~mask);
}

static inline float e4m3_to_float(uint8_t byte) {
    uint32_t magnitude = byte & 0x7fU;
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-9F);
    uint32_t finite = bits_if(magnitude < 8, subnormal, (magnitude << 20) + E4M3_REBIAS);
    return float_from_bits((byte & 0x80U) << 24 |
                           bits_if(magnitude == E4M3_NAN, 0x7fc00000, finite));
}

// To nearest, ties to even. What is too large becomes the largest, even an infinity.
static inline uint8_t e4m3_from_float(float value) {
    int32_t given = (int32_t)(float_bits(value) & 0x7fffffff);
    int32_t largest = (int32_t)float_bits(E4M3_LARGEST);
    uint32_t size = bits_if(given > largest, (uint32_t)largest, (uint32_t)given);
    // Floats near 2^14 are 2^-9 apart, as the subnormals are, so the addition rounds for us.
    uint32_t subnormal = float_bits(float_from_bits(size) + 0x1p14F) & 15;
    uint32_t normal = (size - E4M3_REBIAS + 0x7ffff + (size >> 20 & 1)) >> 20;
    uint32_t finite = bits_if(given < (int32_t)float_bits(0x1p-6F), subnormal, normal);
    return (uint8_t)((float_bits(value) >> 24 & 0x80) |
                     bits_if(given > 0x7f800000, E4M3_NAN, finite));
}
