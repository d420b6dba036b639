// One lane's share of 16 rows by 64 columns of weights: loaded as stored, and turned into bf16 A
// operands for mma, exactly, one slice of 16 columns at a time.
//
//     BLOCK          how many columns share a scale
//     TERMS          how many bf16 values add up to one weight
//     column_of      which of the 64 columns the lane's pair `half` of a slice stands for
//     operand        the A operand of a slice, which counts in UNITs
//     scale          of a block, for the lane's upper or lower row
//     minimum        likewise, if HAS_MINIMUM: a weight is then UNIT × operand × scale − minimum
#pragma once

#include "common/mma.cuh"
#include "common/scaled.cuh"
#include "matmul/unpacking.cuh"

// 16-bit floats in plain rows. A lane reads 8 neighbouring values, not the pairs that mma expects
// of it; that only reorders the sum, provided that x is read in the same order.
template <class T>
struct weight_tile {
    static constexpr int BLOCK = 64, TERMS = is_same<T, f16> ? 2 : 1;
    static constexpr bool PAIRS_ADJOIN = true, HAS_MINIMUM = false;
    static constexpr float UNIT = 1;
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

// f8_e4m3 in plain rows, likewise, with 16 neighbouring values for a lane.
template <bool GROUPED>
struct weight_tile<scaled<GROUPED>> {
    static constexpr int BLOCK = 64, TERMS = 1;
    static constexpr bool PAIRS_ADJOIN = true, HAS_MINIMUM = false;
    static constexpr float UNIT = 1;
    vector<u32, 4> words[2]; // [lower row]
    float scales[2];

    struct source {
        tensor_row<scaled<GROUPED>, true> rows[2];

        template <class matrix>
        source(const matrix &w, i64 batch, i64 first_row, i64 n, int lane)
            : rows{w.row(batch, min(first_row + lane / 4, n - 1)),
                   w.row(batch, min(first_row + lane / 4 + 8, n - 1))} {}
    };

    template <class limit>
    void load(const source &from, int start, limit k, int lane) {
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            (uint4 &)words[lower] = {};
            if (start + lane % 4 * 16 < k)
                (uint4 &)words[lower] =
                    load_once(from.rows[lower].values.address(start + lane % 4 * 16));
            if constexpr (GROUPED)
                scales[lower] = *from.rows[lower].scale_at(start < k ? start : 0);
        }
    }

    static int column_of(int slice, int half, int lane) {
        return lane % 4 * 16 + slice * 4 + half * 2;
    }

    vector<u32, 4> operand(int slice, int) const {
        vector<u32, 4> pairs;
        UNROLL
        for (int i = 0; i < 4; i++)
            pairs[i] = e4m3_as_bf16_pair(words[i % 2][slice], i / 2);
        return pairs;
    }

    // A whole row's is for the kernel to apply, once.
    float scale(int, int lower) const {
        return GROUPED ? scales[lower] : 1;
    }
};

// As load_once, for the 4, 8 or 16 bytes that a lane has of each part of a tile.
inline void load_once(vector<u32, 4> &words, const void *address) {
    (uint4 &)words = load_once(address);
}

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
template <int BITS, int BLOCK_, class scale_type, bool HAS_MINIMUM_, class levels>
struct weight_tile<packed<BITS, BLOCK_, scale_type, HAS_MINIMUM_, levels>> {
    using layout = packed<BITS, BLOCK_, scale_type, HAS_MINIMUM_, levels>;
    using low_words = vector < u32, BITS<4 ? 2 : 4>;
    using scale_words = vector<u32, layout::OWN_SCALE_BYTES / 32>;
    static constexpr int BLOCK = BLOCK_, TERMS = 1;
    static constexpr bool PAIRS_ADJOIN = false, HAS_MINIMUM = HAS_MINIMUM_;
    static constexpr bool HAS_EXPONENTS = is_same<scale_type, exponent>;
    static constexpr int TOP_BITS = layout::TOP_BITS, FACTORS = layout::FACTORS;
    static constexpr int LOW_PARTS = BITS == 8 ? 2 : 1, PART_BYTES = WARP * sizeof(low_words);
    static constexpr u32 FIELDS = (BITS < 4 ? (1 << BITS) - 1 : 15) * 0x00010001; // of pair 0
    static constexpr float UNIT = layout::HAS_LEVELS ? level_pairs<levels>::UNIT
                                  : BITS <= 4        ? 4
                                                     : 1;
    low_words words[LOW_PARTS];
    scale_words scales;
    vector<u32, TOP_BITS == 2 ? 2 : 1> top_bits; // only with 3, 5 or 6 bits
    vector<u32, FACTORS> shared_scales;          // only in blocks of 256

