// row_sums.cuh's product in a resident block: what both halves of experts.cuh share.
//
// A chunk is whole turns along k of one tile, so it may run through several experts. Each computing
// warp plays one or two ROLES, the warps of the launch, and keeps their sums apart.
#pragma once

#include "experts/row_sums.cuh"
#include "resident/stage.cuh"

constexpr int ALL_STEPS = SLOTS * STEPS, ROLES = ceil_div(WARPS, COMPUTING_WARPS);
constexpr int ITEM_COLUMNS = 16 * TILES;

// Those of a tile's steps that one expert has in a chunk.
struct chunk_piece {
    int expert, first_row, n;
    int first_step, steps;
    int place; // in the chunk
};

// 16-bit floats in plain rows, with the padding that spreads a warp's reads over the banks.
template <class T, int COUNT, bool = is_packed<T>>
struct expert_chunk {
    vector<u32, 4> rows[16][8 * COUNT + 4];

    // For fetching warp `own`. `first` counts through all the experts.
    static int bytes(int, int steps, int) {
        return 16 / RING_WARPS * 128 * steps;
    }

    void fetch(const ring_writer &ring, TENSOR(W) w, int, chunk_piece at, int own) {
#pragma unroll 1
        for (int row = own; row < 16; row += RING_WARPS)
            ring.copy(
                &rows[row][8 * at.place],
                w.row(at.expert, min(at.first_row + row, at.n - 1)).address(64 * at.first_step),
                128 * at.steps);
    }

    weight_tile<T> read(int, int step) const {
        const int lane = threadIdx.x % WARP;
        weight_tile<T> tile;
        UNROLL
        for (int i = 0; i < 4; i++)
            tile.words[i / 2][i % 2] = rows[i / 2 * 8 + lane / 4][8 * step + i % 2 * 4 + lane % 4];
        return tile;
    }
};

// One fetching warp copies the integers, and the other the scales. Those of the K types come for
// four steps at a time, from a multiple of four.
template <class layout, int COUNT>
struct alignas(16) expert_chunk<layout, COUNT, true> {
    static constexpr int GROUP = layout::HAS_MULTIPLES ? 4 : 1;
    char integers[COUNT * layout::TILE_BYTES];
    char scales[(ceil_div(COUNT, GROUP) + (COUNT % GROUP > 0)) * GROUP * layout::TILE_SCALE_BYTES];
    static_assert(RING_WARPS == 2);

    static int bytes(int first, int steps, int own) {
        return own ? (first % GROUP + steps + GROUP - 1 & -GROUP) * layout::TILE_SCALE_BYTES
                   : steps * layout::TILE_BYTES;
    }

    void fetch(const ring_writer &ring, TENSOR(W) w, int first, chunk_piece at, int own) {
        const typename weight_tile<layout>::source from(w, at.expert, at.first_row, at.n, 0);
        ring.copy(own ? scales + (first % GROUP + at.place & -GROUP) * layout::TILE_SCALE_BYTES
                      : integers + at.place * layout::TILE_BYTES,
                  own ? from.scales + (at.first_step & -GROUP) * layout::TILE_SCALE_BYTES
                      : from.integers + at.first_step * layout::TILE_BYTES,
                  bytes(at.first_step, at.steps, own));
    }

    weight_tile<layout> read(int first, int step) const {
        weight_tile<layout> tile;
        tile.read(integers + step * layout::TILE_BYTES, scales,
                  (COUNT % GROUP ? u32(first) % GROUP : 0) + step, threadIdx.x % WARP);
        return tile;
    }
};

constexpr int EXPERT_CHUNK_BYTES = 37 << 10; // as in planners.h
constexpr int MOST_TURNS = EXPERT_CHUNK_BYTES / sizeof(expert_chunk<W_TYPE, WARPS>);
constexpr int CHUNKS = ceil_div(TURNS, MOST_TURNS < 4 ? MOST_TURNS : 4);
constexpr int CHUNK_TURNS = ceil_div(TURNS, CHUNKS), CHUNK_STEPS = CHUNK_TURNS * WARPS;

