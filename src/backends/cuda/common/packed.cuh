// Tiles of 16 rows by 64 columns, laid out as formats/fragments.h describes.
#pragma once

#include "common/levels.cuh"

// A group's scale in the K types: a byte, which multiplies an f16 of its block of 4 tiles.
struct multiple {
    using stored = u8;
};

// BLOCK columns share a scale. With `levels` of levels.cuh, the bits are the code of one.
template <int BITS_, int BLOCK_, class scale_type_, bool HAS_MINIMUM_ = false, class levels = void>
struct packed {
    using scale_type = scale_type_;
    using scale = typename scale_type::stored;
    static constexpr int BITS = BITS_, BLOCK = BLOCK_, BLOCKS = 64 / BLOCK;
    static constexpr bool HAS_MINIMUM = HAS_MINIMUM_, HAS_MULTIPLES = is_same<scale_type, multiple>;
    static constexpr bool HAS_LEVELS = !is_same<levels, void>;
    static constexpr bool HAS_NIBBLE_SCALES = BITS == 2; // a scale and its minimum share a byte
    static constexpr int FACTORS = HAS_MINIMUM ? 2 : 1,
                         OWN_FACTORS = HAS_NIBBLE_SCALES ? 1 : FACTORS;
    static constexpr int TOP_BITS = BITS < 4 ? BITS - 2 : BITS % 4;

    // What 0 is stored as.
    static constexpr int ZERO_POINT = HAS_MINIMUM ? 0 : 1 << (BITS - 1);
    static constexpr int MULTIPLE_ZERO_POINT = HAS_MINIMUM ? 0 : 128;

    static constexpr int TILE_BYTES = 16 * 64 * BITS / 8;
    static constexpr int OWN_SCALE_BYTES = 16 * BLOCKS * OWN_FACTORS * sizeof(scale);
    static constexpr int SHARED_SCALE_BYTES = HAS_MULTIPLES ? 16 * FACTORS * 2 : 0;
    static constexpr int TILE_SCALE_BYTES = OWN_SCALE_BYTES + SHARED_SCALE_BYTES / 4;

    template <class index>
    static index own_scales_at(index tile) {
        return tile * OWN_SCALE_BYTES + (tile >> 2) * SHARED_SCALE_BYTES;
    }

    template <class index>
    static index shared_scales_at(index tile) {
        return (tile >> 2) * (4 * TILE_SCALE_BYTES) + 4 * OWN_SCALE_BYTES;
    }

    static int integer(const u32 *words, u32 row, u32 column) {
        u32 lane = row % 8 * 4 + column % 8 / 2, slice = column / 16;
        u32 pair = column % 16 / 8 * 2 + row / 8, half = column % 2;
        if constexpr (BITS == 8)
            return i8(words[slice / 2 * 128 + 4 * lane + slice % 2 * 2 + pair / 2] >>
                      (16 * half + pair % 2 * 8));
        if constexpr (BITS < 4) {
            const u32 at = 16 * half + 4 * pair;
            const u32 low = words[2 * lane + slice / 2] >> (at + slice % 2 * 2) & 3;
            const u32 top = BITS == 3 ? words[64 + lane] >> (at + slice) & 1 : 0;
            return int(low | top << 2) - ZERO_POINT;
        }
        if constexpr (is_same<levels, fp4_levels>) {
            const u32 placed = levels::placed(words[4 * lane + slice], pair) >> 16 * half;
            return levels::of((placed >> 6 & 7) | (placed >> 12 & 8));
        }
        u32 bits = words[4 * lane + slice] >> (16 * half + 4 * pair) & 15;
        if constexpr (HAS_LEVELS)
            return levels::of(bits);
        if constexpr (TOP_BITS > 0) {
            u32 at = (2 * slice + pair % 2) * TOP_BITS;
            u32 top = words[128 + TOP_BITS * lane + at / 8] >> (16 * half + pair / 2 * 8 + at % 8);
            bits |= top % (1 << TOP_BITS) << 4;
        }
        return int(bits) - ZERO_POINT;
    }

    // The scale, or with `which` of 1 the minimum.
    static float factor(const char *scales, i64 tile, u32 row, u32 column, int which) {
        const scale *own = (const scale *)(scales + own_scales_at(tile));
        const u32 group = (row % 8 * BLOCKS + column / BLOCK) * 2 + row / 8;
        scale stored = own[group * OWN_FACTORS + which % OWN_FACTORS];
        if constexpr (HAS_NIBBLE_SCALES)
            stored = stored >> 4 * which & 15;
        if constexpr (HAS_MULTIPLES) {
            const u16 *shared = (const u16 *)(scales + shared_scales_at(tile));
            return float(stored - MULTIPLE_ZERO_POINT) *
                   f16::widen(shared[(row % 8 * 2 + row / 8) * FACTORS + which]);
        } else {
            return scale_type::widen(stored);
        }
    }

    static float value(const char *data, const char *scales, i64 tile, u32 row, u32 column) {
        const int own = integer((const u32 *)(data + tile * TILE_BYTES), row, column);
        const float scaled = float(own) * factor(scales, tile, row, column, 0);
        return HAS_MINIMUM ? scaled - factor(scales, tile, row, column, 1) : scaled;
    }
};

template <class T>
constexpr bool is_packed = false;
template <int BITS, int BLOCK, class scale_type, bool HAS_MINIMUM, class levels>
constexpr bool is_packed<packed<BITS, BLOCK, scale_type, HAS_MINIMUM, levels>> = true;
