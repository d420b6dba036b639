// Each thread reads what a thread of another simdgroup wrote, with no barrier between.
//
//@ case      rows=1024 dim=256
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     dim
//@ reference copy

#include <metal_stdlib>
using namespace metal;

kernel void copy(device const float *x [[buffer(0)]],
                 device float *y [[buffer(1)]],
                 uint row [[threadgroup_position_in_grid]],
                 uint column [[thread_position_in_threadgroup]]) {
    threadgroup volatile float staged[256];
    uint start = row * 256, other = 255 - column;
    staged[other] = x[start + other];
    y[start + column] = staged[column];
}
