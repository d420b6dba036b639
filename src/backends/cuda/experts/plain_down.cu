// The second product of any valid call, and the weighted sum: a warp for each output.
#include "common/reduce.cuh"
#include "experts/ending.cuh"

KERNEL experts_plain_down(TENSOR(W) down, TENSOR(BIAS) bias, ENDING_PARAMETERS, i64 rows, i64 used,
                          i64 dim, i64 ffn, const int *chosen, const float *weights,
                          const float *hidden) {
    start_next_kernel();
    wait_for_previous_kernel();
    for (i64 index = (i64(blockIdx.x) * THREADS + threadIdx.x) / WARP; index < rows * dim;
         index += i64(gridDim.x) * (THREADS / WARP)) {
        const i64 row = index / dim, column = index % dim;
        float total = 0;
        for (i64 route = row * used; route < (row + 1) * used; route++) {
            const int expert = chosen[route];
            float sum = 0;
            for (i64 i = threadIdx.x % WARP; i < ffn; i += WARP)
                sum = fmaf(hidden[route * ffn + i], down.row(expert, column)[i], sum);
            sum = sum_over<WARP>(sum) + (bias.present ? bias.row(0, expert)[column] : 0);
            total = fmaf(weights[route], sum, total);
        }
        if (threadIdx.x % WARP == 0)
            out.row(0, row).set(column, total + other_terms<1>(residual, shared, shared_logits, row,
                                                               column, dim)[0]);
    }
}
