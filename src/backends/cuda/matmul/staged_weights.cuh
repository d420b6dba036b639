// Packed weights on their way through shared memory, which Hopper's TMA copies there as they are.
#pragma once

#include "common/hopper.cuh"
#include "matmul/registers.cuh"
#include "matmul/weight_tile.cuh"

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
