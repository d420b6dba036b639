// One row times GGUF's q8_0 weights, as they lie in a model's file. A warp takes a row of weights,
// and each of its lanes one value of every block.
//
//@ case      n=4096 k=4096
//@ case      n=33 k=96
//@ tune      WARPS=4,2,8
//@ in        x f32[1, k]
//@ in        w q8_0[n, k]
//@ out       y f32[1, n]
//@ params    i32(n), i32(k / 32)
//@ grid      ceil_div(n, WARPS)
//@ block     32, WARPS
//@ reference matmul

#include <cuda_fp16.h>

struct block_q8_0 {
    __half scale;
    signed char values[32];
};

__global__ void matvec(const float *x, const block_q8_0 *w, float *y, int n, int blocks) {
    int row = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x;
    if (row >= n)
        return;
    w += (size_t)row * blocks;
    float sum = 0;
    for (int i = 0; i < blocks; i++)
        sum += __half2float(w[i].scale) * w[i].values[lane] * x[32 * i + lane];
    for (int reach = 16; reach > 0; reach /= 2)
        sum += __shfl_xor_sync(~0U, sum, reach);
    if (lane == 0)
        y[row] = sum;
}