    struct source {
        const char *integers, *scales;

        template <class matrix>
        source(const matrix &w, i64 batch, i64 first_row, i64 n, int lane) {
            auto row = w.row(batch, min(first_row, n - 1));
            integers = row.data + row.start * layout::TILE_BYTES + lane * int(sizeof(low_words));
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
        for (int i = 0; i < LOW_PARTS; i++)
            load_once(words[i], integers + i * PART_BYTES);
        if constexpr (TOP_BITS > 0)
            load_once(top_bits,
                      integers + (PART_BYTES - lane * int(sizeof(low_words) - sizeof top_bits)));
        if constexpr (layout::HAS_MULTIPLES) {
            const u32 tile = u32(start) / 64, spare = sizeof scales - sizeof shared_scales;
            scales = *(scale_words *)(from.scales + layout::own_scales_at(tile));
            shared_scales =
                *(decltype(shared_scales) *)(from.scales +
                                             (layout::shared_scales_at(tile) - lane / 4 * spare));
        } else if constexpr (HAS_EXPONENTS) {
            scales = *(scale_words *)(from.scales + layout::own_scales_at(u32(start) / 64));
        } else {
            scales = *(scale_words *)(from.scales + i64(start) * (layout::TILE_SCALE_BYTES / 64));
        }
    }

    // From a copy in shared memory: of the tile's integers, and of scales whose `tile`th are its.
    void read(const char *integers, const char *all_scales, u32 tile, u32 lane) {
        UNROLL
        for (int i = 0; i < LOW_PARTS; i++)
            words[i] = ((const low_words *)integers)[i * WARP + lane];
        if constexpr (TOP_BITS > 0)
            top_bits = ((const decltype(top_bits) *)(integers + PART_BYTES))[lane];
        scales = ((const scale_words *)(all_scales + layout::own_scales_at(tile)))[lane / 4];
        if constexpr (layout::HAS_MULTIPLES)
            shared_scales =
                ((const decltype(shared_scales) *)(all_scales +
                                                   layout::shared_scales_at(tile)))[lane / 4];
    }

    static int column_of(int slice, int half, int lane) {
        return slice * 16 + half * 8 + lane % 4 * 2;
    }

    // A slice of up to 4 bits, each integer at the bottom of a nibble. The bits above it are stray.
    u32 nibbles(int slice) const {
        if constexpr (BITS >= 4)
            return words[0][slice];
        const u32 low = words[0][slice / 2] >> slice % 2 * 2;
        const u32 top = slice < 2 ? top_bits[0] << (2 - slice) : top_bits[0] >> (slice - 2);
        return BITS == 2 ? low : choose_bits(0x33333333, low, top);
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
        constexpr u32 LESS_ZERO_POINT = MINUS_128 + layout::ZERO_POINT * 0x00010001;
        vector<u32, 4> pairs;
        UNROLL
        for (int i = 0; i < 4; i++) {
            if constexpr (layout::HAS_LEVELS) {
                pairs[i] = level_pairs<levels>::pair(words[0][slice], i);
            } else if constexpr (BITS <= 4) {
                // A byte's high nibble needs no shift. Where it lies it is a bf16 of i × 2^−129,
                // mostly subnormal, which no factor takes further than i / 4. So the low one is
                // made a quarter too.
                constexpr u32 PLUS_32 = 0x42004200, MINUS_32 = 0xc200c200;
                constexpr u32 TWO_TO_127 = 0x7f007f00, MINUS_1 = 0xbf80bf80, MINUS_2 = 0xc000c000;
                const u32 bytes = nibbles(slice) >> i / 2 * 8;
                pairs[i] = i % 2 ? multiply_add_pairs(bytes & FIELDS << 4, TWO_TO_127,
                                                      HAS_MINIMUM ? 0
                                                      : BITS == 3 ? MINUS_1
                                                                  : MINUS_2)
                                 : add_bf16_pairs(mask_and_set(bytes, FIELDS, PLUS_32),
                                                  MINUS_32 + layout::ZERO_POINT * 0x00010001);
            } else if constexpr (BITS < 8) {
                u32 biased =
                    __byte_perm(PLUS_128, joined_bytes(slice, i % 2), i < 2 ? 0x1614 : 0x1715);
                pairs[i] = add_bf16_pairs(biased, LESS_ZERO_POINT);
            } else {
                // The sign bit lands on the exponent's lowest, and turns −128 into −256.
                u32 bits = words[slice / 2][slice % 2 * 2 + i / 2] >> i % 2 * 8;
                pairs[i] = add_bf16_pairs(mask_and_set(bits, 0x007f007f, PLUS_128),
                                          mask_and_set(bits, 0x00800080, MINUS_128));
            }
        }
        return pairs;
    }

