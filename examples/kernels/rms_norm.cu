// RMS norm of bfloat16 rows, with a block for each row. Each warp adds up its squares with
// shuffles, and the warps meet once, in shared memory.
//
//@ case      rows=4096 dim=4096
//@ case      rows=3 dim=1001
//@ tune      BLOCK=256,128,512
//@ in        x bf16[rows, dim]
//@ in        weight f32[dim]
//@ out       y bf16[rows, dim]
//@ params    i32(dim), f32(1e-6)
//@ grid      rows
//@ block     BLOCK
//@ shared    4 * BLOCK / subgroup_size
//@ reference rms_norm eps=1e-6

#include <cuda_bf16.h>

__global__ void rms_norm(const __nv_bfloat16 *x, const float *weight, __nv_bfloat16 *y, int dim,
                         float eps) {
    extern __shared__ float sums[];
    x += (size_t)blockIdx.x * dim;
    y += (size_t)blockIdx.x * dim;
    float squares = 0;
    for (int i = threadIdx.x; i < dim; i += blockDim.x)
        squares += float(x[i]) * float(x[i]);
    for (int reach = 16; reach > 0; reach /= 2)
        squares += __shfl_xor_sync(~0U, squares, reach);
    if (threadIdx.x % 32 == 0)
        sums[threadIdx.x / 32] = squares;
    __syncthreads();
    float total = 0;
    for (int warp = 0; warp < blockDim.x / 32; warp++)
        total += sums[warp];
    float scale = rsqrtf(total / dim + eps);
    for (int i = threadIdx.x; i < dim; i += blockDim.x)
        y[i] = float(x[i]) * scale * weight[i];
}
