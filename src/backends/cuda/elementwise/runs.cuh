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

// Calls store(run, compute(run)) for every run; one past the end has a length of 0. A thread
// computes all of its RUNS before it stores any, because the output may be an input, which would
// keep the compiler from overlapping their loads.
template <class loader, class storer>
void for_each_run(ELEMENTWISE_SHAPE, loader compute, storer store) {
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
        decltype(compute(runs[0])) results[RUNS];
        UNROLL
        for (int i = 0; i < RUNS; i++)
            results[i] = compute(runs[i]);
        UNROLL
        for (int i = 0; i < RUNS; i++)
            store(runs[i], results[i]);
    }
}

template <class operand, class loader>
void for_each_run(const operand &out, ELEMENTWISE_SHAPE, loader compute) {
    for_each_run(batches, rows, dim, compute,
                 [&](const run &at, const floats<4> &values) { at.store(out, values); });
}

template <class function>
floats<4> map(floats<4> values, function of_one) {
    UNROLL
    for (int i = 0; i < 4; i++)
        values[i] = of_one(values[i]);
    return values;
}
