// The storage types of src/formats that are plain numbers, as a kernel reads them.
#pragma once

#include "common/launch.cuh"

// `widen` and `narrow` convert one stored value.

struct f32 {
    using stored = float;
    static float widen(float value) {
        return value;
    }
    static float narrow(float value) {
        return value;
    }
};

struct f16 {
    using stored = u16;
    static float widen(u16 half) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
        return value;
    }
    static u16 narrow(float value) {
        u16 half;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
        return half;
    }
};

struct bf16 {
    using stored = u16;
    static float widen(u16 half) {
        return __uint_as_float(u32(half) << 16);
    }
    static u16 narrow(float value) {
        u16 half;
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
        return half;
    }
};

// `narrow` saturates, as in formats/e4m3.h. From sm_89 on, both are instructions.
struct f8_e4m3 {
    using stored = u8;
    static constexpr float LARGEST = 448;

    // Two of them, as a pair of f16.
    static u32 widen_pair(u16 bytes) {
        u32 pair;
#if __CUDA_ARCH__ >= 890
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(bytes));
#else
        // Moved down by a bit, each is an f16 of 2^−8 of its value. A NaN carries into the gap.
        const u32 spread = __byte_perm(bytes, 0, 0x1404), sizes = spread >> 1 & 0x3f803f80;
        pair = spread & 0x80008000 | sizes | sizes + 0x00800080 & 0x40004000;
        asm("mul.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x5c005c00));
#endif
        return pair;
    }

    static float widen(u8 byte) {
        return f16::widen(u16(widen_pair(byte)));
    }

#if __CUDA_ARCH__ >= 890
    static u16 narrow_pair(float first, float second) {
        u16 bytes;
        asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bytes) : "f"(second), "f"(first));
        return bytes;
    }

    static u8 narrow(float value) {
        return narrow_pair(value, 0);
    }
#else
    static u8 narrow(float value) {
        const float size = fminf(fabsf(value), LARGEST);
        const u32 bits = __float_as_uint(size);
        const u32 rounded = size < 0x1p-6f ? __float_as_uint(size + 0x1p14f) & 15
                                           : bits - (120 << 23) + 0x7ffff + (bits >> 20 & 1) >> 20;
        return value != value ? 0x7f : __float_as_uint(value) >> 24 & 0x80 | rounded;
    }

    static u16 narrow_pair(float first, float second) {
        return narrow(first) | narrow(second) << 8;
    }
#endif
};

struct i32 {
    using stored = int;
    static int widen(int value) {
        return value;
    }
    static int narrow(int value) {
        return value;
    }
};

// The value that a cache of type T is given for `value`, as in ops/kv_store.h. A NaN stays one. The
// caller raises the clamp flag once, after its stores, if `overflowed` has become true.
template <class T>
float saturate(float value, bool &overflowed) {
    constexpr float LARGEST = is_same<T, f8_e4m3> ? 448 : is_same<T, f16> ? 65504 : 0x1.fep127f;
    const bool overflows = !is_same<T, f32> && fabsf(value) > LARGEST;
    overflowed |= overflows;
    return overflows ? copysignf(LARGEST, value) : value;
}

// Only a cache of f8 has a scale.
template <class T>
float scale_for_cache(float value, float factor, bool &overflowed) {
    return saturate<T>(is_same<T, f8_e4m3> ? value * factor : value, overflowed);
}

// An optional operand that was left out.
struct absent : f32 {};
