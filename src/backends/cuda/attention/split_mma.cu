// split_mma.cuh in a launch of its own: a block for each split.
#include "attention/split_mma.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    attention_split_mma(SPLIT_PARAMETERS) {
    extern __shared__ worker_results<WORKERS> results[];
    __shared__ staged_queries queries;
    __shared__ part_products parts; // if there is more than one
    const int worker = threadIdx.x / WARP / PARTS;

    start_next_kernel();
    const split_block block(rows, blockIdx.x);
    const sequence own = SEQUENCE(block.batch, block.kv_head);
    const split_tiles<KEYS * WORKERS> tiles(block, own);
    tiles.prefetch_first(own, block, q);
    own.wait();
    if (tiles.first >= tiles.end)
        return finish_split<WORKERS>(nullptr, block, rows, ENDING, split_sums, split_states);

    key_tile keys;
    value_tile values;
    keys.load(own, tiles, tiles.first + KEYS * worker);
    values.load(own, tiles, tiles.first + KEYS * worker);
    queries.fill(q, block);
    __syncthreads();
    attend(own, block, tiles, keys, values, queries, parts, scale, results);
    __syncthreads();
#if PARTS > 1 // for racecheck, as in add_parts
    __syncthreads();
#endif
    finish_split(results, block, rows, ENDING, split_sums, split_states);
}
