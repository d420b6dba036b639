// Many rows over a 16-bit or f8 cache on tensor cores, for sm_80 and later: see tiles.cuh.
//
// A block does one item, or more of a long schedule. It has room for one tile of keys and one of
// values, and cp.async refills each while the warps multiply by the other.
#include "attention/tiles.cuh"

struct staged {
    query_tile queries;
    key_tile keys;
    value_tile values;
};

// 16 rows by 16 columns, as four blocks in the order down then across, or across then down.
template <bool DOWN_FIRST, bool TRANSPOSED, int ROWS, int WIDTH>
vector<u32, 4> read_square(const head_tile<ROWS, WIDTH> &tile, int row, int column) {
    const int fast = threadIdx.x / 8 % 2, slow = threadIdx.x / 16 % 2;
    return tile.template read_blocks<TRANSPOSED>(
        tile.line_of(row + 8 * (DOWN_FIRST ? fast : slow), column),
        column % 64 / 8 + (DOWN_FIRST ? slow : fast));
}

inline void score(tile_scores &scores, const staged &tiles) {
    UNROLL
    for (int column = 0; column < HEAD_DIM; column += 16) {
        const vector<u32, 4> queries =
            read_square<true, false>(tiles.queries, first_query_of_warp(), column);
        UNROLL
        for (int key = 0; key < KEYS; key += 16)
            mma_twice<multiplied>(&scores[key / 8], queries,
                                  read_square<false, false>(tiles.keys, key, column));
    }
}

inline void mix(attended &result, const tile_weights &weights, const staged &tiles) {
    UNROLL
    for (int key = 0; key < KEYS; key += 16) {
        UNROLL
        for (int column = 0; column < SLICE; column += 16)
            mma_twice<multiplied>(&result.sums[column / 8], weights[key / 16],
                                  read_square<true, true>(tiles.values, key, column));
    }
}

KERNEL attention_warp_tiles(TILE_PARAMETERS) {
    extern __shared__ staged shared[];
    auto wait_for_tile = [] {
        wait_for_copies<0>();
        __syncthreads();
    };

    if (SCHEDULED)
        wait_for_previous_kernel();
    const item_list list = ITEM_LIST;
    for (u32 index = blockIdx.x; index < list.count; index += gridDim.x) {
        const item work = list[list.ticket_for(index)];
        const sequence own = SEQUENCE_OF(work);
        own.wait();
        loaded_queries queries;
        queries.load(q, work);
        const floats<2> scales = queries.stage(shared->queries, q, work, scale);
        attend_to_spans(
            work, own, scales, ENDING, span_results, kept, shared->queries,
            [&](attended &result, key_range tiles) {
                shared->keys.start_copies<THREADS>(own, own.keys, tiles.begin);
                for (int first = tiles.begin; first < tiles.end; first += KEYS) {
                    wait_for_tile();
                    shared->values.start_copies<THREADS>(own, own.values, first, work.first_column);
                    tile_scores scores = {};
                    score(scores, *shared);
                    wait_for_tile();
                    if (first + KEYS < tiles.end)
                        shared->keys.start_copies<THREADS>(own, own.keys, first + KEYS);
                    result.rescale(result.weigh(scores, scales, own, work, first));
                    tile_weights weights;
                    round_weights(scores, weights);
                    mix(result, weights, *shared);
                }
            },
            [] {});
        if (!SCHEDULED)
            break;
        __syncthreads();
    }
    start_next_kernel();
}
