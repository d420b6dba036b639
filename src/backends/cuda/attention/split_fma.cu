// Keys split across the device, in float32: see split.cuh.
//
// A worker is the lanes that share a key, 8 values each, or more if a warp would not cover it. It
// takes KEYS of each tile, and uses each of them for all of the block's queries, which it holds in
// registers.
#include "attention/split.cuh"

constexpr int LANES = DIM > 8 * WARP ? WARP : DIM / 8, WORKERS = THREADS / LANES;
constexpr int RUNS = DIM / 4 / LANES; // of 4 values, in a lane

KERNEL attention_split_fma(SPLIT_PARAMETERS) {
    extern __shared__ worker_results<WORKERS> results[];
    const int worker = threadIdx.x / LANES, lane = threadIdx.x % LANES;
    auto column_of = [&](int run) { return 4 * (lane + run * LANES); };

    start_next_kernel();
    const split_block block(rows, blockIdx.x);
    const sequence own = SEQUENCE(block.batch, block.kv_head);
    const split_tiles<WORKERS * KEYS> tiles(block, own);
    tiles.prefetch_first(own, block, q);
    own.wait();
    if (tiles.first >= tiles.end)
        return finish_split<WORKERS>(nullptr, block, rows, ENDING, split_sums, split_states);

    floats<4> queries[QUERIES][RUNS], sums[QUERIES][RUNS] = {};
    softmax_state states[QUERIES];
    int query_rows[QUERIES];
    UNROLL
    for (int i = 0; i < RUNS * QUERIES; i++) {
        query_rows[i / RUNS] = block.row_of(i / RUNS);
        queries[i / RUNS][i % RUNS] = rows_of(q, block.batch)
                                          .row(query_rows[i / RUNS], block.head_of(i / RUNS))
                                          .load<4>(column_of(i % RUNS), HEAD_DIM);
    }

    for (int tile = tiles.first; tile < tiles.end; tile = tiles.after(tile)) {
        const int first = tile + worker * KEYS;
        floats<4> keys[KEYS][RUNS], values[KEYS][RUNS];
        UNROLL
        for (int i = 0; i < RUNS * KEYS; i++) {
            const int at = tiles.nearest(first + i / RUNS);
            keys[i / RUNS][i % RUNS] = own.load(own.keys, at, column_of(i % RUNS));
            values[i / RUNS][i % RUNS] = own.load(own.values, at, column_of(i % RUNS));
        }

        UNROLL
        for (int query = 0; query < QUERIES; query++) {
            float scores[KEYS], largest = -INFINITY;
            UNROLL
            for (int key = 0; key < KEYS; key++) {
                float product = 0;
                UNROLL
                for (int i = 0; i < 4 * RUNS; i++)
                    product = fmaf(queries[query][i / 4][i % 4], keys[key][i / 4][i % 4], product);
                scores[key] =
                    own.score(sum_over<LANES>(product) * scale, query_rows[query], first + key);
                largest = fmaxf(largest, scores[key]);
            }
            const float factor = states[query].raise_to(largest);
            UNROLL
            for (int key = 0; key < KEYS; key++) {
                const float weight = states[query].weight_of(scores[key]);
                states[query].total += weight;
                UNROLL
                for (int i = 0; i < 4 * RUNS; i++) {
                    float &sum = sums[query][i / 4][i % 4];
                    sum = fmaf(weight, values[key][i / 4][i % 4], key == 0 ? sum * factor : sum);
                }
            }
        }
    }

    UNROLL
    for (int query = 0; query < QUERIES; query++) {
        UNROLL
        for (int run = 0; run < RUNS; run++)
            results->sums[worker][query][lane + run * LANES] = sums[query][run];
        if (lane == 0)
            results->states[worker][query] = states[query];
    }
    __syncthreads();
    finish_split(results, block, rows, ENDING, split_sums, split_states);
}
