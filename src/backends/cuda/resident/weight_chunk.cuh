// A piece of a product's weights in the ring: CHUNK_STEPS steps of 64 columns, of one tile.
#pragma once

#include "matmul/weight_tile.cuh"
#include "resident/weight_stream.cuh"

// 16-bit floats in plain rows. Their ROW_PADDING, in 16 bytes, spreads a warp's reads over the
// banks.
template <class T, bool = is_packed<T>>
struct weight_piece {
    vector<u32, 4> rows[16][8 * CHUNK_STEPS + ROW_PADDING];

    template <class matrix>
    static piece_part own_part(const matrix &w, int) {
        return piece_part::of_rows(w.data, 2 * w.row_stride, sizeof rows[0], 128, 2 * LENGTH);
    }

    // Step `first_step + step`.
    weight_tile<T> read(int first_step, int step) const {
        const int lane = threadIdx.x % WARP;
        weight_tile<T> result = {};
        UNROLL
        for (int i = 0; i < 4; i++) {
            const int piece = 8 * step + i % 2 * 4 + lane % 4;
            if (LENGTH % 64 == 0 || 64 * first_step + 8 * piece < LENGTH)
                result.words[i / 2][i % 2] = rows[i / 2 * 8 + lane / 4][piece];
        }
        return result;
    }
};

// f8_e4m3, likewise. Their scales are for the stage to load.
template <bool GROUPED>
struct weight_piece<scaled<GROUPED>, false> {
    vector<u32, 4> rows[16][4 * (CHUNK_STEPS | 1)];

    template <class matrix>
    static piece_part own_part(const matrix &w, int) {
        return piece_part::of_rows(w.values.data, w.values.row_stride, sizeof rows[0], 64, LENGTH);
    }

    weight_tile<scaled<GROUPED>> read(int first_step, int step) const {
        const int lane = threadIdx.x % WARP, piece = 4 * step + lane % 4;
        weight_tile<scaled<GROUPED>> result = {};
        UNROLL
        for (int lower = 0; lower < 2; lower++)
            if (LENGTH % 64 == 0 || 64 * first_step + 16 * piece < LENGTH)
                result.words[lower] = rows[8 * lower + lane / 4][piece];
        return result;
    }
};

template <class layout>
struct alignas(16) weight_piece<layout, true> {
    // The scales of the K types come for four steps at a time, from a multiple of four.
    static constexpr int GROUP = layout::HAS_MULTIPLES ? 4 : 1;
    static constexpr int SCALED_STEPS =
        (ceil_div(CHUNK_STEPS, GROUP) + (CHUNK_STEPS % GROUP > 0)) * GROUP;

    char integers[CHUNK_STEPS * layout::TILE_BYTES];
    char scales[SCALED_STEPS * layout::TILE_SCALE_BYTES];

    template <class matrix>
    static piece_part own_part(const matrix &w, int share_bits) {
        const bool has_scales = piece_part::own_number();
        const int step_bytes = has_scales ? layout::TILE_SCALE_BYTES : layout::TILE_BYTES;
        return {w.data + (has_scales ? w.scales_offset : 0),
                w.row_stride * step_bytes,
                4,
                0,
                has_scales ? int(sizeof integers) : 0,
                int(sizeof(weight_piece)) << share_bits,
                step_bytes,
                has_scales ? GROUP : 1,
                0x7fffffff};
    }

    weight_tile<layout> read(int first_step, int step) const {
        weight_tile<layout> result;
        result.read(integers + step * layout::TILE_BYTES, scales,
                    (CHUNK_STEPS % GROUP ? u32(first_step) % GROUP : 0) + step, threadIdx.x % WARP);
        return result;
    }
};

// A tile with all its unpacking done, for a block that has time to spare before x comes.
template <class tile>
struct unpacked_tile {
    static constexpr bool HAS_MINIMUM = tile::HAS_MINIMUM;
    vector<u32, 4> operands[4][tile::TERMS];
    float scales[64 / tile::BLOCK][2], minima[64 / tile::BLOCK][2];

    // The empty statements keep the compiler from putting the work off.
    void operator=(const tile &stored) {
        UNROLL
        for (int i = 0; i < 4 * tile::TERMS; i++) {
            vector<u32, 4> &own = operands[i % 4][i / 4] = stored.operand(i % 4, i / 4);
            asm volatile("" : "+r"(own[0]), "+r"(own[1]), "+r"(own[2]), "+r"(own[3]));
        }
        UNROLL
        for (int i = 0; i < 2 * 64 / tile::BLOCK; i++) {
            scales[i / 2][i % 2] = stored.scale(i / 2, i % 2);
            if constexpr (is_packed<W_TYPE>)
                asm volatile("" : "+f"(scales[i / 2][i % 2]));
            if constexpr (HAS_MINIMUM) {
                minima[i / 2][i % 2] = stored.minimum(i / 2, i % 2);
                asm volatile("" : "+f"(minima[i / 2][i % 2]));
            }
        }
    }

    vector<u32, 4> operand(int slice, int term) const {
        return operands[slice][term];
    }

    float scale(int block, int lower) const {
        return scales[block][lower];
    }

    float minimum(int block, int lower) const {
        return minima[block][lower];
    }
};
