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
    constexpr float LARGEST = is_same<T, f16> ? 65504 : 0x1.fep127f;
    const bool overflows = !is_same<T, f32> && fabsf(value) > LARGEST;
    overflowed |= overflows;
    return overflows ? copysignf(LARGEST, value) : value;
}

// An optional operand that was left out.
struct absent : f32 {};
