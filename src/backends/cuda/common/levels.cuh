// The types whose four bits choose one of 16 levels, and MXFP4's scale. See formats/blocks.h.
#pragma once

#include "common/types.cuh"

struct fp4_levels {
    static int of(u32 code) {
        const int magnitude = 0xc8643210 >> 4 * (code % 8) & 15;
        return code & 8 ? -magnitude : magnitude;
    }

    // A pair of a packed word, each with its sign at bit 15 and its magnitude at bit 6. For the
    // last, a multiplication makes three copies that do not meet.
    static u32 placed(u32 word, u32 pair) {
        return (pair < 3 ? __funnelshift_r(word, word, 3 * pair) : (word & 0x001b001b) * 0x4108) &
               0x81c081c0;
    }
};

struct iq4_levels {
    // The magnitudes of the eight negative levels and of the eight positive ones, a byte each.
    static constexpr u64 NEGATIVE = 0x0a1623314153687f, POSITIVE = 0x7159453526190d01;

    static int of(u32 code) {
        const int magnitude = u8((code & 8 ? POSITIVE : NEGATIVE) >> 8 * (code % 8));
        return code & 8 ? magnitude : -magnitude;
    }
};

// A byte e that stands for 2^(e − 128). The first two are subnormal.
struct exponent {
    using stored = u8;

    static float widen(int stored) {
        return __int_as_float(max((stored - 1) * (1 << 23), (stored + 1) << 21));
    }
};
