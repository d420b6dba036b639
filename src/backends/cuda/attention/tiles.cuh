// What the tensor-core kernels for many rows share: all but their two products.
//
// A query is a (row, head) pair. An item of work is QUERIES of those that share a KV head, 16 for
// each warp, so keys are read once for their whole group. It walks the keys that they see in tiles
// of KEYS, which start at multiples of KEYS whatever the rows: a tile of which a row sees nothing
// changes none of its bits. Scores, weights and sums stay in registers, held as mma.cuh describes.
//
// Those have room for the sums of 256 columns. Wider values are cut into slices of SLICE, and each
// slice is an item that scores the keys for itself.
#pragma once

#include "attention/schedule.cuh"
#include "common/shared_lines.cuh"

// The items of a SCHEDULED call come from a list. Otherwise they follow from the rows, and the
// spans of a tile of queries are dealt out to `spread` of them.
#undef TILE_PARAMETERS
#undef ITEM_LIST
#undef SEQUENCE_OF
#if SCHEDULED
#define TILE_PARAMETERS SPAN_PARAMETERS, SCHEDULE_PARAMETERS
#define ITEM_LIST (item_list{counts->task_count * KV_HEADS * SLICES, tasks})
#define SEQUENCE_OF(work) SEQUENCE_PLACED(work.batch, work.kv_head, work.listed.placed())
#else
#define TILE_PARAMETERS SPAN_PARAMETERS, int spread, int items
#define ITEM_LIST (item_list{items, nullptr, rows, spread})
#define SEQUENCE_OF(work) SEQUENCE(work.batch, work.kv_head)
#endif

static_assert(SPAN % KEYS == 0);
constexpr int SLICES = ceil_div(VALUE_DIM, SLICE);

struct item {
    i64 batch;
    int kv_head, share, spread, first_query, last_query;
    int first_column; // of its slice; the last slice may overlap the one before
    task listed;

    item(u32 index, const task *tasks) : listed(tasks[index / SLICES / KV_HEADS]) {
        first_column = min(index % SLICES * SLICE, VALUE_DIM - SLICE);
        kv_head = index / SLICES % KV_HEADS;
        share = 0;
        spread = 1;
        first_query = listed.tile * QUERIES;
        last_query = min(first_query + QUERIES, listed.rows * GROUP) - 1;
        batch = listed.batch;
    }

    // Later rows see more keys, so they go first.
    item(u32 index, int rows, int spread_) : spread(SPREAD ? spread_ : 1) {
        first_column = min(index % SLICES * SLICE, VALUE_DIM - SLICE);
        index /= SLICES;
        const u32 tiles = ceil_div(rows * GROUP, QUERIES), rest = index / KV_HEADS / spread;
        kv_head = index % KV_HEADS;
        share = index / KV_HEADS % spread;
        first_query = (tiles - 1 - rest % tiles) * QUERIES;
        last_query = min(first_query + QUERIES, rows * GROUP) - 1;
        batch = rest / tiles;
    }

    bool has(int query) const {
        return first_query + query <= last_query;
    }

    // A spare query repeats the last.
    int row_of(int query) const {
        return u32(min(first_query + query, last_query)) / GROUP;
    }

    int head_of(int query) const {
        return kv_head * GROUP + u32(min(first_query + query, last_query)) % GROUP;
    }

    // Calls visit(tiles) for each of its spans, where `tiles` begins with a tile and is not empty.
    template <class visitor>
    void for_each_span(const sequence &own, visitor visit) const {
        key_range seen = own.seen_by(row_of(0), row_of(QUERIES - 1));
        if (SCHEDULED)
            seen = {max(seen.begin, listed.begin), min(seen.end, listed.end)};
        if (PAGED && seen.begin >= seen.end)
            return;
        seen.begin = u32(seen.begin) / KEYS * KEYS;
        if constexpr (SPAN == 0)
            visit(seen);
        else
            for (int first = (span_of(seen.begin) + share) * SPAN; first < seen.end;
                 first += spread * SPAN)
                visit(key_range{max(first, seen.begin), min(first + SPAN, seen.end)});
    }
};

struct item_list {
    int count;
    const task *tasks;
    int rows, spread;

    item operator[](u32 index) const {
        if constexpr (SCHEDULED)
            return {index, tasks};
        else
            return {index, rows, spread};
    }
};

// ROWS queries, keys or values, with a panel of ROWS lines for each 64 columns. The products stop
// at WIDTH, so the rest of the last panel may hold anything.
template <int ROWS, int WIDTH>
struct head_tile : shared_lines<ROWS * ceil_div(WIDTH, 64)> {
    static constexpr int PIECES = WIDTH / 8;

    static int line_of(int row, int column) {
        return column / 64 * ROWS + row;
    }

    uint4 &piece_at(int row, int column) {
        return this->piece(line_of(row, column), column % 64 / 8);
    }

