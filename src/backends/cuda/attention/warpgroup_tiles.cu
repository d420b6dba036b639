// Many rows over a 16-bit or f8 cache on Hopper's warpgroup instructions: see tiles.cuh.
//
// A block stays on its multiprocessor and takes item after item. Its last warpgroup gives most of
// its registers to the others; one of its warps keeps a ring of keys full, and one a ring of
// values, with TMA where a tile, or a page of it, lies whole in the cache. An f8 cache has two
// warps for each ring, which widen it on its way through their registers.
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
void for_each_item(const item_list &items, visitor visit) {
    for (u32 dealt = 0, place = blockIdx.x; dealt + place < items.count;
         dealt += gridDim.x, place = gridDim.x - 1 - place)
        visit(items[dealt + place]);
}

// ---- The producers ----

constexpr int FILLERS = IS_F8 ? 2 : 1; // warps for each ring
constexpr int PRODUCER_REGISTERS = WARPGROUPS == 3 ? 32 : IS_F8 ? 72 : 40;
constexpr int CONSUMER_REGISTERS = WARPGROUPS == 3 ? 160 : IS_F8 ? 216 : 232;

template <int WIDTH>
using tile_ring = ring<head_tile<KEYS, WIDTH>, STAGES>;

// Each warp takes half of the rows. A lane finds one of every 32, and tells the others.
template <int WIDTH, class side>
void widen_tile(tile_ring<WIDTH> &tiles, tile_position at, const sequence &own, const side &from,
                int first, int first_column) {
    constexpr int ROWS = KEYS / FILLERS, PIECES = WIDTH / 16, LOADS = ceil_div(ROWS * PIECES, WARP);
    constexpr int AT_ONCE = WARPGROUPS == 1 ? 16 : 8;
    const int lane = threadIdx.x % WARP, first_row = threadIdx.x / (2 * WARP) % 2 * ROWS;
    const key_range safe = own.seen_by(0, own.rows - 1);
    u64 rows[ceil_div(ROWS, WARP)];
    UNROLL
    for (int i = 0; i < ROWS; i += WARP) {
        rows[i / WARP] =
            u64(own.slot(from, safe.nearest(first + first_row + i + lane)).address(first_column));
        if (i * PIECES >= AT_ONCE * WARP)
            prefetch((const void *)rows[i / WARP]);
    }
    UNROLL
    for (int begin = 0; begin < LOADS; begin += AT_ONCE) {
        uint4 loaded[AT_ONCE];
        UNROLL
        for (int i = begin; i < begin + AT_ONCE && i < LOADS; i++) {
            const u32 piece = i * WARP + lane;
            const u64 row = __shfl_sync(ALL_LANES, rows[i / PIECES], piece / PIECES);
            loaded[i - begin] = load_once((const void *)(row + piece % PIECES * 16));
        }
        if (begin == 0)
            tiles.wait_until_empty(at);
        UNROLL
        for (int i = begin; i < begin + AT_ONCE && i < LOADS; i++) {
            const u32 piece = i * WARP + lane, column = piece % PIECES * 16;
            const uint4 bytes = loaded[i - begin];
            UNROLL
            for (int turn = 0; turn < 2 && piece < ROWS * PIECES; turn++) {
                const bool second = turn != column / 64 % 2; // so that lanes meet different banks
                (eight_halves &)tiles.stages[at.stage].piece_at(first_row + piece / PIECES,
                                                                column + 8 * second) =
                    widen_eight({second ? bytes.z : bytes.x, second ? bytes.w : bytes.y});
            }
        }
    }
    publish_writes();
    __syncwarp();
    if (lane == 0)
        tiles.filled[at.stage].arrive();
}

