// A warp for each row, which is as short as a head. Its second pass finds x in the cache.
#include "common/activations.cuh"
#include "common/reduce.cuh"
#include "common/tensor.cuh"

KERNEL gated_norm(TENSOR(X) x, TENSOR(GATE) gate, TENSOR(WEIGHT) weight, TENSOR(OUT) out,
                  i64 batches, i64 rows, i64 dim, float eps) {
    const i64 line = i64(blockIdx.x) * (THREADS / WARP) + threadIdx.x / WARP;
    const i64 batch = line / rows, row = line % rows, first = 4 * (threadIdx.x % WARP);
    start_next_kernel();
    wait_for_previous_kernel();
    if (batch >= batches)
        return;
    float squares = 0;
    for (i64 column = first; column < dim; column += 4 * WARP) {
        const floats<4> values = x.row(batch, row).load<4>(column, dim);
        prefetch(gate.row(batch, row).address(column));
        UNROLL
        for (int i = 0; i < 4; i++)
            squares = fmaf(values[i], values[i], squares);
    }
    const float scale = inverse_deviation(sum_over<WARP>(squares), dim, eps);
    for (i64 column = first; column < dim; column += 4 * WARP) {
        floats<4> values = x.row(batch, row).load<4>(column, dim);
        const floats<4> gates = gate.row(batch, row).load<4>(column, dim);
        const floats<4> weights =
            weight.present ? weight.row().load<4>(column, dim) : floats<4>{1, 1, 1, 1};
        UNROLL
        for (int i = 0; i < 4; i++)
            values[i] = values[i] * scale * (weights[i] * silu_of(gates[i]));
        out.row(batch, row).store(column, dim, values);
    }
}