    // By the threads 0 to COPIERS − 1 of a group, for COUNT rows. Takes any tile, even one that
    // wraps, or that reaches slots which nobody sees.
    template <int COPIERS, int COUNT = ROWS, class side>
    void start_copies(const sequence &own, const side &from, int first, int first_column = 0,
                      int first_row = 0) {
        const key_range safe = own.seen_by(0, own.rows - 1);
#pragma unroll 4
        for (u32 i = threadIdx.x % COPIERS; i < COUNT * PIECES; i += COPIERS) {
            const int row = first_row + i / PIECES, column = i % PIECES * 8;
            const int at = safe.nearest(first + row);
            if (IS_F8 || own.is_beside(at))
                (eight_halves &)piece_at(row, column) =
                    load_halves(own, from, at, first_column + column);
            else
                start_copy(piece_at(row, column),
                           own.slot(from, at).address(first_column + column));
        }
        commit_copies();
    }
};

using query_tile = head_tile<QUERIES, HEAD_DIM>;
using key_tile = head_tile<KEYS, HEAD_DIM>;
using value_tile = head_tile<KEYS, SLICE>;

// The first of a warp's queries, and a lane's upper or lower one.
inline int first_query_of_warp() {
    return threadIdx.x / WARP * 16;
}

inline int query_of_lane(int lower) {
    return first_query_of_warp() + threadIdx.x % WARP / 4 + 8 * lower;
}

// Each warp rounds its own queries into the tile. Returns, for the lane's two queries, what turns a
// product with a key into a scaled one; that is positive, since the queries take the scale's sign.
inline floats<2> stage_queries(query_tile &tile, TENSOR(Q) q, const item &work, float scale) {
    constexpr int LANES = HEAD_DIM <= 64 ? 8 : HEAD_DIM <= 128 ? 16 : 32; // that share a query
    constexpr int AT_ONCE = WARP / LANES, TURNS = 16 / AT_ONCE;
    constexpr int RUNS = 2 * ceil_div(HEAD_DIM, 8 * LANES); // of 4 values, in a lane
    constexpr int LOADED = TURNS >> RUNS / 2 - 1; // turns whose values the registers hold at once
    const int lane = threadIdx.x % WARP;
    auto column_of = [&](int run) { return (run / 2 * LANES + lane % LANES) * 8 + run % 2 * 4; };
    auto query_of = [&](int turn) { return first_query_of_warp() + turn * AT_ONCE + lane / LANES; };
    const auto length = length_unless<4 * RUNS * LANES == HEAD_DIM>(HEAD_DIM);
    floats<4> loaded[LOADED][RUNS];
    auto load = [&](int turn) {
        const auto own =
            rows_of(q, work.batch).row(work.row_of(query_of(turn)), work.head_of(query_of(turn)));
        UNROLL
        for (int run = 0; run < RUNS; run++)
            loaded[turn % LOADED][run] = own.load<4>(column_of(run), length);
    };
    UNROLL
    for (int turn = 0; turn < LOADED; turn++)
        load(turn);
    floats<2> undo = {1, 1};
    UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        const floats<4> *values = loaded[turn % LOADED];
        float factor = 1;
        if constexpr (IS_NARROW && !is_same<Q_TYPE, f16>) {
            float largest = 0;
            UNROLL
            for (int i = 0; i < 4 * RUNS; i++)
                largest = fmaxf(largest, fabsf(values[i / 4][i % 4]));
            const query_scaling scaling(max_over<LANES>(largest));
            const float theirs = __shfl_sync(ALL_LANES, scaling.undo, lane / 4 % AT_ONCE * LANES);
            if (lane / 4 / AT_ONCE == turn % (TURNS / 2))
                undo[turn / (TURNS / 2)] = theirs;
            factor = scaling.factor;
        }
        factor = copysignf(factor, scale);
        UNROLL
        for (int run = 0; run < RUNS; run += 2) {
            eight_halves halves;
            UNROLL
            for (int i = 0; i < 4; i++)
                halves[i] = round_pair<multiplied>(values[run + i / 2][i % 2 * 2] * factor,
                                                   values[run + i / 2][i % 2 * 2 + 1] * factor);
            if (column_of(run) < length)
                (eight_halves &)tile.piece_at(query_of(turn), column_of(run)) = halves;
        }
        if (turn + LOADED < TURNS)
            load(turn + LOADED);
    }
    return {undo[0] * fabsf(scale), undo[1] * fabsf(scale)};
}

using tile_scores = floats<4>[KEYS / 8];
using tile_weights = vector<u32, 4>[KEYS / 16]; // as A operands

