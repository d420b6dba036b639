// How row_gate.cu and row_down.cu get the weights of row_sums.cuh.
#pragma once

#include "experts/row_sums.cuh"

inline int own_warp() {
    return __shfl_sync(ALL_LANES, threadIdx.x / WARP, 0);
}

struct product_memory : warp_sums {
    staged_step x[WARPS][TURNS];
};

// Two ways to fetch the weights, which give the same bits. A `row_product` has:
//
//     memory             the block's shared memory
//     its constructor    for the whole block, before anything else
//     start              begins to fetch. source_of(tile, slot, lane) is asked by whole warps
//     finish             once the warp has staged its steps. It ends with a barrier
#if STAGES > 0
#include "experts/row_ring.cuh"
#else
#include "experts/row_registers.cuh"
#endif
