// One lane's share of 16 rows by 64 columns of weights: loaded as stored, and turned into bf16 A
// operands for mma, exactly, one slice of 16 columns at a time.
//
//     BLOCK          how many columns share a scale
//     TERMS          how many bf16 values add up to one weight
//     column_of      which of the 64 columns the lane's pair `half` of a slice stands for
//     operand        the A operand of a slice
//     scale          of a block, for the lane's upper or lower row
#pragma once

#include "common/mma.cuh"

// 16-bit floats in plain rows. A lane reads 8 neighbouring values, not the pairs that mma expects
// of it; that only reorders the sum, provided that x is read in the same order.
template <class T>
struct weight_tile {
    static constexpr int BLOCK = 64, TERMS = is_same<T, f16> ? 2 : 1;
    static constexpr bool PAIRS_ADJOIN = true;
    vector<u32, 4> words[2][2]; // [lower row][32 columns]

    struct source {
        const u16 *rows[2];

        template <class matrix>
        source(const matrix &w, i64 batch, i64 first_row, i64 n, int lane) {
            UNROLL
            for (int lower = 0; lower < 2; lower++)
                rows[lower] = w.row(batch, min(first_row + lane / 4 + 8 * lower, n - 1))
                                  .address(lane % 4 * 8);
        }
    };

    template <class limit>
    void load(const source &from, int start, limit k, int lane) {
        UNROLL
        for (int i = 0; i < 4; i++) {
            (uint4 &)words[i / 2][i % 2] = {};
            if (start + i % 2 * 32 + lane % 4 * 8 < k)
                (uint4 &)words[i / 2][i % 2] = load_once(from.rows[i / 2] + start + i % 2 * 32);
        }
    }

    static int column_of(int slice, int half, int lane) {
        return slice / 2 * 32 + lane % 4 * 8 + slice % 2 * 4 + half * 2;
    }

    vector<u32, 4> operand(int slice, int term) const {
        vector<u32, 4> pairs;
        UNROLL
        for (int i = 0; i < 4; i++) {
            pairs[i] = words[i % 2][slice / 2][slice % 2 * 2 + i / 2];
            if constexpr (TERMS > 1) {
                float first = T::widen(u16(pairs[i])), second = T::widen(u16(pairs[i] >> 16));
                UNROLL
                for (int taken = 0; taken <= term; taken++)
                    pairs[i] = split_off_pair(first, second);
            }
        }
        return pairs;
    }

    float scale(int, int) const {
        return 1;
    }
};

// (bits & mask) | constant, as the one instruction that the compiler would not find.
inline u32 mask_and_set(u32 bits, u32 mask, u32 constant) {
    u32 result;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(constant));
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

// Packed integers. Setting the low 7 bits of the bf16 128.0 to i gives 128 + i with no conversion.
template <int BITS, int BLOCK_, class scale_type>
struct weight_tile<packed<BITS, BLOCK_, scale_type>> {
    using layout = packed<BITS, BLOCK_, scale_type>;
    using scale_vector = vector<typename layout::scale, 2 * layout::BLOCKS>;
    static constexpr int BLOCK = BLOCK_, TERMS = 1;
    static constexpr bool PAIRS_ADJOIN = false;
    vector<u32, 4> words[BITS / 4];
    vector<u32, sizeof(scale_vector) / 4> scales;

    struct source {
        const char *integers, *scales;

        template <class matrix>
        source(const matrix &w, i64 batch, i64 first_row, i64 n, int lane) {
            auto row = w.row(batch, min(first_row, n - 1));
            integers = row.data + row.start * layout::TILE_BYTES + lane * 16;
            scales =
                row.scales + row.start * layout::TILE_SCALE_BYTES + lane / 4 * sizeof(scale_vector);
        }
    };

    template <class limit>
    void load(const source &from, int start, limit k, int) {
        *this = {};
        if (!(start < k))
            return;
        UNROLL
        for (int i = 0; i < BITS / 4; i++)
            (uint4 &)words[i] =
                load_once(from.integers + i64(start) * (layout::TILE_BYTES / 64) + i * 512);
        scales = *(decltype(scales) *)(from.scales + i64(start) * (layout::TILE_SCALE_BYTES / 64));
    }

    static int column_of(int slice, int half, int lane) {
        return slice * 16 + half * 8 + lane % 4 * 2;
    }

    vector<u32, 4> operand(int slice, int) const {
        constexpr u32 PLUS_128 = 0x43004300, MINUS_128 = 0xc300c300, MINUS_136 = 0xc308c308;
        vector<u32, 4> pairs;
        UNROLL
        for (int i = 0; i < 4; i++) {
            if constexpr (BITS == 4) {
                u32 bits = words[0][slice] >> 4 * i;
                pairs[i] = add_bf16_pairs(mask_and_set(bits, 0x000f000f, PLUS_128), MINUS_136);
            } else {
                // The sign bit lands on the exponent's lowest, and turns −128 into −256.
                u32 bits = words[slice / 2][slice % 2 * 2 + i / 2] >> i % 2 * 8;
                pairs[i] = add_bf16_pairs(mask_and_set(bits, 0x007f007f, PLUS_128),
                                          mask_and_set(bits, 0x00800080, MINUS_128));
            }
        }
        return pairs;
    }

    float scale(int block, int lower) const {
        if constexpr (is_same<scale_type, f32>)
            return __uint_as_float(scales[2 * block + lower]);
        else
            return f16::widen(u16(scales[block] >> 16 * lower));
    }
};

// For products of many rows: the four slices of a packed tile, scaled, as bf16 A operands.
// A scale has more bits than a bf16, so it enters as two terms, and each weight is rounded once.
template <class weights>
void decode(const weights &tile, vector<u32, 4> (&operands)[4]) {
    UNROLL
    for (int slice = 0; slice < 4; slice++) {
        operands[slice] = tile.operand(slice, 0);
        UNROLL
        for (int i = 0; i < 4; i++) {
            const float scale = tile.scale(slice * 16 / weights::BLOCK, i % 2);
            const u32 high = round_pair<bf16>(scale, scale);
            const float rest = scale - __uint_as_float(high << 16);
            u32 &pair = operands[slice][i];
            pair = multiply_add_pairs(pair, high,
                                      multiply_add_pairs(pair, round_pair<bf16>(rest, rest), 0));
        }
    }
}
