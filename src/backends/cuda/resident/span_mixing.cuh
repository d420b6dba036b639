// From one row's scores to its sums over a span, in the order of tiles.cuh's `attended`.
//
// A warp weighs all of a query's tiles side by side, four lanes to a tile. Another then takes the
// weights of all the queries through the chain of sums of a strip: 16 columns of the values.
#pragma once

#include "attention/tiles.cuh"
#include "resident/stage.cuh"

constexpr int SPAN_TILES = SPAN / KEYS, STRIPS = HEAD_DIM / 16, OWN_QUERIES = GROUP < 8 ? GROUP : 8;
static_assert(SPAN_TILES % 8 == 0 && KEYS % 32 == 0 && KEYS <= 16 * COMPUTING_WARPS);
static_assert(SLICE == HEAD_DIM && STRIPS * KEYS <= SPAN);

struct tile_run {
    int first, count;
};

// A query's row begins with its softmax's unit. Each 16 scores are then in the order of the four
// lanes that have them, and are −infinity where it sees no key.
constexpr int SCORES_START = 4;

struct score_rows {
    float *first; // in the mail, or in shared memory
    u32 stride;

    float *operator[](int query) const {
        return first + query * stride;
    }

    static void post(float *address, floats<4> run) {
        if (!__isShared(address))
            return send(address, run);
        UNROLL
        for (int i = 0; i < 4; i++)
            run[i] = sendable(run[i]);
        *(floats<4> *)__cvta_shared_to_generic(shared_address(address)) = run;
    }
};

// Four of a query's sums over a span, and the softmax that they are under.
struct partial_span {
    span_softmax softmax;
    floats<4> sums;
};

// A row that nobody sees becomes zeros.
template <class side>
void start_piece(uint4 &piece, const sequence &own, const side &from, key_range seen, int at,
                 int column) {
    const bool is_seen = seen.contains(at);
    start_copy(piece, is_seen ? own.slot(from, at).address(column) : from.cache.row().address(0),
               is_seen ? 16 : 0);
}

struct span_mixer {
    uint4 values[2 * SPAN + 2 * STRIPS];
    vector<u32, 4> weights[OWN_QUERIES][KEYS / 32 * 4 * SPAN_TILES + 4]; // padded for the banks
    float factors[OWN_QUERIES][SPAN_TILES];    // for what the earlier tiles have summed
    float totals[OWN_QUERIES][4 * SPAN_TILES]; // of each lane's weights
    span_softmax softmaxes[OWN_QUERIES];       // but for their totals

    // The values are one strip of SPAN `rows`, or all the strips of KEYS.
    uint4 &piece_at(int row, int column, int rows) {
        return values[column / 8 * (rows + 1) + row];
    }

    // Starts copying the values, but for those at `skipped`. Returns this thread's piece of them,
    // if it has one.
    uint4 *start(const sequence &own, key_range seen, tile_run tiles, int first_column,
                 bool has_all_strips, int skipped) {
        const u32 count = has_all_strips ? 2 * STRIPS * KEYS : 2 * KEYS * tiles.count;
        uint4 *fresh = nullptr;
#pragma unroll 2
        for (u32 i = threadIdx.x; i < count; i += COMPUTING_THREADS) {
            const int row = has_all_strips ? i / (2 * STRIPS) : i / 2;
            const int column = 8 * (has_all_strips ? i % (2 * STRIPS) : i % 2);
            const int at = tiles.first * KEYS + row;
            uint4 &piece = piece_at(row, column, has_all_strips ? KEYS : SPAN);
            if (at == skipped)
                fresh = &piece;
            else
                start_piece(piece, own, own.values, seen, at, first_column + column);
        }
        commit_copies();
        return fresh;
    }

