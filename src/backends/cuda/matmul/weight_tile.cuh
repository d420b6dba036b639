// One lane's share of 16 rows by 64 columns of weights: loaded as stored, and turned into bf16 A
// operands for mma, exactly, one slice of 16 columns at a time.
//
//     BLOCK          how many columns share a scale
//     TERMS          how many bf16 values add up to one weight
//     column_of      which of the 64 columns the lane's pair `half` of a slice stands for
//     operand        the A operand of a slice
//     scale          of a block, for the lane's upper or lower row
//     minimum        likewise, if HAS_MINIMUM: a weight is then operand × scale − minimum
#pragma once

#include "common/mma.cuh"

// 16-bit floats in plain rows. A lane reads 8 neighbouring values, not the pairs that mma expects
// of it; that only reorders the sum, provided that x is read in the same order.
template <class T>
struct weight_tile {
    static constexpr int BLOCK = 64, TERMS = is_same<T, f16> ? 2 : 1;
    static constexpr bool PAIRS_ADJOIN = true, HAS_MINIMUM = false;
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

// As load_once, for the 4 or 8 bytes that a lane has of a tile's top bits.
inline void load_once(vector<u32, 1> &words, const void *address) {
    asm volatile("ld.global.L1::no_allocate.L2::128B.u32 %0, [%1];"
                 : "=r"(words[0])
                 : "l"(address));
}

inline void load_once(vector<u32, 2> &words, const void *address) {
    asm volatile("ld.global.L1::no_allocate.L2::128B.v2.u32 {%0, %1}, [%2];"
                 : "=r"(words[0]), "=r"(words[1])
                 : "l"(address));
}

// Packed integers. Setting the low 7 bits of the bf16 128.0 to i gives 128 + i with no conversion.
template <int BITS, int BLOCK_, class scale_type, bool HAS_MINIMUM_>
struct weight_tile<packed<BITS, BLOCK_, scale_type, HAS_MINIMUM_>> {
    using layout = packed<BITS, BLOCK_, scale_type, HAS_MINIMUM_>;
    using scale_words = vector<u32, layout::OWN_SCALE_BYTES / 32>;
    static constexpr int BLOCK = BLOCK_, TERMS = 1;
    static constexpr bool PAIRS_ADJOIN = false, HAS_MINIMUM = HAS_MINIMUM_;
    static constexpr int TOP_BITS = layout::TOP_BITS, FACTORS = layout::FACTORS;
    vector<u32, 4> words[BITS / 4];
    scale_words scales;
    vector<u32, TOP_BITS == 2 ? 2 : 1> top_bits; // only with 5 or 6 bits
    vector<u32, FACTORS> shared_scales;          // only in the K types

    struct source {
        const char *integers, *scales;

        template <class matrix>
        source(const matrix &w, i64 batch, i64 first_row, i64 n, int lane) {
            auto row = w.row(batch, min(first_row, n - 1));
            integers = row.data + row.start * layout::TILE_BYTES + lane * 16;
            scales =
                row.scales + row.start * layout::TILE_SCALE_BYTES + lane / 4 * sizeof(scale_words);
        }
    };

    template <class limit>
    void load(const source &from, int start, limit k, int lane) {
        *this = {};
        if (!(start < k))
            return;
        const char *integers = from.integers + i64(start) * (layout::TILE_BYTES / 64);
        UNROLL
        for (int i = 0; i < BITS / 4; i++)
            (uint4 &)words[i] = load_once(integers + i * 512);
        if constexpr (TOP_BITS > 0)
            load_once(top_bits, integers + (512 - lane * (16 - int(sizeof top_bits))));
        if constexpr (layout::HAS_MULTIPLES) {
            const u32 tile = u32(start) / 64, spare = sizeof scales - sizeof shared_scales;
            scales = *(scale_words *)(from.scales + layout::own_scales_at(tile));
            shared_scales =
                *(decltype(shared_scales) *)(from.scales +
                                             (layout::shared_scales_at(tile) - lane / 4 * spare));
        } else {
            scales = *(scale_words *)(from.scales + i64(start) * (layout::TILE_SCALE_BYTES / 64));
        }
    }

    static int column_of(int slice, int half, int lane) {
        return slice * 16 + half * 8 + lane % 4 * 2;
    }

