// Its results are right, but it also writes far before them.
//
//@ case      rows=40 dim=64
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
    y[i] = a[i] + b[i];
    y[int(i) - 250000] = 0.0f;
}
