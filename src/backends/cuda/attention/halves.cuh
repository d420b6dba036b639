// How attention's operands take the cache's type, f16 or bf16, for the tensor cores. An f8 cache is
// widened to f16, which is exact.
#pragma once

#include "attention/sequence.cuh"
#include "common/mma.cuh"

static_assert(sizeof(cached::stored) <= 2);

template <bool IS_BF16>
struct half_type {
    using type = f16;
};
template <>
struct half_type<true> {
    using type = bf16;
};
using multiplied = half_type<is_same<cached, bf16>>::type;

// f16 needs its operands brought into its range. bf16 has float32's, so its keys and values may be
// so large that a product with a scaled operand would overflow.
constexpr bool IS_NARROW = is_same<multiplied, f16>;

// The softmax's weights are rounded times 2^14, which keeps small ones from underflowing.
constexpr int WEIGHT_EXPONENT = IS_NARROW ? 14 : 0;

// A query is rounded after scaling by the power of two that brings its largest magnitude into
// [2^14, 2^15), so no activation overflows.
struct query_scaling {
    float factor = 1, undo = 1;

    query_scaling(float largest) {
        if constexpr (IS_NARROW) {
            const u32 exponent = (__float_as_uint(fmaxf(largest, 0x1p-100f)) >> 23) - 14;
            factor = __uint_as_float((254 - exponent) << 23);
            undo = __uint_as_float(exponent << 23);
        }
    }
};

using eight_halves = vector<u32, 4>;

inline uint2 widen_four(u32 bytes) {
    u16 low, high; // taken apart like this, the halves cost no shift
    asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(bytes));
    return {f8_e4m3::widen_pair(low), f8_e4m3::widen_pair(high)};
}

inline eight_halves widen_eight(uint2 bytes) {
    const uint2 first = widen_four(bytes.x), second = widen_four(bytes.y);
    return {first.x, first.y, second.x, second.y};
}

template <class side>
eight_halves load_halves(const sequence &own, const side &from, int at, int column) {
    eight_halves halves;
    if (own.is_beside(at)) {
        UNROLL
        for (int i = 0; i < 2; i++) {
            floats<4> fresh = own.load(from, at, column + 4 * i);
            halves[2 * i] = round_pair<multiplied>(fresh[0], fresh[1]);
            halves[2 * i + 1] = round_pair<multiplied>(fresh[2], fresh[3]);
        }
    } else if (IS_F8) {
        halves = widen_eight(*(const uint2 *)own.slot(from, at).address(column));
    } else {
        (uint4 &)halves = load_once(own.slot(from, at).address(column));
    }
    return halves;
}