using chunk = expert_chunk<W_TYPE, CHUNK_STEPS>;
static_assert(sizeof(chunk) <= EXPERT_CHUNK_BYTES && (is_packed<W_TYPE> || LENGTH % 64 == 0));

// An item's weights. Lane `first_slot + s` has chosen the expert of slot s.
inline void fetch_item(ring_writer &ring, TENSOR(W) w, int chosen, int first_slot, int first_row,
                       int n) {
    const int own = own_warp() - COMPUTING_WARPS;
#pragma unroll 1
    for (int row = first_row; row < min(first_row + ITEM_COLUMNS, n); row += 16) {
#pragma unroll 1
        for (int first = 0; first < ALL_STEPS; first += CHUNK_STEPS) {
            const int end = min(first + CHUNK_STEPS, ALL_STEPS);
            chunk &empty = ring.reserve<chunk>();
            if (is_elected())
                ring.announce(chunk::bytes(first, end - first, own));
#pragma unroll 1
            for (int slot = u32(first) / STEPS; slot * STEPS < end; slot++) {
                const int begin = max(first, slot * STEPS);
                const chunk_piece piece = {__shfl_sync(ALL_LANES, chosen, first_slot + slot),
                                           row,
                                           n,
                                           begin - slot * STEPS,
                                           min(end, (slot + 1) * STEPS) - begin,
                                           begin - first};
                if (is_elected())
                    empty.fetch(ring, w, first, piece, own);
            }
        }
    }
}

// A warp's steps, which are all of the row that it stages, so they need no barrier.
struct own_steps {
    static constexpr int COUNT = ROLES * TURNS;
    const int warp = own_warp();

    int role(int i) const {
        return i % ROLES * COMPUTING_WARPS + warp;
    }

    int operator[](int i) const {
        return i / ROLES * WARPS + role(i);
    }

    bool has(int i) const {
        return (WARPS % COMPUTING_WARPS == 0 || role(i) < WARPS) &&
               (ALL_STEPS % CHUNK_STEPS == 0 || (*this)[i] < ALL_STEPS);
    }
};

inline staged_step *staged_row() {
    return work_area<staged_step[ALL_STEPS]>();
}

// Leaves an item's sums, once the warp has staged its steps.
inline void multiply_item(ring_reader &ring, warp_sums &results, int first_row, int n) {
    constexpr int AT_ONCE = ROLES * CHUNK_TURNS;
    const own_steps own;
    const bool has_role = WARPS >= COMPUTING_WARPS || own.warp < WARPS;
    vector<u32, 8> x[AT_ONCE];
    auto read_x = [&](int first) {
        UNROLL
        for (int i = 0; i < AT_ONCE && has_role; i++)
            x[i] = staged_row()[own[own.has(first + i) ? first + i : 0]].operands();
    };
    if (CHUNKS == 1)
        read_x(0);
#pragma unroll 1
    for (int tile = 0; tile < TILES && first_row + 16 * tile < n; tile++) {
        floats<4> sums[ROLES] = {};
#pragma unroll 1
        for (int part = 0; part < CHUNKS; part++) {
            auto has = [&](int i) { return own.has(part * AT_ONCE + i); };
            if (CHUNKS > 1)
                read_x(part * AT_ONCE);
            const chunk &ready = ring.take<chunk>();
            weights tiles[AT_ONCE];
            UNROLL
            for (int i = 0; i < AT_ONCE; i++)
                tiles[i] = ready.read(part * CHUNK_STEPS, has(i) ? own[i] : 0);
            ring.release();
            // A branch for each step would keep their products from overlapping.
            UNROLL
            for (int i = 0; i < AT_ONCE && has_role; i++) {
                floats<4> next = sums[i % ROLES];
                add_products(next, tiles[i], x[i]);
                UNROLL
                for (int j = 0; j < 4; j++)
                    sums[i % ROLES][j] = has(i) ? next[j] : sums[i % ROLES][j];
            }
        }
        UNROLL
        for (int i = 0; i < ROLES; i++)
            if (WARPS % COMPUTING_WARPS == 0 || own.role(i) < WARPS)
                results.keep(sums[i], own.role(i), tile);
    }
}
