// It adds to threadgroup memory that it never cleared, which holds whatever ran there last.
//
//@ case      rows=1024 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference add

#include <metal_stdlib>
using namespace metal;

kernel void add(device const float *a [[buffer(0)]],
                device const float *b [[buffer(1)]],
                device float *y [[buffer(2)]],
                uint i [[thread_position_in_grid]]) {
    threadgroup volatile float sums[64];
    sums[i % 64] = sums[i % 64] + a[i] + b[i];
    y[i] = sums[i % 64];
}
