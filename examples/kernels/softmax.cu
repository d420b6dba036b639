// Softmax of long rows, with a block for each. A row is read once, into shared memory: here 80 KiB
// of it, which is more than the 48 that a kernel gets without asking.
//
//@ case      rows=264 dim=20480
//@ case      rows=3 dim=1001
//@ tune      BLOCK=1024,512
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ params    i32(dim)
//@ grid      rows
//@ block     BLOCK
//@ shared    4 * dim
//@ reference softmax

#include <cfloat>

// Every thread gets the result.
template <typename Join>
__device__ float reduce_block(float value, Join join) {
    __shared__ float of_warps[32];
    for (int reach = 16; reach > 0; reach /= 2)
        value = join(value, __shfl_xor_sync(~0U, value, reach));
    if (threadIdx.x % 32 == 0)
        of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warps[0];
    for (int warp = 1; warp < blockDim.x / 32; warp++)
        value = join(value, of_warps[warp]);
    __syncthreads();
    return value;
}

__global__ void softmax(const float *x, float *y, int dim) {
    extern __shared__ float row[];
    x += (size_t)blockIdx.x * dim;
    y += (size_t)blockIdx.x * dim;
    float largest = -FLT_MAX, sum = 0; // a row of nothing but -infinity must give zeros
    for (int i = threadIdx.x; i < dim; i += blockDim.x)
        largest = fmaxf(largest, row[i] = x[i]);
    largest = reduce_block(largest, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < dim; i += blockDim.x)
        sum += row[i] = expf(row[i] - largest);
    sum = reduce_block(sum, [](float a, float b) { return a + b; });
    for (int i = threadIdx.x; i < dim; i += blockDim.x)
        y[i] = sum > 0 ? row[i] / sum : 0;
}
