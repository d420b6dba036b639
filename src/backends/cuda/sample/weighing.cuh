// Tokens' weights. They are added in fixed point, so every variant gets the same sums.
#pragma once

#include "sample/keys.cuh"
#include "sample/sums.cuh"

// To 2 ulps, in one instruction.
inline float quick_exp2(float exponent) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
    return power;
}

constexpr float LOG2_E = 1.44269504f;

constexpr float LEAST_EXPONENT = -64; // nothing so light has any weight in fixed point

// What turns a difference of logits into a power of 2, at a temperature above 0.
inline float sharpness_at(float temperature) {
    return LOG2_E / temperature;
}

struct weighing {
    u64 best;
    float temperature, sharpness, min_p;
    float one; // the best token's weight in fixed point: as large as the total allows

    weighing(u64 best, float temperature, float min_p, int vocab)
        : best(best), temperature(temperature), sharpness(sharpness_at(temperature)), min_p(min_p),
          one(u64(1) << (30 + __clz(vocab))) {}

    // The weight's logarithm to base 2, at a temperature above 0.
    float exponent_of(float logit) const {
        return fmaxf((clamped_logit(logit) - logit_of(best)) * sharpness, LEAST_EXPONENT);
    }

    // A run's part of the total that log-probabilities are shares of.
    u64 untempered(const floats<4> &run) const {
        u64 sum = 0;
        UNROLL
        for (int i = 0; i < 4; i++)
            sum += in_fixed_point(quick_exp2((clamped_logit(run[i]) - logit_of(best)) * LOG2_E));
        return sum;
    }

    float weight(u64 key) const {
        if (key == 0 || temperature == 0)
            return key != 0 && key == best;
        return quick_exp2((logit_of(key) - logit_of(best)) * sharpness);
    }

    u64 in_fixed_point(float weight) const {
        return __float2ull_rn(weight * one);
    }

    u64 fixed(u64 key) const {
        return in_fixed_point(weight(key));
    }

    // The least sum that reaches a share of `total`.
    static u64 share_of(u64 total, float share) {
        return max(min(__double2ull_ru(double(share) * double(total)), total), u64(1));
    }
};

// The sums of the weights in fixed point: of all tokens, and of those that min-p keeps.
struct totals {
    u64 all, heavy;
};

// Bins widen with the distance from the best token, 256 to each doubling of it, so logits spread
// over many bins whether they lie close together or far apart. The best tokens are in bin 0.
inline int bin_of(float exponent) {
    constexpr float NEAREST = 0.25f;
    return min((__float_as_uint(NEAREST - exponent) - __float_as_uint(NEAREST)) >> 15, BINS - 2u);
}
