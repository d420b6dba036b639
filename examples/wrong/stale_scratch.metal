// It adds to scratch that it never cleared, which fresh memory often forgives.
//
//@ case      rows=40 dim=64
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ scratch   sums f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference add

#include <metal_stdlib>
using namespace metal;

kernel void add(device const float *a [[buffer(0)]],
                device const float *b [[buffer(1)]],
                device float *y [[buffer(2)]],
                device float *sums [[buffer(3)]],
                uint i [[thread_position_in_grid]]) {
    sums[i] += a[i] + b[i];
    y[i] = sums[i];
}
