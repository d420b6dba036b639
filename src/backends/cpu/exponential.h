// exp and what is built on it, without a call or a branch, so that compilers vectorise loops over
// them. Each is good to a few roundings, never overflows, and passes a NaN on.
#pragma once

#include <math.h>
#include <stdbool.h>

#include "backends/cpu/kernel.h"
#include "formats/half.h"

// The conditional operator, for compilers that will not vectorise one between floats.
static inline float either(bool condition, float if_true, float if_false) {
    uint32_t mask = condition ? ~0U : 0;
    return float_from_bits((float_bits(if_true) & mask) | (float_bits(if_false) & ~mask));
}

// Fused where the file is built for a processor that can.
static inline float multiply_add(float a, float b, float c) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return fmaf(a, b, c);
#else
    return a * b + c;
#endif
}

// exp(x) = power × (1 + excess), where the power is of 2.
typedef struct exponential {
    float power, excess;
} exponential;

// For x ≤ 0. What would be subnormal is 0.
static inline exponential exponential_of(float x) {
    bool vanishes = x < -87;
    float shifted = multiply_add(x, (float)M_LOG2E, 0x1.8p23F); // an integer, in the low bits
    float exponent = shifted - 0x1.8p23F;
    // ln 2 in two parts, of which the first is short enough for an exact product.
    float rest = multiply_add(exponent, -0x1.7f7d1cp-20F, multiply_add(exponent, -0x1.62e4p-1F, x));
    // The series in pairs of terms, which shortens the chain that each step waits for.
    float square = rest * rest, series = multiply_add(rest, 1.0F / 5040, 1.0F / 720);
    series = multiply_add(square, series, multiply_add(rest, 1.0F / 120, 1.0F / 24));
    series = multiply_add(square, series, multiply_add(rest, 1.0F / 6, 1.0F / 2));
    return (exponential){either(vanishes, 0, float_from_bits((float_bits(shifted) + 127) << 23)),
                         either(vanishes, 0, multiply_add(square, series, rest))};
}

static inline float exp_of_negative(float x) {
    exponential parts = exponential_of(x);
    return multiply_add(parts.power, parts.excess, parts.power);
}

static inline float sigmoid(float x) {
    float small = exp_of_negative(-fabsf(x));
    return either(x < 0, small, 1) / (1 + small);
}

// cap × tanh(x / cap). It goes through exp − 1, which keeps its precision near 0.
static inline float soft_cap(float x, float cap) {
    exponential parts = exponential_of(-2 * fabsf(x / cap));
    float drop = (1 - parts.power) - parts.power * parts.excess;
    return cap * copysignf(drop / (2 - drop), x);
}
