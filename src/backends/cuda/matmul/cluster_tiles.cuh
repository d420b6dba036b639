// How the blocks of a Hopper product go through its tiles of TILE_A × TILE_B outputs.
//
// A block stays on its multiprocessor and takes tile after tile. One warp keeps TMA filling a ring
// with steps of k, and runs ahead into the next tile while this one is stored. Operand a is x, or w
// if SWAPPED, whichever fills the device better.
//
// The blocks of a cluster take neighbouring tiles, and each fetches a part of what they share for
// all of them, because L2 cannot feed every block by itself. Where there are too few tiles to go
// round, they also SPLIT its k, and take only one.
//
// Larger clusters take less energy, but leave some multiprocessors empty. So a product may be two
// kernels side by side, which divide its patches of PATCH_A × PATCH_B tiles. Each cluster of the
// leader takes whole patches, and the follower's smaller ones fit where those do not.
//
// A product that TURNS_BACK takes every other band of tiles, and the k of every other tile,
// backwards. It then starts on the operands that it has just read, which are still in L2.
#pragma once

#include "common/wgmma.cuh"
#include "matmul/outbox.cuh"
#include "matmul/registers.cuh"
#include "matmul/shares.cuh"
#include "matmul/tensor_tiles.cuh"

constexpr int NEIGHBOURS = CLUSTER_A * CLUSTER_B, CLUSTER = NEIGHBOURS * SPLIT;

enum class role { ALONE, LEADER, FOLLOWER };
constexpr role OWN_ROLE = role(ROLE);

#if BOX_SLOTS
#define OUT_MAP_PARAMETER , const __grid_constant__ tile_map out_map
#else
#define OUT_MAP_PARAMETER
#endif

#define CLUSTER_PARAMETERS                                                                         \
    const __grid_constant__ tile_map a_map, const __grid_constant__ tile_map b_map,                \
        int spare_bytes, u32 band, u32 round, u32 first_taken, u32 taken OUT_MAP_PARAMETER

#define PATCH_ORDER (patch_order{band, round, first_taken, taken})

// Patches are in the order of tile_place. Of each `round` of them, this kernel takes a run.
struct patch_order {
    u32 band, round, first, taken;
};

// The COUNT blocks of the cluster, STRIDE apart, that need the same tile of an operand as this one.
template <int COUNT, int STRIDE>
struct sharers {
    static constexpr bool ARE_SEVERAL = COUNT > 1;

    static int own() {
        return blockIdx.x / STRIDE % COUNT;
    }

    static u16 mask() {
        constexpr u32 FROM_BLOCK_0 = ((1 << COUNT * STRIDE) - 1) / ((1 << STRIDE) - 1);
        return FROM_BLOCK_0 << blockIdx.x % CLUSTER - own() * STRIDE;
    }

    // Of the part that this block fetches. Parts overlap where the lines do not divide evenly.
    static int first_line(int lines) {
        const int each = ceil_div(lines, COUNT);
        return ARE_SEVERAL ? min(own() * each, lines - each) : 0;
    }
};

using sharers_of_a = sharers<CLUSTER_B, CLUSTER_A * SPLIT>;
using sharers_of_b = sharers<CLUSTER_A, SPLIT>;

// A follower starts only once its leader has waited, so it need not wait until it ends.
inline void wait_for_inputs() {
    if (OWN_ROLE != role::FOLLOWER)
        wait_for_previous_kernel();
    if (OWN_ROLE == role::LEADER)
        start_next_kernel();
}

struct block_tile {
    int turn, batch;
    tile_rows<TILE_A> a;
    tile_rows<TILE_B> b;
};

// Tiles start on a multiple of A_UNIT and of B_UNIT rows, or else on whole boxes.
template <int A_UNIT, int B_UNIT>
struct tile_walk {
    static constexpr int PARTS_A = PATCH_A / CLUSTER_A, PARTS = PATCH_A * PATCH_B / NEIGHBOURS;
    int a_rows, b_rows, down, across, count, clusters;
    patch_order order;

    tile_walk(int batches, int m, int n, patch_order order)
        : a_rows(SWAPPED ? n : m), b_rows(SWAPPED ? m : n),
          down(ceil_div(a_rows, TILE_A * PATCH_A)), across(ceil_div(b_rows, TILE_B * PATCH_B)),
          count(batches * down * across), clusters(gridDim.x / CLUSTER), order(order) {}

