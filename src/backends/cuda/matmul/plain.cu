// The first rung: a thread for each output, which walks along k. Takes any valid call.
#include "matmul/product.cuh"

KERNEL matmul_plain(MATMUL_PARAMETERS) {
    start_next_kernel();
    wait_for_previous_kernel();
    for (i64 index = i64(blockIdx.x) * THREADS + threadIdx.x; index < batches * m * n;
         index += i64(gridDim.x) * THREADS) {
        i64 batch = index / n / m, row = index / n % m, column = index % n;
        auto activations = x.row(batch, row);
        auto weights = w.row(batch, column);
        float sum = 0;
        for (i64 i = 0; i < k; i++)
            sum = fmaf(activations[i], weights[i], sum);
        out.row(batch, row).set(column, finish(sum, bias, column, softcap));
    }
}
