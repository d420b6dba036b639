// A product of sorted rows on Hopper's warpgroup instructions: see tiles.cuh.
//
// A block stays on its multiprocessor and takes tile after tile, each with 64 rows of weights for
// each warpgroup. The last four warps keep TMA filling a ring of STAGES, each with STEPS steps of
// both operands, and run ahead into the next tile while this one is stored. The width of the
// instruction follows the tile's rows, up to MOST_ROWS, and changes no bit: each sum runs along k
// in order, 16 at a time.
//
// bf16 weights are multiplied straight from shared memory. Others are decoded into registers, one
// step while the tensor cores multiply the last.
#include "common/wgmma.cuh"
#include "experts/tiles.cuh"
#include "matmul/run_decoder.cuh"

constexpr int WARPS = THREADS / WARP - FETCHING_WARPS, TILE_N = 16 * WARPS;
constexpr bool DECODES = !is_same<W_TYPE, bf16>;

// A stage's weights, as 16-bit floats.
template <class T>
struct stage_weights {
    using map_type = tile_map;
    shared_lines<TILE_N> steps[STEPS];

    static int bytes(int count) {
        return count * sizeof steps[0];
    }

    // By one lane of each warp that fetches.
    template <class matrix>
    void fetch(const matrix &, const tile_map &map, int expert, int column, int, int first,
               int count, int own, barrier &arrived) {
        for (int i = FETCHING_WARPS - 1 - own; i < count; i += FETCHING_WARPS)
            map.copy(&steps[i], arrived, {64 * (first + i), column, expert});
    }

    // Returns what decodes a warp's steps, when given their place in the stage.
    auto reader(int warp, int) const {
        return [this, warp](int within, vector<u32, 4>(&operands)[4]) {
            UNROLL
            for (int slice = 0; slice < 4; slice++)
                operands[slice] = as_bf16<T>(steps[within].template read_blocks<false>(
                    16 * warp + threadIdx.x / 8 % 2 * 8, 2 * slice + threadIdx.x / 16 % 2));
        };
    }

    template <int GROUPS>
    static void finish(floats<4> (&)[GROUPS]) {}
};

template <class T>
struct packed_stage_weights {
    using map_type = int; // they need none
    staged_weights<T, STEPS> runs[WARPS];

    static int bytes(int count) {
        return WARPS * staged_weights<T, STEPS>::bytes(count);
    }

    template <class matrix>
    void fetch(const matrix &w, map_type, int expert, int column, int n, int first, int count,
               int own, barrier &arrived) {
#pragma unroll 1
        for (int i = own; i < WARPS; i += FETCHING_WARPS)
            runs[i].fetch({w, expert, column + 16 * i, n, 0}, first, count, arrived);
    }

    auto reader(int warp, int first) const {
        run_decoder<T, STEPS> decoder;
        decoder.start(runs[warp]);
        return [this, warp, first, decoder](int within, vector<u32, 4>(&operands)[4]) {
            decoder.unpack(runs[warp], first, within, operands);
        };
    }

    template <int GROUPS>
    static void finish(floats<4> (&sums)[GROUPS]) {
        run_decoder<T, STEPS>::finish(sums);
    }
};

#if IS_PACKED
using weights = packed_stage_weights<W_TYPE>;
#else
using weights = stage_weights<W_TYPE>;
#endif

struct stage {
    shared_lines<MOST_ROWS> x[STEPS];
    weights w;
};
using stage_ring = ring<stage, STAGES>;

// The hidden values have no swizzle: 8 × 8 of them are 128 bytes, and the next 8 lines 1,024 on.
inline u64 rows_descriptor(const shared_lines<MOST_ROWS> &rows, int slice) {
    constexpr u64 NEXT_PIECE = 8, NEXT_LINES = 64;
    return IS_DOWN ? (shared_address(&rows) & 0x3ffff) / 16 + 2 * slice * NEXT_PIECE |
                         NEXT_PIECE << 16 | NEXT_LINES << 32
                   : operand_descriptor(rows, 0, 2 * slice);
}

