// As round_rows.cu, with an RMS norm first. A block takes a row, and finds it in L1 the second
// time.
#include "common/reduce.cuh"
#include "common/tensor.cuh"

KERNEL matmul_norm_rows(TENSOR(X) x, tensor<ROUNDED_TYPE, true> rounded, i64 batches, i64 rows,
                        i64 dim, TENSOR(NORM_WEIGHT) weight, float eps) {
    const int length = dim;
    start_next_kernel();
    for (int column = 32 * threadIdx.x; column < length && blockIdx.x == 0; column += 32 * THREADS)
        prefetch(weight.row().address(column));
    wait_for_previous_kernel();
    for (i64 index = blockIdx.x; index < batches * rows; index += gridDim.x) {
        const i64 batch = index < rows ? 0 : index / rows, row = index - batch * rows;
        float squares = 0;
#pragma unroll 4
        for (int column = 4 * threadIdx.x; column < length; column += 4 * THREADS) {
            const floats<4> values = x.row(batch, row).load<4>(column, length);
            UNROLL
            for (int i = 0; i < 4; i++)
                squares = fmaf(values[i], values[i], squares);
        }
        const float scale = inverse_deviation(sum_over<THREADS>(squares), length, eps);
        for (int column = 4 * threadIdx.x; column < length; column += 4 * THREADS) {
            floats<4> values = x.row(batch, row).load<4>(column, length);
            const floats<4> weights = weight.row().load<4>(column, length);
            UNROLL
            for (int i = 0; i < 4; i++)
                values[i] = values[i] * scale * weights[i];
            rounded.row(batch, row).store(column, length, values);
        }
    }
}
