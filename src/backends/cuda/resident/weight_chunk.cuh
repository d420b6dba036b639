// A product's weights in the ring: CHUNK_STEPS steps of 64 columns, of each of TILES tiles.
#pragma once

#include "matmul/weight_tile.cuh"
#include "resident/ring.cuh"

// Which of them a block is to fetch.
struct chunk_place {
    int first_row, n, first_step, steps;
};

// 16-bit floats in plain rows. Their ROW_PADDING, in 16 bytes, spreads a warp's reads over the
// banks.
template <class T>
struct weight_chunk {
    vector<u32, 4> rows[16 * TILES][8 * CHUNK_STEPS + ROW_PADDING];

    // By one lane of fetching warp `own`.
    void fetch(const ring_writer &ring, TENSOR(W) w, chunk_place at, int own) {
        const int bytes = 2 * min(64 * at.steps, LENGTH - 64 * at.first_step);
        ring.announce(16 * TILES / RING_WARPS * bytes);
#pragma unroll 4
        for (int row = own; row < 16 * TILES; row += RING_WARPS)
            ring.copy(rows[row],
                      w.row(0, min(at.first_row + row, at.n - 1)).address(64 * at.first_step),
                      bytes);
    }

    // Step `first_step + step`.
    weight_tile<T> read(int tile, int first_step, int step) const {
        const int lane = threadIdx.x % WARP;
        weight_tile<T> result = {};
        UNROLL
        for (int i = 0; i < 4; i++) {
            const int piece = 8 * step + i % 2 * 4 + lane % 4;
            if (LENGTH % 64 == 0 || 64 * first_step + 8 * piece < LENGTH)
                result.words[i / 2][i % 2] = rows[16 * tile + i / 2 * 8 + lane / 4][piece];
        }
        return result;
    }
};

// f8_e4m3, likewise. Their scales are for the stage to apply.
template <>
struct weight_chunk<scaled_f8_e4m3> {
    vector<u32, 4> rows[16 * TILES][4 * (CHUNK_STEPS | 1)];

    template <class matrix>
    void fetch(const ring_writer &ring, const matrix &w, chunk_place at, int own) {
        const int bytes = min(64 * at.steps, LENGTH - 64 * at.first_step);
        ring.announce(16 * TILES / RING_WARPS * bytes);
#pragma unroll 4
        for (int row = own; row < 16 * TILES; row += RING_WARPS)
            ring.copy(
                rows[row],
                w.values.row(0, min(at.first_row + row, at.n - 1)).address(64 * at.first_step),
                bytes);
    }

    weight_tile<scaled_f8_e4m3> read(int tile, int first_step, int step) const {
        const int lane = threadIdx.x % WARP, piece = 4 * step + lane % 4;
        weight_tile<scaled_f8_e4m3> result = {};
        UNROLL
        for (int lower = 0; lower < 2; lower++)
            if (LENGTH % 64 == 0 || 64 * first_step + 16 * piece < LENGTH)
                result.words[lower] = rows[16 * tile + 8 * lower + lane / 4][piece];
        return result;
    }
};

template <class layout>
struct packed_chunk {
    // The scales of the K types come for four steps at a time, from a multiple of four.
    static constexpr int GROUP = layout::HAS_MULTIPLES ? 4 : 1;
    static constexpr int SCALED_STEPS =
        (ceil_div(CHUNK_STEPS, GROUP) + (CHUNK_STEPS % GROUP > 0)) * GROUP;

    struct alignas(16) {
        char integers[CHUNK_STEPS * layout::TILE_BYTES];
        char scales[SCALED_STEPS * layout::TILE_SCALE_BYTES];
    } tiles[TILES];

    void fetch(const ring_writer &ring, TENSOR(W) w, chunk_place at, int own) {
        const int first_scaled = at.first_step & -GROUP;
        const int scaled = (at.first_step + at.steps + GROUP - 1 & -GROUP) - first_scaled;
        const int bytes = at.steps * layout::TILE_BYTES,
                  scale_bytes = scaled * layout::TILE_SCALE_BYTES;
        ring.announce((TILES + RING_WARPS - 1 - own) / RING_WARPS * (bytes + scale_bytes));
#pragma unroll 1
        for (int i = own; i < TILES; i += RING_WARPS) {
            const typename weight_tile<layout>::source from(w, 0, at.first_row + 16 * i, at.n, 0);
            ring.copy(tiles[i].integers, from.integers + at.first_step * layout::TILE_BYTES, bytes);
            ring.copy(tiles[i].scales, from.scales + first_scaled * layout::TILE_SCALE_BYTES,
                      scale_bytes);
        }
    }

    weight_tile<layout> read(int tile, int first_step, int step) const {
        weight_tile<layout> result;
        result.read(tiles[tile].integers + step * layout::TILE_BYTES, tiles[tile].scales,
                    (CHUNK_STEPS % GROUP ? u32(first_step) % GROUP : 0) + step, threadIdx.x % WARP);
        return result;
    }
};

template <class T, bool = is_packed<T>>
struct chunk_for : weight_chunk<T> {};
template <class T>
struct chunk_for<T, true> : packed_chunk<T> {};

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
