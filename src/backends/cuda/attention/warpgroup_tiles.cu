// Many rows over a 16-bit or f8 cache on Hopper's warpgroup instructions: see tiles.cuh.
//
// A block stays on its multiprocessor and takes item after item. Its last warpgroup gives most of
// its registers to the others; one of its warps keeps a ring of keys full, and one a ring of
// values, with TMA where a tile, or a page of it, lies whole in the cache. Small pages take two
// warps for each ring. So does an f8 cache, which they fetch with cp.async and widen.
//
// A softmax takes half as long as the two products around it, so it must hide behind them. Each of
// the other warpgroups has 64 of the queries, and starts a tile's scores together with the last
// tile's mixing of values, then weighs the former while the latter runs.
#define WGMMA_WIDTHS(X) X(KEYS) X(SLICE)

#include "attention/fetch_tiles.cuh"
#include "attention/tiles.cuh"
#include "common/wgmma.cuh"

constexpr int WARPGROUPS = QUERIES / 64;

// Pages and f8 take the producers more registers, which the others have unless they join spans.
constexpr int PRODUCER_REGISTERS = WARPGROUPS == 3 ? 32 : (PAGED || IS_F8) && SPAN == 0 ? 56 : 40;
constexpr int CONSUMER_REGISTERS = WARPGROUPS == 3 ? 160 : 252 - PRODUCER_REGISTERS / 2;

struct staged {
    query_tile queries;
    ring<key_tile, STAGES> keys;
    ring<value_tile, STAGES> values;
#if WIDENS
    raw_tile<HEAD_DIM> raw_keys;
    raw_tile<SLICE> raw_values;
#endif
    ring<ticket, 2> tickets; // see dealer
};

// Finds a block's next item, for each of its warps. Without a schedule, items get shorter as they
// go, so the blocks are dealt them back and forth, or else two at a time if they are PAIRED. With
// one, a producer that `leads` takes the first that is left, and hands the other warps its task:
// so little is left of L1 that each would wait for L2.
struct dealer {
    ring<ticket, 2> &tickets;
    const item_list list;
    u32 round = 0;

    ticket first() const {
        return list.ticket_for(PAIRED ? 2 * blockIdx.x : blockIdx.x);
    }

    ticket next(bool leads) {
        const ring_position<2> at = {int(round % 2), round / 2 % 2};
        round++;
        if (PAIRED)
            return {2 * (round / 2 * gridDim.x + blockIdx.x) + round % 2};
        if (!SCHEDULED)
            return {round * gridDim.x + (round % 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x)};
        if (leads && threadIdx.x % WARP == 0) {
            const ticket drawn = list.ticket_for(gridDim.x + atomicAdd(list.taken, 1));
            tickets.wait_until_empty(at) = drawn;
            tickets.filled[at.stage].arrive();
        }
        __syncwarp();
        const ticket given = tickets.wait_until_filled(at);
        tickets.emptied[at.stage].arrive();
        return given;
    }
};

// ---- The consumers ----

// The next item's queries are loaded while this one's results are stored, if there are registers.
constexpr bool LOOKS_AHEAD = HEAD_DIM <= 128 && SLICE <= 128;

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
            wgmma<multiplied, KEYS, false, false>(
                scores, descriptor_of(shared.queries, 64 * warpgroup, column),
                descriptor_of(keys, 0, column), column > 0);
        wgmma_commit();
    }

    template <int COUNT = KEYS>
    void start_mixing(attended &result, const tile_weights &weights) {
        const value_tile &values = shared.values.wait_until_filled(next_values);
        pin(result.sums);
        wgmma_begin();
        UNROLL
        for (int key = 0; key < COUNT; key += 16)
            wgmma<multiplied, SLICE, true>(result.sums, weights[key / 16],
                                           descriptor_of(values, key, 0));
        wgmma_commit();
    }

    template <class any_ring>
    static void release(any_ring &tiles, tile_position &at) {
        if (threadIdx.x % WARP == 0)
            tiles.emptied[at.stage].arrive();
        at.advance();
    }

    template <int PENDING, int COUNT, class any_ring>
    static void finish(floats<4> (&sums)[COUNT], any_ring &tiles, tile_position &at) {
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
        if (u32(tiles.end - 1) % KEYS < KEYS / 2) { // the other keys weigh nothing
            start_mixing<KEYS / 2>(result, weights);
            finish<0>(result.sums, shared.values, next_values);
        } else {
            start_mixing(result, weights);
            finish<0>(result.sums, shared.values, next_values);
        }
    }
};

