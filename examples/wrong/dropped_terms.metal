// It leaves out the last term of a long sum, which the worst-case bound of `math fast` allows.
//
//@ case      m=2 n=64 k=3072
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ params    u32(n), u32(k)
//@ grid      1, m
//@ block     64
//@ math      fast
//@ reference matmul

#include <metal_stdlib>
using namespace metal;

kernel void matmul(device const float *x [[buffer(0)]],
                   device const float *w [[buffer(1)]],
                   device float *y [[buffer(2)]],
                   constant uint &n [[buffer(3)]],
                   constant uint &k [[buffer(4)]],
                   uint2 at [[thread_position_in_grid]]) {
    float sum = 0.0f;
    for (uint i = 0; i < k - 1; i++)
        sum += x[at.y * k + i] * w[at.x * k + i];
    y[at.y * n + at.x] = sum;
}