inline void round_weights(const tile_scores &scores, tile_weights &weights) {
    UNROLL
    for (int i = 0; i < KEYS / 4; i++)
        weights[i / 4][i % 4] =
            round_pair<multiplied>(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
}

// What a warp's queries have gathered from some of the keys.
struct attended {
    floats<4> sums[SLICE / 8] = {};
    span_softmax softmax[2]; // of the lane's upper and lower query

    attended(floats<2> scales) {
        UNROLL
        for (int lower = 0; lower < 2; lower++) // neither 0 nor infinity may meet a hidden score
            softmax[lower] = {-INFINITY, 0,
                              CAPPED ? LOG2_E
                                     : fminf(fmaxf(scales[lower] * LOG2_E, 0x1p-120f), 0x1p120f)};
    }

    // Turns the products with the tile of keys from `first` into weights. Returns the factors by
    // which to `rescale` the sums of the earlier tiles. `total` is this lane's part until `close`.
    floats<2> weigh(tile_scores &scores, floats<2> scales, const sequence &own, const item &work,
                    int first) {
        UNROLL
        for (int i = 0; i < KEYS / 2 && CAPPED; i++)
            scores[i / 4][i % 4] = own.capped(scores[i / 4][i % 4] * scales[i / 2 % 2]);
        const int seen_from = own.seen_by(work.row_of(QUERIES - 1)).begin;
        const int seen_until =
            own.mask.present ? own.earlier.value : own.seen_by(work.row_of(0)).end;
        if (first < seen_from || first + KEYS > seen_until) {
            UNROLL
            for (int i = 0; i < KEYS / 2; i++)
                if (!own.sees(work.row_of(query_of_lane(i / 2 % 2)),
                              first + threadIdx.x % 4 * 2 + i / 4 * 8 + i % 2))
                    scores[i / 4][i % 4] = -INFINITY;
        }
        floats<2> factors;
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            auto score = [&](int i) -> float & { return scores[i / 2][2 * lower + i % 2]; };
            floats<2> largest = {score(0), score(1)}, total = {}; // two chains, for their latency
            UNROLL
            for (int i = 2; i < KEYS / 4; i++)
                largest[i % 2] = fmaxf(largest[i % 2], score(i));
            factors[lower] = softmax[lower].raise_to(max_over<4>(fmaxf(largest[0], largest[1])));
            UNROLL
            for (int i = 0; i < KEYS / 4; i++)
                total[i % 2] += score(i) = softmax[lower].weight_of(score(i));
            softmax[lower].total = fmaf(softmax[lower].total, factors[lower], total[0] + total[1]);
        }
        return factors;
    }

    void rescale(floats<2> factors) {
        UNROLL
        for (int i = 0; i < SLICE / 2; i++)
            sums[i / 4][i % 4] *= factors[i / 2 % 2];
    }

    void close() {
        UNROLL
        for (int lower = 0; lower < 2; lower++)
            softmax[lower].total = sum_over<4>(softmax[lower].total);
    }

    void join(const attended &other) {
        const span_softmax::factors each[] = {softmax[0].join(other.softmax[0]),
                                              softmax[1].join(other.softmax[1])};
        UNROLL
        for (int i = 0; i < SLICE / 2; i++)
            sums[i / 4][i % 4] =
                each[i / 2 % 2].joined(sums[i / 4][i % 4], other.sums[i / 4][i % 4]);
    }

    // Calls store(column, four sums) for the lane's share of one of its queries.
    template <class storer>
    void for_each_run(int lower, storer store) const {
        UNROLL
        for (int i = 0; i < SLICE / 8; i += 2)
            store(8 * i + column_of_run(), gather_run(sums[i], sums[i + 1], lower));
    }

    // In result_of(row, head).
    template <class finder>
    void store_span(const item &work, finder result_of) const {
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            const int query = query_of_lane(lower);
            span_result &result = *result_of(work.row_of(query), work.head_of(query));
            for_each_run(lower, [&](int column, floats<4> run) {
                if (work.has(query))
                    store_whole(result.sums + work.first_column + column, run);
            });
            if (work.has(query) && threadIdx.x % 4 == 0)
                result.softmax = softmax[lower];
        }
    }

    void store(const item &work, const ending &end, floats<2> sinks) {
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            const int query = query_of_lane(lower), length = work.has(query) ? VALUE_DIM : 0;
            const int row = work.row_of(query), head = work.head_of(query);
            const auto own = rows_of(end.out, work.batch).row(row, head);
            softmax[lower].close(end, sinks[lower], work.batch, row, head,
                                 work.has(query) && threadIdx.x % 4 == 0 && work.first_column == 0);
            const normalizer normalized(softmax[lower]);
            for_each_run(lower, [&](int column, floats<4> run) {
                own.store(work.first_column + column, length, normalized(run));
            });
        }
    }
};

// Does an item, given attend(result, tiles), which does one span of it.
template <class attender>
void attend_to_spans(const item &work, const sequence &own, floats<2> scales, const ending &end,
                     span_result *span_results, int kept, attender attend) {
    const floats<2> sinks = {end.sink_of(work.head_of(query_of_lane(0))),
                             end.sink_of(work.head_of(query_of_lane(1)))};
    attended all(scales);
    work.for_each_span(own, [&](key_range tiles) {
        attended span(scales);
        attend(span, tiles);
        span.close();
        if constexpr (SPREAD)
            span.store_span(work, [&](int row, int head) {
                return results_of(span_results, kept, own, row, head) + span_of(tiles.begin);
            });
        else if constexpr (SPAN > 0)
            all.join(span);
        else
            all = span;
    });
    if (SCHEDULED && work.listed.results >= 0)
        all.store_span(work, [&](int row, int head) {
            return span_results + work.listed.results + row * HEADS + head;
        });
    else if constexpr (!SPREAD)
        all.store(work, end, sinks);
}
