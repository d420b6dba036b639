// How the element-wise kernels split [batch, rows, dim]: each thread takes runs of 4 values, and
// neighbouring threads take neighbouring runs, across the ends of rows. With aligned rows a run is
// one load. Takes any valid call.
#pragma once

#include "common/tensor.cuh"

#define ELEMENTWISE_SHAPE i64 batches, i64 rows, i64 dim

struct run {
    i64 batch, row, column, length;

    template <class operand>
    floats<4> load(const operand &tensor) const {
        return tensor.row(batch, row).template load<4>(column, length);
    }

    template <class operand>
    void store(const operand &tensor, const floats<4> &values) const {
        tensor.row(batch, row).store(column, length, values);
    }
};

// Stores compute(run) for every run. A thread loads all of its RUNS before it stores any, because
// the output may be an input, which would keep the compiler from overlapping them.
template <class operand, class function>
void for_each_run(const operand &out, ELEMENTWISE_SHAPE, function compute) {
    const u64 per_row = ceil_div<u64>(dim, 4);
    start_next_kernel();
    for (u64 first = u64(blockIdx.x) * RUNS * THREADS; first < batches * rows * per_row;
         first += u64(gridDim.x) * RUNS * THREADS) {
        run runs[RUNS];
        UNROLL
        for (int i = 0; i < RUNS; i++) {
            u64 index = first + i * THREADS + threadIdx.x, line = index / per_row;
            i64 batch = line < rows ? 0 : line / rows;
            runs[i] = {batch, i64(line - batch * rows), i64(4 * (index - line * per_row)),
                       batch < batches ? dim : 0};
        }
        wait_for_previous_kernel();
        floats<4> results[RUNS];
        UNROLL
        for (int i = 0; i < RUNS; i++)
            results[i] = compute(runs[i]);
        UNROLL
        for (int i = 0; i < RUNS; i++)
            runs[i].store(out, results[i]);
    }
}
