// LANES threads share a row, each holding VECTORS runs of 4 values, and a block takes as many rows
// as it has threads for. Both numbers follow from `dim` alone, and so does the order of the sums.
#pragma once

#include "common/launch.cuh"

struct row_share {
    i64 batch, row;
    int length; // 0 for a spare thread, which only helps with the shuffles
};

inline row_share own_row(i64 batches, i64 rows, i64 dim) {
    const i64 index = i64(blockIdx.x) * (THREADS / LANES) + threadIdx.x / LANES;
    return {index / rows, index % rows, index / rows < batches ? int(dim) : 0};
}

inline int column_of(int vector) {
    return 4 * (vector * LANES + threadIdx.x % LANES);
}