template <int ROWS, int COUNT, class stage>
void start_stage(floats<4> (&sums)[ROWS / 8], const stage &ready, int warp, int first) {
    vector<u32, 4> operands[2][4];
    const auto read = ready.w.reader(warp, first);
    UNROLL
    for (int i = 0; i < COUNT; i++) {
        if constexpr (DECODES) {
            if (i >= 2)
                wgmma_wait<1>();
            read(i, operands[i % 2]);
        }
        wgmma_begin();
        UNROLL
        for (int slice = 0; slice < 4; slice++) {
            const u64 rows = rows_descriptor(ready.x[i], slice);
            if constexpr (DECODES)
                wgmma<bf16, ROWS, false>(sums, operands[i % 2][slice], rows);
            else
                wgmma<bf16, ROWS, false, false>(
                    sums, operand_descriptor(ready.w.steps[i], warp / 4 * 64, 2 * slice), rows,
                    true);
        }
        wgmma_commit();
    }
}

// A stage that is decoded ends before the next begins, while the other warpgroups keep the tensor
// cores busy. Otherwise the assembler would keep registers for the operands of every width at once.
template <int ROWS>
void multiply(floats<4> (&sums)[ROWS / 8], stage_ring &stages, stage_ring::position &next, int warp,
              int steps) {
    auto release = [&](int stage) {
        if (threadIdx.x % WARP == 0)
            stages.emptied[stage].arrive();
    };
    int last_stage = 0;
    auto end_stage = [&](int first) {
        wgmma_wait<(DECODES ? 0 : 1)>();
        if (DECODES || first > 0)
            release(DECODES ? next.stage : last_stage);
        last_stage = next.stage;
        next.advance();
    };
#pragma unroll 1
    for (int first = 0; first < steps - LAST_STEPS; first += STEPS) {
        start_stage<ROWS, STEPS>(sums, stages.wait_until_filled(next), warp, first);
        end_stage(first);
    }
    if constexpr (LAST_STEPS > 0) {
        start_stage<ROWS, LAST_STEPS>(sums, stages.wait_until_filled(next), warp,
                                      steps - LAST_STEPS);
        end_stage(steps - LAST_STEPS);
    }
    if constexpr (!DECODES) {
        wgmma_wait<0>();
        release(last_stage);
    }
    pin(sums);
    weights::finish(sums);
}

// With the narrowest instruction that holds the tile. Each width is code of its own, which is long
// where it decodes.
template <int ROWS>
void compute(stage_ring &stages, stage_ring::position &next, const tile_destination &destination,
             row_tile tile, int column, int warp, int steps) {
    constexpr int FEWER = DECODES && ROWS > 64 && ROWS % 32 == 0 ? ROWS - 32 : ROWS - 16;
    if constexpr (FEWER > 0)
        if (tile.rows <= FEWER)
            return compute<FEWER>(stages, next, destination, tile, column, warp, steps);
    floats<4> sums[ROWS / 8] = {};
    multiply<ROWS>(sums, stages, next, warp, steps);
    destination.store(sums, tile, column + 16 * warp);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    experts_warpgroup_tiles(TILES_PARAMETERS, const __grid_constant__ weights::map_type map) {
    extern __shared__ stage_ring stages[];
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / WARP, 0), steps = ceil_div(k, 64);
    const u32 across = ceil_div(columns_written(n), TILE_N);
    auto for_each_tile = [&](auto visit) {
        const u32 count = list->count * across;
#pragma unroll 1
        for (u32 index = blockIdx.x; index < count; index += gridDim.x)
            visit(list->tiles[index / across], int(index % across * TILE_N));
    };
    stages->start(WARPS);
    __syncthreads();
    wait_for_previous_kernel();

    stage_ring::position next;
    if (warp < WARPS) {
        take_registers();
        for_each_tile([&](row_tile tile, int column) {
            tile.rows = __shfl_sync(0xffffffff, tile.rows, 0); // so the compiler sees it uniform
            compute<MOST_ROWS>(*stages, next, TILE_DESTINATION, tile, column, warp, steps);
        });
        start_next_kernel();
        return;
    }
    give_up_registers();
    if (!is_elected())
        return;
    const int own = warp - WARPS;
    for_each_tile([&](row_tile tile, int column) {
        const int row_bytes = ceil_div(tile.rows, 8) * 1024;
#pragma unroll 1
        for (int first = 0; first < steps; first += STEPS, next.advance()) {
            const int count = min(steps - first, STEPS);
            stage &empty = stages->wait_until_empty(next);
            barrier &filled = stages->filled[next.stage];
            if (own == 0)
                filled.arrive_expecting(count * row_bytes + weights::bytes(count));
            empty.w.fetch(w, map, tile.expert, column, n, first, count, own, filled);
            for (int i = own; i < count; i += FETCHING_WARPS)
                start_bulk_copy(&empty.x[i], source + (i64(first + i) * capacity + tile.first) * 8,
                                row_bytes, filled);
        }
    });
}
