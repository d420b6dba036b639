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

#include "attention/head_tiles.cuh"

using tile_scores = floats<4>[KEYS / 8];
using tile_weights = vector<u32, 4>[KEYS / 16]; // as A operands

inline void round_weights(const tile_scores &scores, tile_weights &weights) {
    UNROLL
    for (int i = 0; i < KEYS / 4; i++)
        weights[i / 4][i % 4] =
            round_pair<multiplied>(scores[i / 2][i % 2 * 2], scores[i / 2][i % 2 * 2 + 1]);
}

// A bit for each of a lane's scores of one query whose key is among the tile's first `count`.
inline u32 keys_before(int count) {
    const int past = min(max(count - int(threadIdx.x % 4 * 2), 0), KEYS);
    return __funnelshift_lc(~0u, 0, past / 8 * 2 + min(past % 8, 2));
}

inline void hide_unseen(tile_scores &scores, const sequence &own, const item &work, int first) {
    UNROLL
    for (int lower = 0; lower < 2; lower++) {
        const int row = work.row_of(query_of_lane(lower));
        const key_range seen = own.seen_by(row);
        const u32 inside = keys_before(seen.end - first) & ~keys_before(seen.begin - first);
        UNROLL
        for (int i = 0; i < KEYS / 4; i++) {
            const int at = first + threadIdx.x % 4 * 2 + i / 2 * 8 + i % 2;
            if (own.mask.present ? !own.sees(row, at) : !(inside & 1u << i))
                scores[i / 2][2 * lower + i % 2] = -INFINITY;
        }
    }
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
        if (first < seen_from || first + KEYS > seen_until)
            hide_unseen(scores, own, work, first);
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

    // Calls store(column, two sums) for the lane's share of each 8 columns of one of its queries.
    template <class storer>
    void for_each_pair(int lower, storer store) const {
        UNROLL
        for (int i = 0; i < SLICE / 8; i++)
            store(8 * i, floats<2>{sums[i][2 * lower], sums[i][2 * lower + 1]});
    }

    // In result_of(row, head).
    template <class finder>
    void store_span(const item &work, finder result_of) const {
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            const int query = query_of_lane(lower);
            if (!work.has(query))
                continue;
            span_result &result = *result_of(work.row_of(query), work.head_of(query));
            for_each_pair(lower, [&](int column, floats<2> pair) {
                store_whole(result.sums + work.first_column + column + threadIdx.x % 4 * 2, pair);
            });
            if (threadIdx.x % 4 == 0)
                result.softmax = softmax[lower];
        }
    }

    // Results of 16 bits take the place of the warp's queries first, so that they leave in whole
    // lines.
    void store(const item &work, const ending &end, floats<2> sinks, query_tile &room) {
        constexpr bool IS_STAGED =
            sizeof(OUT_TYPE::stored) == 2 && OUT_ALIGNED && SLICE <= ceil_div(HEAD_DIM, 64) * 64;
        UNROLL
        for (int lower = 0; lower < 2; lower++) {
            const int query = query_of_lane(lower);
            softmax[lower].close(end, sinks[lower], work.batch, work.row_of(query),
                                 work.head_of(query),
                                 work.has(query) && threadIdx.x % 4 == 0 && work.first_column == 0);
            const normalizer normalized(softmax[lower]);
            if (IS_STAGED)
                for_each_pair(lower, [&](int column, floats<2> pair) {
                    pair = normalized(pair);
                    uint4 &piece = room.piece_beyond(query_of_lane(0), 0, 8 * lower, column);
                    ((u32 *)&piece)[threadIdx.x % 4] = round_pair<OUT_TYPE>(pair[0], pair[1]);
                });
            else if (work.has(query))
                for_each_pair(lower, [&](int column, floats<2> pair) {
                    rows_of(end.out, work.batch)
                        .row(work.row_of(query), work.head_of(query))
                        .store(work.first_column + column + int(threadIdx.x % 4 * 2), VALUE_DIM,
                               normalized(pair));
                });
        }
        if constexpr (IS_STAGED) {
            using lanes = query_lanes<SLICE>;
            eight_halves pieces[lanes::TURNS];
            __syncwarp();
            UNROLL
            for (int turn = 0; turn < lanes::TURNS; turn++)
                pieces[turn] = lanes::has(0) ? lanes::piece_of(room, turn, 0) : eight_halves{};
            __syncwarp();
            UNROLL
            for (int turn = 0; turn < lanes::TURNS; turn++) {
                auto *to = lanes::row_of(end.out, work, turn)
                               .address(work.first_column + lanes::column_of(0));
                if (lanes::has(0) && work.has(lanes::query_of(turn)))
                    store_whole((u32 *)to, pieces[turn]);
            }
        }
    }
};

// Does an item, given attend(result, tiles), which does one span of it. It calls look_ahead() once
// it has no more use for the keys, and before it stores its results.
template <class attender, class looker>
void attend_to_spans(const item &work, const sequence &own, floats<2> scales, const ending &end,
                     span_result *span_results, int kept, query_tile &room, attender attend,
                     looker look_ahead) {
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
    look_ahead();
    if (SCHEDULED && work.listed.results >= 0)
        all.store_span(work, [&](int row, int head) {
            return span_results + work.listed.results + row * HEADS + head;
        });
    else if constexpr (!SPREAD)
        all.store(work, end, sinks, room);
}