// A lane has a box of ROWS rows, which lies in one page. One that nobody sees comes from outside
// the cache, as zeros. One that is seen in part may hold another sequence's NaN, so it goes row by
// row.
template <int ROWS, int WIDTH, class side>
void fetch_pages(tile_ring<WIDTH> &tiles, tile_position at, const sequence &own, const side &from,
                 const tile_map &map, int first, int first_column) {
    const int lane = threadIdx.x % WARP, begin = first + lane * ROWS;
    const key_range safe = own.seen_by(0, own.rows - 1);
    const bool has_box = lane < KEYS / ROWS;
    const bool is_seen = has_box && begin < safe.end && begin + ROWS > safe.begin;
    const bool is_whole = is_seen && begin >= safe.begin && begin + ROWS <= safe.end;
    const u32 entry = is_whole ? own.entry_of(begin) : 0;
    const u32 partial = __ballot_sync(ALL_LANES, is_seen && !is_whole);
    head_tile<KEYS, WIDTH> &empty = tiles.wait_until_empty(at);
    barrier &filled = tiles.filled[at.stage];
    const int page = own.page_named(entry);
    const int own_page = !is_whole ? -1 : from.cache.outer_stride ? page : 0;
#pragma unroll 1
    for (int box = 0; box < KEYS / ROWS; box++) {
        const int its_page = __shfl_sync(ALL_LANES, own_page, box);
        if (!(partial >> box & 1) && is_elected()) {
            UNROLL
            for (int column = 0; column < WIDTH; column += 64)
                map.copy(empty.lines[empty.line_of(box * ROWS, column)], filled,
                         {first_column + column, int(u32(first + box * ROWS) % PAGE_SLOTS),
                          from.cache.row_stride ? own.kv_head : 0, its_page});
        }
    }
    if (partial) {
        for (u32 left = partial; left; left &= left - 1)
            empty.template start_copies<WARP, ROWS>(own, from, first, first_column,
                                                    (__ffs(left) - 1) * ROWS);
        wait_for_copies<0>();
        publish_writes();
    }
    __syncwarp();
    if (lane == 0)
        filled.arrive_expecting(sizeof empty / (KEYS / ROWS) * (KEYS / ROWS - __popc(partial)));
}

template <int WIDTH, class side>
void fetch_tile(tile_ring<WIDTH> &tiles, tile_position at, const sequence &own, const side &from,
                const tile_map &map, int first, int first_column = 0) {
    if constexpr (IS_F8)
        return widen_tile(tiles, at, own, from, first, first_column);
    else if constexpr (PAGED && BOX > 0)
        return fetch_pages<BOX>(tiles, at, own, from, map, first, first_column);
    const bool leads = threadIdx.x % WARP == 0;
    const key_range safe = own.seen_by(0, own.rows - 1);
    const int slot = own.slot_number(first);
    head_tile<KEYS, WIDTH> &empty = tiles.wait_until_empty(at);
    barrier &filled = tiles.filled[at.stage];
    if (PAGED || first < safe.begin || first + KEYS > safe.end || own.is_beside(first + KEYS - 1) ||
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
            wgmma<multiplied, KEYS, false, false>(
                scores, descriptor_of(shared.queries, 64 * warpgroup, column),
                descriptor_of(keys, 0, column), column > 0);
        wgmma_commit();
    }

    void start_mixing(attended &result, const tile_weights &weights) {
        const value_tile &values = shared.values.wait_until_filled(next_values);
        pin(result.sums);
        wgmma_begin();
        UNROLL
        for (int key = 0; key < KEYS; key += 16)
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
        start_mixing(result, weights);
        finish<0>(result.sums, shared.values, next_values);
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

        for_each_item(ITEM_LIST, [&](const item &work) {
            const sequence own = SEQUENCE_OF(work);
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
            asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(PRODUCER_REGISTERS));
        if (warp % 4 >= 2 * FILLERS)
            return;
        tile_position next;
        for_each_item(ITEM_LIST, [&](const item &work) {
            const sequence own = SEQUENCE_OF(work);
            constexpr int LINE = 128 / sizeof(Q_TYPE::stored), LINES = ceil_div(HEAD_DIM, LINE);
#pragma unroll 1
            for (u32 i = threadIdx.x % (4 * WARP); i < QUERIES * LINES; i += 2 * FILLERS * WARP)
                prefetch(rows_of(q, work.batch)
                             .row(work.row_of(i / LINES), work.head_of(i / LINES))
                             .address(i % LINES * LINE));
            work.for_each_span(own, [&](key_range tiles) {
                for (int first = tiles.begin; first < tiles.end; first += KEYS, next.advance())
                    if (warp % 2 == 0)
                        fetch_tile(shared->keys, next, own, own.keys, key_map, first);
                    else
                        fetch_tile(shared->values, next, own, own.values, value_map, first,
                                   work.first_column);
            });
        });
    }
}
