// Many rows over a 16-bit cache on Hopper's warpgroup instructions: see tiles.cuh.
//
// A block stays on its multiprocessor and takes item after item. Its last warpgroup gives most of
// its registers to the others; one of its warps keeps a ring of keys full, and one a ring of
// values, with TMA where a tile lies whole in the cache.
//
// A softmax takes half as long as the two products around it, so it must hide behind them. Each of
// the other warpgroups has 64 of the queries, and starts a tile's scores together with the last
// tile's mixing of values, then weighs the former while the latter runs.
#define WGMMA_WIDTHS(X) X(KEYS) X(SLICE)

#include "attention/tiles.cuh"
#include "common/hopper.cuh"
#include "common/wgmma.cuh"

constexpr int WARPGROUPS = QUERIES / 64;
using tile_position = ring_position<STAGES>;

struct staged {
    query_tile queries;
    ring<key_tile, STAGES> keys;
    ring<value_tile, STAGES> values;
};

// Items get shorter as they go, so the blocks are dealt them back and forth.
template <class visitor>
void for_each_item(int items, int rows, int spread, visitor visit) {
    for (u32 dealt = 0, place = blockIdx.x; dealt + place < items;
         dealt += gridDim.x, place = gridDim.x - 1 - place)
        visit(item(dealt + place, rows, spread));
}

// ---- The producers ----

template <int WIDTH, class side>
void fetch_tile(ring<head_tile<KEYS, WIDTH>, STAGES> &tiles, tile_position at, const sequence &own,
                const side &from, const tile_map &map, int first, int first_column = 0) {
    const bool leads = threadIdx.x % WARP == 0;
    const key_range safe = own.seen_by(0, own.rows - 1);
    const int slot = own.slot_number(first);
    head_tile<KEYS, WIDTH> &empty = tiles.wait_until_empty(at);
    barrier &filled = tiles.filled[at.stage];
    if (first < safe.begin || first + KEYS > safe.end || own.is_beside(first + KEYS - 1) ||
        slot + KEYS > own.capacity || from.cache.batch_stride == 0) {
        empty.template start_copies<WARP>(own, from, first, first_column);
        wait_for_copies<0>();
        publish_writes();
        __syncwarp();
        if (leads)
            filled.arrive();
    } else if (leads) {
        filled.arrive_expecting(sizeof empty);
        UNROLL
        for (int column = 0; column < WIDTH; column += 64)
            map.copy(empty.lines[empty.line_of(0, column)], filled,
                     {first_column + column, slot, from.cache.row_stride ? own.kv_head : 0,
                      from.cache.outer_stride ? int(own.batch) : 0});
    }
    __syncwarp();
}

// ---- The consumers ----

template <int ROWS, int WIDTH>
u64 descriptor_of(const head_tile<ROWS, WIDTH> &tile, int row, int column) {
    return operand_descriptor<ROWS>(tile, tile.line_of(row, column), column % 64 / 8);
}

struct consumer {
    staged &shared;
    const int warpgroup;
    tile_position next_keys, next_values;

    void synchronize() const {
        asm volatile("bar.sync %0, 128;" ::"r"(1 + warpgroup) : "memory");
    }

    void start_scoring(tile_scores &scores) {
        const key_tile &keys = shared.keys.wait_until_filled(next_keys);
        wgmma_begin();
        UNROLL
        for (int column = 0; column < HEAD_DIM; column += 16)
            wgmma<cached, KEYS, false, false>(scores,
                                              descriptor_of(shared.queries, 64 * warpgroup, column),
                                              descriptor_of(keys, 0, column), column > 0);
        wgmma_commit();
    }

    void start_mixing(attended &result, const tile_weights &weights) {
        const value_tile &values = shared.values.wait_until_filled(next_values);
        pin(result.sums);
        wgmma_begin();
        UNROLL
        for (int key = 0; key < KEYS; key += 16)
            wgmma<cached, SLICE, true>(result.sums, weights[key / 16],
                                       descriptor_of(values, key, 0));
        wgmma_commit();
    }

