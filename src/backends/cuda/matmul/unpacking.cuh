// Turning packed bits into pairs of bf16, exactly and with no conversion.
#pragma once

#include "common/levels.cuh"

// (bits & mask) | constant, as the one instruction that the compiler would not find.
inline u32 mask_and_set(u32 bits, u32 mask, u32 constant) {
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(constant));
    return result;
}

// Likewise: the bits of `inside` that are in the mask, and the others of `outside`.
inline u32 choose_bits(u32 mask, u32 inside, u32 outside) {
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(result) : "r"(inside), "r"(outside), "r"(mask));
    return result;
}

// a × b + c, on pairs of bf16.
inline u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
    u32 result;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
    return result;
}

inline u32 add_bf16_pairs(u32 a, u32 b) {
    return multiply_add_pairs(a, 0x3f803f80, b);
}

// Pair `half` of a word of four f8_e4m3, as bf16. With its exponent in the lowest bits of a bf16's,
// each is itself times 2^−120, subnormal or not. A NaN comes out as ±480.
inline u32 e4m3_as_bf16_pair(u32 word, int half) {
    constexpr u32 TWO_TO_120 = 0x7b807b80;
    u32 extended; // each byte, under a byte of its sign
    asm("prmt.b32 %0, %1, 0, %2;" : "=r"(extended) : "r"(word), "r"(half ? 0xb3a2 : 0x9180));
    return multiply_add_pairs(extended * 16 & 0x87f087f0, TWO_TO_120, 0);
}

// One half of a pair, twice. Said this way, it costs the instruction that takes it nothing.
inline u32 both_of(u32 pair, int half) {
    u16 halves[2];
    u32 result;
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
    asm("mov.b32 %0, {%1, %1};" : "=r"(result) : "h"(halves[half]));
    return result;
}

// The four pairs of a word of codes, as formats/fragments.h places them, in units of UNIT.
template <class levels>
struct level_pairs {
    static constexpr float UNIT = 1;
};

// With its exponent in the lowest bits of a bf16's, an E2M1 is itself times 2^−126, subnormal or
// not.
template <>
struct level_pairs<fp4_levels> {
    static constexpr float UNIT = 1; // of E2M1, whose scale is twice that of the doubled levels

    static u32 pair(u32 word, int i) {
        constexpr u32 TWO_TO_126 = 0x7e807e80;
        return multiply_add_pairs(fp4_levels::placed(word, i), TWO_TO_126, 0);
    }
};

// prmt looks four codes up in a table of 8 bytes. For a code from 8 on it spreads the top bit of
// the byte, which here gives 0. So a level is one lookup less another.
template <>
struct level_pairs<iq4_levels> {
    static constexpr float UNIT = 64;

    static u32 look_up(u64 table, u32 codes) {
        u32 bytes;
        asm("prmt.b32 %0, %1, %2, %3;"
            : "=r"(bytes)
            : "r"(u32(table)), "r"(u32(table >> 32)), "r"(codes));
        return bytes;
    }

    // The compiler computes what the pairs have in common once. A byte b, as a bf16, is b × 2^−133.
    static u32 pair(u32 word, int i) {
        constexpr u32 TWO_TO_127 = 0x7f007f00, MINUS_2 = 0xc000c000;
        const u32 codes = __byte_perm(word, 0, i < 2 ? 0x20 : 0x31);
        const u32 raised = look_up(iq4_levels::POSITIVE, codes ^ 0x8888) -
                           look_up(iq4_levels::NEGATIVE, codes) + 0x80808080;
        return multiply_add_pairs(__byte_perm(raised, 0, i % 2 ? 0x4341 : 0x4240), TWO_TO_127,
                                  MINUS_2);
    }
};
