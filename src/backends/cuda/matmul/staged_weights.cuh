// Packed weights on their way through shared memory, which Hopper's TMA copies there as they are.
#pragma once

#include "common/hopper.cuh"
#include "matmul/weight_tile.cuh"

// The last four warps of a block fetch, and give the others the registers that they do not need.
constexpr int FETCHING_WARPS = 4, FETCHING_REGISTERS = 32;
constexpr bool TRADES_REGISTERS = THREADS * RESIDENT > 256; // up to there, all may have the most

inline void give_up_registers() {
    if constexpr (TRADES_REGISTERS)
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(FETCHING_REGISTERS));
}

inline void take_registers() {
    constexpr int EVEN = 65536 / (THREADS * RESIDENT) & -8;
    constexpr int TAKERS = THREADS < 256 ? 1 : THREADS / 128 - 1;
    if constexpr (TRADES_REGISTERS)
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(
            EVEN + (EVEN - FETCHING_REGISTERS) / TAKERS & -8));
}

// COUNT tiles that follow each other along k, from a multiple of COUNT on.
template <class layout, int COUNT>
struct alignas(16) staged_weights {
    // The scales of the K types come for four tiles at a time.
    static constexpr int GROUP = layout::HAS_MULTIPLES ? 4 : 1;
    static_assert(COUNT % GROUP == 0 || GROUP % COUNT == 0);
    char integers[COUNT * layout::TILE_BYTES];
    char scales[ceil_div(COUNT, GROUP) * GROUP * layout::TILE_SCALE_BYTES];

    static int scale_bytes(int tiles) {
        return (tiles + GROUP - 1 & -GROUP) * layout::TILE_SCALE_BYTES;
    }

    static int bytes(int tiles) {
        return tiles * layout::TILE_BYTES + scale_bytes(tiles);
    }

    // Starts copying so many tiles. `from` is lane 0's.
    void fetch(const typename weight_tile<layout>::source &from, int first, int tiles,
               barrier &arrived) {
        start_bulk_copy(integers, from.integers + i64(first) * layout::TILE_BYTES,
                        tiles * layout::TILE_BYTES, arrived);
        start_bulk_copy(scales, from.scales + i64(first & -GROUP) * layout::TILE_SCALE_BYTES,
                        scale_bytes(tiles), arrived);
    }

    // Tile `first + index`.
    weight_tile<layout> read(int first, int index) const {
        weight_tile<layout> tile;
        tile.read(integers + index * layout::TILE_BYTES, scales,
                  (COUNT < GROUP ? u32(first) % GROUP : 0) + index, threadIdx.x % WARP);
        return tile;
    }
};
