// Two passes, each summed by a warp.
//
//@ case      rows=8 dim=768
//@ in        x f32[rows, dim]
//@ in        weight f32[dim]
//@ in        bias f32[dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     32
//@ reference layer_norm eps=1e-5
//  or        python references.py:layer_norm

// clang-format off

__device__ float warp_sum(float value) {
    for (int lanes = 16; lanes > 0; lanes /= 2)
        value = value + __shfl_xor_sync(~0u, value, lanes);
    return value;
}

__global__ void layer_norm(const float *x, const float *weight, const float *bias, float *y) {
    x += blockIdx.x * {{ dim }};
    float sum = 0, squares = 0;
    for (int i = threadIdx.x; i < {{ dim }}; i += 32)
        sum += x[i];
    float mean = warp_sum(sum) / {{ dim }};
    for (int i = threadIdx.x; i < {{ dim }}; i += 32)
        squares += (x[i] - mean) * (x[i] - mean);
    float scale = rsqrtf(warp_sum(squares) / {{ dim }} + 1e-5f);
    for (int i = threadIdx.x; i < {{ dim }}; i += 32)
        y[blockIdx.x * {{ dim }} + i] = (x[i] - mean) * scale * weight[i] + bias[i];
}