    template <class tile_ring>
    static void release(tile_ring &tiles, tile_position &at) {
        if (threadIdx.x % WARP == 0)
            tiles.emptied[at.stage].arrive();
        at.advance();
    }

    template <int PENDING, int COUNT, class tile_ring>
    static void finish(floats<4> (&sums)[COUNT], tile_ring &tiles, tile_position &at) {
        wgmma_wait<PENDING>();
        pin(sums);
        release(tiles, at);
    }

    void attend(attended &result, key_range tiles, floats<2> scales, const sequence &own,
                const item &work) {
        tile_scores scores;
        tile_weights weights;
        start_scoring(scores);
        finish<0>(scores, shared.keys, next_keys);
        floats<2> factors = result.weigh(scores, scales, own, work, tiles.begin);
        for (int first = tiles.begin + KEYS;; first += KEYS) {
            // The wait for the last mixing is here, across a branch from the weighing, because the
            // assembler would otherwise move it ahead of that.
            wgmma_wait<0>();
            pin(result.sums);
            if (first > tiles.begin + KEYS)
                release(shared.values, next_values);
            result.rescale(factors);
            round_weights(scores, weights);
            if (first >= tiles.end)
                break;
            start_scoring(scores);
            start_mixing(result, weights);
            finish<1>(scores, shared.keys, next_keys);
            factors = result.weigh(scores, scales, own, work, first);
        }
        start_mixing(result, weights);
        finish<0>(result.sums, shared.values, next_values);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    attention_warpgroup_tiles(TILE_PARAMETERS, const __grid_constant__ tile_map key_map,
                              const __grid_constant__ tile_map value_map) {
    extern __shared__ staged shared[];
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    shared->keys.start(4 * WARPGROUPS);
    shared->values.start(4 * WARPGROUPS);
    if (threadIdx.x == 0) {
        key_map.prefetch();
        value_map.prefetch();
    }
    __syncthreads();
    start_next_kernel();
    wait_for_previous_kernel();

    if (warp < 4 * WARPGROUPS) {
        if constexpr (WARPGROUPS > 1)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(WARPGROUPS == 2 ? 232 : 160));
        consumer self = {*shared, warp / 4};

        for_each_item(items, rows, spread, [&](const item &work) {
            const sequence own = SEQUENCE(work.batch, work.kv_head);
            own.wait();
            const floats<2> scales = stage_queries(shared->queries, q, work, scale);
            publish_writes();
            self.synchronize();
            attend_to_spans(work, own, scales, ENDING, span_results, kept,
                            [&](attended &result, key_range tiles) {
                                self.attend(result, tiles, scales, own, work);
                            });
        });

    } else {
        if constexpr (WARPGROUPS > 1)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(WARPGROUPS == 2 ? 40 : 32));
        if (warp % 4 > 1)
            return;
        tile_position next;
        for_each_item(items, rows, spread, [&](const item &work) {
            const sequence own = SEQUENCE(work.batch, work.kv_head);
            constexpr int LINE = 128 / sizeof(Q_TYPE::stored), LINES = ceil_div(HEAD_DIM, LINE);
#pragma unroll 1
            for (u32 i = threadIdx.x % (2 * WARP); i < QUERIES * LINES; i += 2 * WARP)
                prefetch(q[work.batch]
                             .row(work.row_of(i / LINES), work.head_of(i / LINES))
                             .address(i % LINES * LINE));
            work.for_each_span(own, [&](key_range tiles) {
                for (int first = tiles.begin; first < tiles.end; first += KEYS, next.advance())
                    if (warp % 4 == 0)
                        fetch_tile(shared->keys, next, own, own.keys, key_map, first);
                    else
                        fetch_tile(shared->values, next, own, own.values, value_map, first,
                                   work.first_column);
            });
        });
    }
}
