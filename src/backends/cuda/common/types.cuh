// The storage types of src/formats, as a kernel reads them.
#pragma once

#include "common/launch.cuh"

// ---- Floats: `widen` and `narrow` convert one stored value ----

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

// The value that a cache of type T is given for `value`: f16 saturates, and a NaN stays one.
template <class T>
float saturate(float value) {
    return is_same<T, f16> && fabsf(value) > 65504 ? copysignf(65504, value) : value;
}

// An optional operand that was left out.
struct absent : f32 {};

// ---- Blocks: `value` decodes the one at `index`, counting in storage order ----

struct q4_0 {
    static float value(const char *data, const char *, u64 index) {
        const char *block = data + index / 32 * 18;
        int nibble = u8(block[2 + index % 16]) >> (index % 32 / 16 * 4) & 15;
        return float(nibble - 8) * f16::widen(*(const u16 *)block);
    }
};

struct q8_0 {
    static float value(const char *data, const char *, u64 index) {
        const char *block = data + index / 32 * 34;
        return float(i8(block[2 + index % 32])) * f16::widen(*(const u16 *)block);
    }
};

struct wq8 {
    static float value(const char *data, const char *maxima, u64 index) {
        return float(i8(data[index])) * (((const float *)maxima)[index / 16] * (1.0f / 127));
    }
};

// Q4_1, Q5_0 and Q5_1.
template <int BITS, bool HAS_MINIMUM>
struct small_blocks {
    static float value(const char *data, const char *, u64 index) {
        constexpr int FIFTH_BITS_AT = HAS_MINIMUM ? 4 : 2,
                      NIBBLES_AT = FIFTH_BITS_AT + BITS % 4 * 4;
        const u8 *block = (const u8 *)data + index / 32 * (NIBBLES_AT + 16);
        const u16 *factors = (const u16 *)block;
        int integer = block[NIBBLES_AT + index % 16] >> (index % 32 / 16 * 4) & 15;
        if constexpr (BITS == 5)
            integer |= (block[FIFTH_BITS_AT + index % 32 / 8] >> index % 8 & 1) << 4;
        if constexpr (HAS_MINIMUM)
            return fmaf(float(integer), f16::widen(factors[0]), f16::widen(factors[1]));
        else
            return float(integer - (1 << (BITS - 1))) * f16::widen(factors[0]);
    }
};

using q4_1 = small_blocks<4, true>;
using q5_0 = small_blocks<5, false>;
using q5_1 = small_blocks<5, true>;

// Q4_K and Q5_K.
template <int BITS>
struct grouped_blocks {
    static float value(const char *data, const char *, u64 index) {
        constexpr int NIBBLES_AT = BITS == 5 ? 48 : 16;
        const u8 *block = (const u8 *)data + index / 256 * (NIBBLES_AT + 128);
        const u32 group = index / 32 % 8, within = index % 32;
        int integer = block[NIBBLES_AT + group / 2 * 32 + within] >> (group % 2 * 4) & 15;
        if constexpr (BITS == 5)
            integer |= (block[16 + within] >> group & 1) << 4;
        const u8 *own = block + 4 + group % 4;
        const int scale = group < 4 ? own[0] & 63 : own[0] >> 6 << 4 | (own[8] & 15);
        const int minimum = group < 4 ? own[4] & 63 : own[4] >> 6 << 4 | own[8] >> 4;
        const u16 *factors = (const u16 *)block;
        return fmaf(float(integer), f16::widen(factors[0]) * float(scale),
                    -f16::widen(factors[1]) * float(minimum));
    }
};

using q4_k = grouped_blocks<4>;
using q5_k = grouped_blocks<5>;

struct q6_k {
    static float value(const char *data, const char *, u64 index) {
        const u8 *block = (const u8 *)data + index / 256 * 210;
        const u32 half = index / 128 % 2, quarter = index / 32 % 4;
        const int low = block[64 * half + index % 64] >> (quarter / 2 * 4) & 15;
        const int top = block[128 + 32 * half + index % 32] >> (2 * quarter) & 3;
        const float scale =
            f16::widen(*(const u16 *)(block + 208)) * float(i8(block[192 + index / 16 % 16]));
        return float((low | top << 4) - 32) * scale;
    }
};

// ---- Tiles of 16 rows by 64 columns, laid out as formats/fragments.h describes ----

template <int BITS_, int BLOCK_, class scale_type_>
struct packed {
    using scale_type = scale_type_;
    using scale = typename scale_type::stored;
    static constexpr int BITS = BITS_, BLOCK = BLOCK_, BLOCKS = 64 / BLOCK;
    static constexpr int TILE_BYTES = 16 * 64 * BITS / 8;
    static constexpr int TILE_SCALE_BYTES = 16 * BLOCKS * sizeof(scale);

    static float value(const char *data, const char *scales, i64 tile, u32 row, u32 column) {
        u32 lane = row % 8 * 4 + column % 8 / 2, slice = column / 16;
        u32 pair = column % 16 / 8 * 2 + row / 8, half = column % 2;
        const u32 *words = (const u32 *)(data + tile * TILE_BYTES);
        int integer;
        if constexpr (BITS == 4)
            integer = int(words[4 * lane + slice] >> (16 * half + 4 * pair) & 15) - 8;
        else
            integer = i8(words[slice / 2 * 128 + 4 * lane + slice % 2 * 2 + pair / 2] >>
                         (16 * half + pair % 2 * 8));
        const scale *factors = (const scale *)(scales + tile * TILE_SCALE_BYTES);
        return float(integer) *
               scale_type::widen(factors[(row % 8 * BLOCKS + column / BLOCK) * 2 + row / 8]);
    }
};

using packed_q4_0 = packed<4, 32, f16>;
using packed_q8_0 = packed<8, 32, f16>;
using packed_wq8 = packed<8, 16, f32>;

template <class T>
constexpr bool is_blocks = is_same<T, q4_0> || is_same<T, q8_0> || is_same<T, wq8> ||
                           is_same<T, q4_1> || is_same<T, q5_0> || is_same<T, q5_1> ||
                           is_same<T, q4_k> || is_same<T, q5_k> || is_same<T, q6_k>;
template <class T>
constexpr bool is_packed = false;
template <int BITS, int BLOCK, class scale_type>
constexpr bool is_packed<packed<BITS, BLOCK, scale_type>> = true;