    // By one warp, for `count` tiles of a query's row, from its `first`.
    void weigh(int query, const float *row, int first, int count) {
        constexpr int RUNS = KEYS / 16;
        const int lane = threadIdx.x % WARP;
        float earlier = -INFINITY; // the largest score of the tiles before these eight
#pragma unroll 1
        for (int eight = 0; eight < (SPAN_TILES > 8 ? count : 1); eight += 8) {
            const int tile = eight + lane / 4;
            const float *own = row + SCORES_START + (first + min(tile, count - 1)) * KEYS;
            auto address_of = [&](int i) { return i < RUNS ? own + 16 * i + lane % 4 * 4 : row; };
            floats<4> scores[RUNS + 1];
            UNROLL
            for (int i = 0; i <= RUNS; i++)
                scores[i] = peek_run(address_of(i));
            await(scores, address_of);

            floats<4> largest = scores[0];
            UNROLL
            for (int i = 4; i < 4 * RUNS; i++)
                largest[i % 4] = fmaxf(largest[i % 4], scores[i / 4][i % 4]);
            span_softmax softmax = {earlier, 0, scores[RUNS][0]};
            float so_far =
                max_over<4>(fmaxf(fmaxf(largest[0], largest[1]), fmaxf(largest[2], largest[3])));
            if (count > 1) {
                UNROLL
                for (int distance = 4; distance < WARP; distance *= 2)
                    so_far = fmaxf(so_far, __shfl_up_sync(ALL_LANES, so_far, distance));
                const float before = __shfl_up_sync(ALL_LANES, so_far, 4);
                softmax.largest = lane < 4 ? earlier : fmaxf(earlier, before);
            }
            const float factor = softmax.raise_to(so_far);
            if (lane % 4 == 0)
                factors[query][tile] = factor;

            floats<2> total = {};
            UNROLL
            for (int i = 0; i < 4 * RUNS; i++)
                total[i % 2] += scores[i / 4][i % 4] = softmax.weight_of(scores[i / 4][i % 4]);
            UNROLL
            for (int i = 0; i < RUNS / 2; i++) {
                vector<u32, 4> pairs;
                UNROLL
                for (int j = 0; j < 4; j++)
                    pairs[j] = round_pair<cached>(scores[2 * i + j / 2][j % 2 * 2],
                                                  scores[2 * i + j / 2][j % 2 * 2 + 1]);
                weights[query][4 * (i * SPAN_TILES + eight) + lane] = pairs;
            }
            totals[query][4 * eight + lane] = total[0] + total[1];
            if (tile == count - 1 && lane % 4 == 0)
                softmaxes[query] = softmax;
            if (SPAN_TILES > 8)
                earlier = __shfl_sync(ALL_LANES, softmax.largest, WARP - 1);
        }
    }

    // By one warp, in which the lanes 4g to 4g + 3 have a query. Each gets the sums of the four
    // columns from column_of_run().
    partial_span mix(int query, int strip, int count, bool has_all_strips) {
        const int lane = threadIdx.x % WARP;
        u32 from = shared_address(
            &piece_at(lane % 16, 16 * strip + lane / 16 * 8, has_all_strips ? KEYS : SPAN));
        span_softmax softmax = softmaxes[query];
        floats<4> sums[2] = {};
#pragma unroll 1
        for (int tile = 0; tile < count; tile++, from += KEYS * sizeof(uint4)) {
            const float factor = factors[query][tile];
            softmax.total = fmaf(softmax.total, factor, totals[query][4 * tile + lane % 4]);
            UNROLL
            for (int i = 0; i < 4; i++)
                sums[i / 2][i % 2] *= factor;
            UNROLL
            for (int i = 0; i < KEYS / 32; i++) {
                const vector<u32, 4> pairs = weights[query][4 * (i * SPAN_TILES + tile) + lane % 4];
                UNROLL
                for (int j = 0; j < 2; j++)
                    mma_twice<cached>(sums, {pairs[2 * j], 0, pairs[2 * j + 1], 0},
                                      load_blocks<true>(from + (32 * i + 16 * j) * sizeof(uint4)));
            }
        }
        softmax.total = sum_over<4>(softmax.total);
        return {softmax, gather_run(sums[0], sums[1], 0)};
    }
};
