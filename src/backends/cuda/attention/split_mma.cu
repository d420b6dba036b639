// split_mma.cuh in a launch of its own: a block for each split.
#include "attention/split_mma.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    attention_split_mma(SPLIT_PARAMETERS) {
    extern __shared__ worker_results<WARPS> results[];
    __shared__ staged_queries queries;
    const int warp = threadIdx.x / WARP;

    start_next_kernel();
    const split_block block(rows, blockIdx.x);
    const sequence own = SEQUENCE(block.batch, block.kv_head);
    const split_tiles<KEYS * WARPS> tiles(block, own);
    tiles.prefetch_first(own, block, q);
    own.wait();
    if (tiles.first >= tiles.end)
        return finish_split<WARPS>(nullptr, block, rows, out, split_sums, split_states);

    key_tile keys;
    value_tile values;
    keys.load(own, tiles, tiles.first + KEYS * warp);
    values.load(own, tiles, tiles.first + KEYS * warp);
    queries.fill(q, block);
    __syncthreads();
    attend(own, block, tiles, keys, values, queries, scale, results);
    __syncthreads();
    finish_split(results, block, rows, out, split_sums, split_states);
}
