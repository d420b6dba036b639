// exp and what is built on it, without a call or a branch, so that compilers vectorise loops over
// them. Each is good to a few roundings, never overflows, and passes a NaN on.
#pragma once

#include <math.h>
#include <stdbool.h>

#include "formats/half.h"

// The conditional operator, for compilers that will not vectorise one between floats.
static inline float either(bool condition, float if_true, float if_false) {
    uint32_t mask = condition ? ~0U : 0;
    return float_from_bits((float_bits(if_true) & mask) | (float_bits(if_false) & ~mask));
}

// exp(x) = power × (1 + excess), where the power is of 2.
typedef struct exponential {
    float power, excess;
} exponential;

// For x ≤ 0. What would be subnormal is 0.
static inline exponential exponential_of(float x) {
    bool vanishes = x < -87;
    float shifted = x * (float)M_LOG2E + 0x1.8p23F; // rounds to an integer, in the low bits
    float exponent = shifted - 0x1.8p23F;
    // ln 2 in two parts, of which the first is short enough for an exact product.
    float rest = x - exponent * 0x1.62e4p-1F - exponent * 0x1.7f7d1cp-20F;
    float series = 1.0F / 120 + rest * (1.0F / 720 + rest * (1.0F / 5040));
    series = 1.0F / 2 + rest * (1.0F / 6 + rest * (1.0F / 24 + rest * series));
    return (exponential){either(vanishes, 0, float_from_bits((float_bits(shifted) + 127) << 23)),
                         either(vanishes, 0, rest + rest * rest * series)};
}

static inline float exp_of_negative(float x) {
    exponential parts = exponential_of(x);
    return parts.power * (1 + parts.excess);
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