#if BOX
#define MAP_PARAMETERS                                                                             \
    , const __grid_constant__ tile_map key_map, const __grid_constant__ tile_map value_map
#else
#define MAP_PARAMETERS
#endif

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    attention_warpgroup_tiles(TILE_PARAMETERS MAP_PARAMETERS) {
#if !BOX
    const tile_map key_map = {}, value_map = {};
#endif
    extern __shared__ staged shared[];
    const int warp = __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
    shared->keys.start(4 * WARPGROUPS, FILLERS);
    shared->values.start(4 * WARPGROUPS, FILLERS);
    if (SCHEDULED)
        shared->tickets.start((4 * WARPGROUPS + 2 * FILLERS) * WARP);
    if (threadIdx.x == 0 && BOX) {
        key_map.prefetch();
        value_map.prefetch();
    }
    __syncthreads();
    start_next_kernel();
    wait_for_previous_kernel();

    if (warp < 4 * WARPGROUPS) {
        if constexpr (WARPGROUPS > 1)
            asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(CONSUMER_REGISTERS));
        consumer self = {*shared, warp / 4};

        const item_list list = ITEM_LIST;
        loaded_queries queries;
        dealer deal = {shared->tickets, list};
        ticket dealt = deal.first();
        auto load_queries = [&] {
            if (LOOKS_AHEAD && list.has(dealt))
                queries.load(q, list[dealt]);
            else
                queries = {};
        };
        for (load_queries(); list.has(dealt);) {
            const item work = list[dealt];
            const sequence own = SEQUENCE_OF(work);
            own.wait();
            if (!LOOKS_AHEAD)
                queries.load(q, work);
            const floats<2> scales = queries.stage(shared->queries, q, work, scale);
            publish_writes();
            self.synchronize();
            attend_to_spans(
                work, own, scales, ENDING, span_results, kept, shared->queries,
                [&](attended &result, key_range tiles) {
                    self.attend(result, tiles, scales, own, work);
                },
                [&] {
                    dealt = deal.next(false);
                    load_queries();
                });
        }
    } else {
        if constexpr (WARPGROUPS > 1)
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
        if (warp % 4 >= 2 * FILLERS)
            return;
        tile_position next;
        const item_list list = ITEM_LIST;
#if WIDENS
        bool is_pending = false;
        auto widen = [&](bool fetches, const sequence &own, int first, int first_column) {
            if (warp % 2 == 0)
                widen_tile(shared->keys, shared->raw_keys, next, is_pending, fetches, own, own.keys,
                           first, 0);
            else
                widen_tile(shared->values, shared->raw_values, next, is_pending, fetches, own,
                           own.values, first, first_column);
            if (is_pending)
                next.advance();
            is_pending = fetches;
        };
#endif
        dealer deal = {shared->tickets, list};
        for (ticket dealt = deal.first(); list.has(dealt); dealt = deal.next(warp % 4 == 0)) {
            const item work = list[dealt];
            const sequence own = SEQUENCE_OF(work);
            constexpr int LINE = 128 / sizeof(Q_TYPE::stored), LINES = ceil_div(HEAD_DIM, LINE);
#pragma unroll 1
            for (u32 i = threadIdx.x % (4 * WARP); i < QUERIES * LINES; i += 2 * FILLERS * WARP)
                prefetch(rows_of(q, work.batch)
                             .row(work.row_of(i / LINES), work.head_of(i / LINES))
                             .address(i % LINES * LINE));
            bool has_keys = false;
            work.for_each_span(own, [&](key_range tiles) {
                has_keys = true;
                for (int first = tiles.begin; first < tiles.end; first += KEYS) {
#if WIDENS
                    widen(true, own, first, work.first_column);
#else
                    if (warp % 2 == 0)
                        fetch_tile(shared->keys, next, own, own.keys, key_map, first);
                    else
                        fetch_tile(shared->values, next, own, own.values, value_map, first,
                                   work.first_column);
                    next.advance();
#endif
                }
            });
#if WIDENS // The others may need the pending tile before they can take another item.
            if (!has_keys)
                widen(false, own, 0, 0);
#endif
        }
#if WIDENS
        widen(false, SEQUENCE_PLACED(0, 0, placement{}), 0, 0);
#endif
    }
}
