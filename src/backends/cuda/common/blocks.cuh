// The quantized types of src/formats, as they lie in a file. `value` decodes the one at `index`,
// counting in storage order. A type that formats/fragments.h can hold also names its packed form.
#pragma once

#include "common/packed.cuh"

struct block_type {};

template <class T>
constexpr bool is_blocks = __is_base_of(block_type, T);

struct q4_0 : block_type {
    static float value(const char *data, const char *, u64 index) {
        const char *block = data + index / 32 * 18;
        int nibble = u8(block[2 + index % 16]) >> (index % 32 / 16 * 4) & 15;
        return float(nibble - 8) * f16::widen(*(const u16 *)block);
    }
};

struct q8_0 : block_type {
    static float value(const char *data, const char *, u64 index) {
        const char *block = data + index / 32 * 34;
        return float(i8(block[2 + index % 32])) * f16::widen(*(const u16 *)block);
    }
};

struct wq8 : block_type {
    static float value(const char *data, const char *maxima, u64 index) {
        return float(i8(data[index])) * (((const float *)maxima)[index / 16] * (1.0f / 127));
    }
};

// Q4_1, Q5_0 and Q5_1.
template <int BITS, bool HAS_MINIMUM>
struct small_blocks : block_type {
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
struct grouped_blocks : block_type {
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

struct q6_k : block_type {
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

// Q2_K and Q3_K: the low two bits of a value.
inline int two_bits_at(const u8 *bytes, u64 index) {
    return bytes[index / 128 % 2 * 32 + index % 32] >> (index / 32 % 4 * 2) & 3;
}

struct q2_k : block_type {
    static float value(const char *data, const char *, u64 index) {
        const u8 *block = (const u8 *)data + index / 256 * 84;
        const u16 *factors = (const u16 *)(block + 80);
        const int both = block[index / 16 % 16];
        return fmaf(float(two_bits_at(block + 16, index)),
                    f16::widen(factors[0]) * float(both & 15),
                    -f16::widen(factors[1]) * float(both >> 4));
    }
};

struct q3_k : block_type {
    static float value(const char *data, const char *, u64 index) {
        const u8 *block = (const u8 *)data + index / 256 * 110;
        const u32 group = index / 16 % 16;
        const int top = block[index % 32] >> group / 2 & 1;
        const int scale = (block[96 + group % 8] >> (group / 8 * 4) & 15) |
                          (block[104 + group % 4] >> (group / 4 * 2) & 3) << 4;
        return float((two_bits_at(block + 32, index) | top << 2) - 4) *
               (f16::widen(*(const u16 *)(block + 108)) * float(scale - 32));
    }
};

// Of the 16 bytes that hold 32 values.
inline u32 nibble_at(const u8 *bytes, u64 index) {
    return bytes[index % 16] >> (index % 32 / 16 * 4) & 15;
}

struct mxfp4 : block_type {
    static float value(const char *data, const char *, u64 index) {
        const u8 *block = (const u8 *)data + index / 32 * 17;
        return float(fp4_levels::of(nibble_at(block + 1, index))) * exponent::widen(block[0]);
    }
};

struct iq4_nl : block_type {
    static float value(const char *data, const char *, u64 index) {
        const u8 *block = (const u8 *)data + index / 32 * 18;
        return float(iq4_levels::of(nibble_at(block + 2, index))) * f16::widen(*(const u16 *)block);
    }
};

struct iq4_xs : block_type {
    static float value(const char *data, const char *, u64 index) {
        const u8 *block = (const u8 *)data + index / 256 * 136;
        const u16 *header = (const u16 *)block;
        const u32 group = index / 32 % 8;
        const int scale =
            (block[4 + group / 2] >> (group % 2 * 4) & 15) | (header[1] >> (2 * group) & 3) << 4;
        return float(iq4_levels::of(nibble_at(block + 8 + 16 * group, index))) *
               (f16::widen(header[0]) * float(scale - 32));
    }
};

using packed_q4_0 = packed<4, 32, f16>;
using packed_q4_1 = packed<4, 32, f16, true>;
using packed_q5_0 = packed<5, 32, f16>;
using packed_q5_1 = packed<5, 32, f16, true>;
using packed_q8_0 = packed<8, 32, f16>;
using packed_q4_k = packed<4, 32, multiple, true>;
using packed_q5_k = packed<5, 32, multiple, true>;
using packed_q6_k = packed<6, 16, multiple>;
using packed_q2_k = packed<2, 16, multiple, true>;
using packed_q3_k = packed<3, 16, multiple>;
using packed_mxfp4 = packed<4, 32, exponent, false, fp4_levels>;
using packed_iq4_nl = packed<4, 32, f16, false, iq4_levels>;
using packed_iq4_xs = packed<4, 32, multiple, false, iq4_levels>;
using packed_wq8 = packed<8, 16, f32>;
