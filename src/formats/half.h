// The two 16-bit float types, in portable C. Both round to nearest, ties to even.
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// C leaves the conversion undefined beyond float's range, so this spells out IEEE 754's rounding.
static inline float float_from_double(double value) {
    const double largest = 0x1.fffffep127, overflow = 0x1.ffffffp127;
    if (value >= overflow || value <= -overflow)
        return float_from_bits(value < 0 ? 0xff800000 : 0x7f800000);
    return (float)(value > largest ? largest : value < -largest ? -largest : value);
}

static inline float bf16_to_float(uint16_t half) {
    return float_from_bits((uint32_t)half << 16);
}

static inline uint16_t bf16_from_float(float value) {
    uint32_t bits = float_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40); // rounding could turn a NaN into infinity
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float f16_to_float(uint16_t half) {
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    uint32_t magnitude = half & 0x7fff;
    uint32_t subnormal = float_bits((float)(int32_t)magnitude * 0x1p-24F); // a count of 2^-24
    uint32_t exponent_change = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
    uint32_t normal = (magnitude << 13) + (exponent_change << 23);
    uint32_t is_small = magnitude < 0x400 ? ~0U : 0; // compilers vectorise a mask, but no branch
    return float_from_bits(sign | (subnormal & is_small) | (normal & ~is_small));
}

static inline uint16_t f16_from_float(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000;
    uint32_t magnitude = float_bits(value) & 0x7fffffff;
    if (magnitude > 0x7f800000)
        return (uint16_t)(sign | 0x7e00);
    if (magnitude >= float_bits(65520.0F))
        return (uint16_t)(sign | 0x7c00);
    if (magnitude < float_bits(0x1p-14F)) {
        // Floats near 0.5 are 2^-24 apart, as f16's subnormals are, so the addition rounds for us.
        return (uint16_t)(sign | (float_bits(float_from_bits(magnitude) + 0.5F) & 0x7ff));
    }
    magnitude -= (uint32_t)(127 - 15) << 23;
    return (uint16_t)(sign | (magnitude + 0xfff + (magnitude >> 13 & 1)) >> 13);
}