    // A row's four integers of a slice, one in each byte. Both pairs share the work of joining
    // them.
    u32 joined_bytes(int slice, int lower) const {
        const int at = (2 * slice + lower) * TOP_BITS;
        const u32 top =
            at % 8 < 4 ? top_bits[at / 8] << (4 - at % 8) : top_bits[at / 8] >> (at % 8 - 4);
        return mask_and_set(words[0][slice] >> 4 * lower, 0x0f0f0f0f,
                            top & (TOP_BITS == 1 ? 0x10101010 : 0x30303030));
    }

    vector<u32, 4> operand(int slice, int) const {
        constexpr u32 PLUS_128 = 0x43004300, MINUS_128 = 0xc300c300;
        constexpr u32 TO_LOWEST = MINUS_128 + u32(-layout::LOWEST) * 0x00010001;
        vector<u32, 4> pairs;
        UNROLL
        for (int i = 0; i < 4; i++) {
            if constexpr (BITS == 4) {
                u32 bits = words[0][slice] >> 4 * i;
                pairs[i] = add_bf16_pairs(mask_and_set(bits, 0x000f000f, PLUS_128), TO_LOWEST);
            } else if constexpr (BITS < 8) {
                u32 raised =
                    __byte_perm(PLUS_128, joined_bytes(slice, i % 2), i < 2 ? 0x1614 : 0x1715);
                pairs[i] = add_bf16_pairs(raised, TO_LOWEST);
            } else {
                // The sign bit lands on the exponent's lowest, and turns −128 into −256.
                u32 bits = words[slice / 2][slice % 2 * 2 + i / 2] >> i % 2 * 8;
                pairs[i] = add_bf16_pairs(mask_and_set(bits, 0x007f007f, PLUS_128),
                                          mask_and_set(bits, 0x00800080, MINUS_128));
            }
        }
        return pairs;
    }

    // The scale, or with `which` of 1 the minimum.
    float factor(int block, int lower, int which) const {
        const int at = (2 * block + lower) * FACTORS + which, shared_at = lower * FACTORS + which;
        if constexpr (is_same<scale_type, f32>) {
            return __uint_as_float(scales[at]);
        } else if constexpr (is_same<scale_type, f16>) {
            return f16::widen(u16(scales[at / 2] >> at % 2 * 16));
        } else {
            // The second byte of the float 2^15 counts in ones. Both products are exact.
            const float raised =
                __uint_as_float(__byte_perm(0x47000000, scales[at / 4], 0x3040 | at % 4 << 4));
            const float unit = f16::widen(u16(shared_scales[shared_at / 2] >> shared_at % 2 * 16));
            return fmaf(raised, unit, (layout::LOWEST_MULTIPLE - 0x1p15f) * unit);
        }
    }

    float scale(int block, int lower) const {
        return factor(block, lower, 0);
    }

    float minimum(int block, int lower) const {
        return factor(block, lower, 1);
    }
};

// For products of many rows: the four slices of a packed tile, scaled, as bf16 A operands. Each
// weight is rounded once. A scale has more bits than a bf16, so it enters as two terms; a minimum
// may cancel most of the product, so it is subtracted in float32.
template <class weights>
void decode(const weights &tile, vector<u32, 4> (&operands)[4]) {
    UNROLL
    for (int slice = 0; slice < 4; slice++) {
        operands[slice] = tile.operand(slice, 0);
        UNROLL
        for (int i = 0; i < 4; i++) {
            const float scale = tile.scale(slice * 16 / weights::BLOCK, i % 2);
            u32 &pair = operands[slice][i];
            if constexpr (weights::HAS_MINIMUM) {
                const float minimum = tile.minimum(slice * 16 / weights::BLOCK, i % 2);
                pair = round_pair<bf16>(fmaf(__uint_as_float(pair << 16), scale, -minimum),
                                        fmaf(__uint_as_float(pair & 0xffff0000), scale, -minimum));
            } else {
                const u32 high = round_pair<bf16>(scale, scale);
                const float rest = scale - __uint_as_float(high << 16);
                pair = multiply_add_pairs(
                    pair, high, multiply_add_pairs(pair, round_pair<bf16>(rest, rest), 0));
            }
        }
    }
}