    // Of this block's tile `turn`, in tiles. Past the last, its batch is negative.
    tile_place locate(u32 turn) const {
        const u32 index = blockIdx.x / CLUSTER + turn * clusters;
        const u32 own = index / PARTS, part = index % PARTS;
        const u32 patch = OWN_ROLE == role::ALONE
                              ? own
                              : own / order.taken * order.round + order.first + own % order.taken;
        tile_place place(patch, down, across, order.band);
        if (TURNS_BACK && place.row / order.band % 2)
            place.column = across - 1 - place.column;
        place.row = place.row * PATCH_A + part % PARTS_A * CLUSTER_A + sharers_of_b::own();
        place.column = place.column * PATCH_B + part / PARTS_A * CLUSTER_B + sharers_of_a::own();
        place.batch = patch < count ? place.batch : -1;
        return place;
    }

    block_tile tile_at(int turn, int batch, int row, int column) const {
        return {turn,
                batch,
                {row, a_rows, BOX_SLOTS ? BOX_ROWS : A_UNIT},
                {column, b_rows, BOX_SLOTS ? BOX_COLUMNS : B_UNIT}};
    }

    // Only of a kernel that is alone.
    bool has_tile(int turn) const {
        return blockIdx.x / CLUSTER + turn * clusters < count;
    }

    // By the warps that multiply: the block's tiles, or those of one of its TEAMS. Each lane
    // locates one ahead of time, since the tensor cores would wait for the divisions.
    template <int TEAMS = 1, class function>
    void for_each(function visit, int team = 0) const {
        tile_place ahead = locate(team + threadIdx.x % WARP * TEAMS);
        wait_for_inputs();
        for (u32 i = 0;; i++) {
            if (i > 0 && i % WARP == 0)
                ahead = locate(team + (i + threadIdx.x % WARP) * TEAMS);
            auto from_lane = [&](int value) { return __shfl_sync(0xffffffff, value, i % WARP); };
            const int batch = from_lane(ahead.batch);
            if (batch < 0)
                return;
            visit(tile_at(team + i * TEAMS, batch, from_lane(ahead.row), from_lane(ahead.column)));
        }
    }
};

// By a warpgroup, whose wgmmas have read the stage: one thread tells each neighbour.
inline void release(barrier &emptied) {
    const u32 own = threadIdx.x % WARPGROUP;
    if (own < NEIGHBOURS)
        emptied.arrive_in(own * SPLIT + blockIdx.x % SPLIT);
}

// By all threads. So many warpgroups of each block will release each stage.
template <class staged>
void start_block(staged &shared, int warpgroups, const tile_map &a_map, const tile_map &b_map) {
    shared.tiles.start(warpgroups * NEIGHBOURS);
    shared.inbox.start();
    if (threadIdx.x == 0) {
        a_map.prefetch();
        b_map.prefetch();
    }
    CLUSTER > 1 ? cluster_barrier() : __syncthreads();
    if (OWN_ROLE != role::LEADER)
        start_next_kernel();
}

// By the warps that multiply. No block may leave while another can still arrive at its barriers.
inline void end_block() {
    if (NEIGHBOURS > 1)
        cluster_barrier();
    if (OWN_ROLE == role::FOLLOWER)
        wait_for_previous_kernel();
}

// Fills the ring with every step of every tile, by `fetch(tile, of_weights, step, position)`.
// Settled weights of the first steps are fetched while the kernel before this one is still running.
template <class stages, class walk, class function>
void fetch_tiles(stages &tiles, const walk &all, int steps, bool weights_settled, function fetch) {
    typename stages::position next;
    int early = weights_settled ? min(min(steps, STAGES), HEAD_START) : 0;
    for (int turn = 0;; turn++) {
        const tile_place place = all.locate(turn);
        if (place.batch < 0)
            break;
        const block_tile tile = all.tile_at(turn, place.batch, place.row, place.column);
#pragma unroll 1
        for (int step = 0; step < early; step++)
            fetch(tile, true, step, typename stages::position{step});
        wait_for_inputs();
#pragma unroll 1
        for (int step = 0; step < steps; step++, next.advance()) {
            tiles.wait_until_empty(next);
            if (step >= early)
                fetch(tile, true, step, next);
            fetch(tile, false, step, next);
        }
        early = 0;
    }
}