    // The integers of operand(slice)[i] as they are stored, in the low bits of two f16. They are
    // subnormal, and count in units of 2^−subnormal_power(i).
    u32 subnormal_pair(int slice, int i) const {
        if constexpr (BITS <= 4)
            return nibbles(slice) >> i / 2 * 8 & FIELDS << i % 2 * 4;
        else
            return __byte_perm(0, joined_bytes(slice, i % 2), i < 2 ? 0x0604 : 0x0705);
    }

    static constexpr int subnormal_power(int i) {
        return BITS <= 4 && i % 2 ? 20 : 24;
    }

    // The scale, or with `which` of 1 the minimum, times 2 to an even `power`.
    float factor(int block, int lower, int which, int power) const {
        const float times = 1 << power;
        const int at = (2 * block + lower) * layout::OWN_FACTORS + which % layout::OWN_FACTORS;
        const int shared_at = lower * FACTORS + which;
        if constexpr (is_same<scale_type, f32>) {
            return __uint_as_float(scales[at]) * times;
        } else if constexpr (is_same<scale_type, f16>) {
            return f16::widen(u16(scales[at / 2] >> at % 2 * 16)) * times;
        } else if constexpr (HAS_EXPONENTS) { // 2^(byte − 127), of which the least is subnormal
            const u32 placed = at < 3 ? scales[0] << (23 - 8 * at) : scales[0] >> 1;
            return __uint_as_float(max(placed & 0x7f800000, 0x00400000u)) * times;
        } else {
            const u32 bytes = layout::HAS_NIBBLE_SCALES ? scales[at / 4] >> 4 * which & 0x0f0f0f0f
                                                        : scales[at / 4];
            // The second byte of the float 2^15 counts in ones. Both products are exact.
            const float biased = __uint_as_float(
                __byte_perm(0x47000000 + (power << 23), bytes, 0x3040 | at % 4 << 4));
            const float unit = f16::widen(u16(shared_scales[shared_at / 2] >> shared_at % 2 * 16));
            return fmaf(biased, unit, -(layout::MULTIPLE_ZERO_POINT + 0x1p15f) * times * unit);
        }
    }

    float scale(int block, int lower, int power = 0) const {
        return factor(block, lower, 0, power);
    }

    float minimum(int block, int lower) const {
        return factor(block, lower, 1, 0);
    }
};

// For products of many rows: the four slices of a packed tile, scaled, as bf16 A operands. Each
// weight is rounded once. A scale has more bits than a bf16, so it enters as two terms; a minimum
// may cancel most of the product, so it is subtracted in float32.
template <class weights>
void decode(const weights &tile, vector<u32, 4> (&operands)[4]) {
    UNROLL
    for (int slice = 0; slice < 4; slice++) {
        const int block = slice * 16 / weights::BLOCK;
        UNROLL
        for (int i = 0; i < 4; i++) {
            if constexpr (weights::HAS_MINIMUM) {
                const u32 pair = tile.subnormal_pair(slice, i);
                const float scale = tile.scale(block, i % 2, weights::subnormal_power(i));
                const float minimum = tile.minimum(block, i % 2);
                operands[slice][i] =
                    round_pair<bf16>(fmaf(f16::widen(u16(pair)), scale, -minimum),
                                     fmaf(f16::widen(u16(pair >> 16)), scale, -minimum));
            } else if constexpr (weights::HAS_EXPONENTS) { // which a bf16 holds
                const u32 scale = __float_as_uint(tile.scale(block, i % 2));
                operands[slice][i] =
                    multiply_add_pairs(tile.operand(slice, 0)[i], both_of(scale, 1), 0);
            } else {
                const u32 pair = tile.operand(slice, 0)[i];
                const float upper = tile.scale(block, 0), lower = tile.scale(block, 1);
                const u32 high = round_pair<bf16>(upper, lower);
                const u32 low = round_pair<bf16>(upper - __uint_as_float(high << 16),
                                                 lower - __uint_as_float(high & 0xffff0000));
                operands[slice][i] = multiply_add_pairs(
                    pair, both_of(high, i % 2), multiply_add_pairs(pair, both_of(low, i % 2), 0));
            }
        }
    }
}

// Without a minimum, what decode() gives still counts in UNITs, and so do the sums of its products.
template <class weights, int COUNT>
void apply_unit(floats<4> (&sums)[COUNT]) {
    UNROLL
    for (int i = 0; i < 4 * COUNT && !weights::HAS_MINIMUM; i++)
        sums[i / 4][i % 4] *= weights::UNIT;
}
