// The weighted sum of each row's outputs, in the order of their ranks. A thread takes 8 columns.
#include "experts/ending.cuh"
#include "experts/sorted.cuh"

KERNEL experts_mix(ENDING_PARAMETERS, int rows, int dim, int used, const int *places,
                   const float *weights, const piece *outputs) {
    start_next_kernel();
    wait_for_previous_kernel();
    const u32 pieces = 2 * ceil_div(dim, 16), blocks = ceil_div(pieces, THREADS);
    const int row = blockIdx.x / blocks, index = blockIdx.x % blocks * THREADS + threadIdx.x;
    if (index >= pieces)
        return;
    const int first = index / 2 * 16 + index % 2 * 4; // and 8 further on
    floats<4> others[2], sums[2] = {};
    UNROLL
    for (int half = 0; half < 2; half++)
        others[half] = other_terms<4>(residual, shared, shared_logits, row, first + 8 * half, dim);
#pragma unroll 4
    for (int route = row * used; route < (row + 1) * used; route++) {
        const piece pairs = outputs[i64(places[route]) * pieces + index];
        const float weight = weights[route];
        UNROLL
        for (int i = 0; i < 8; i++) {
            float &sum = sums[i / 2 % 2][i / 4 * 2 + i % 2];
            sum = fmaf(weight, bf16::widen(u16(pairs[i / 2] >> i % 2 * 16)), sum);
        }
    }
    UNROLL
    for (int half = 0; half < 2; half++) {
        UNROLL
        for (int i = 0; i < 4; i++)
            sums[half][i] += others[half][i];
        out.row(0, row).store(first + 8 * half, dim, sums[half]);
    }
}
