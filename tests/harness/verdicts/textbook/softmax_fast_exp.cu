// An online softmax by a warp, with the hardware's approximate exp.
//
//@ case      rows=6 dim=1000
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     32
//@ math      fast
//@ reference softmax
//  or        python references.py:softmax

// clang-format off

__device__ float warp_sum(float value) {
    for (int lanes = 16; lanes > 0; lanes /= 2)
        value = value + __shfl_xor_sync(~0u, value, lanes);
    return value;
}

__device__ float warp_max(float value) {
    for (int lanes = 16; lanes > 0; lanes /= 2)
        value = fmaxf(value, __shfl_xor_sync(~0u, value, lanes));
    return value;
}

__global__ void softmax(const float *x, float *y) {
    x += blockIdx.x * {{ dim }};
    float own = -3.4e38f, sum = 0;
    for (int i = threadIdx.x; i < {{ dim }}; i += 32) {
        float larger = fmaxf(own, x[i]);
        sum = sum * __expf(own - larger) + __expf(x[i] - larger);
        own = larger;
    }
    float largest = warp_max(own), total = warp_sum(sum * __expf(own - largest));
    for (int i = threadIdx.x; i < {{ dim }}; i += 32)
        y[blockIdx.x * {{ dim }} + i] = __expf(x[i] - largest) / total;
}
