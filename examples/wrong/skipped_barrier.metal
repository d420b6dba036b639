// Only half of its threads reach the first barrier. A GPU may forgive that; the simulator does not.
//
//@ case      rows=40 dim=64
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ grid      rows
//@ block     64
//@ reference copy

#include <metal_stdlib>
using namespace metal;

kernel void copy(device const float *x [[buffer(0)]],
                 device float *y [[buffer(1)]],
                 uint i [[thread_position_in_grid]]) {
    if (i % 64 < 32)
        threadgroup_barrier(mem_flags::mem_threadgroup);
    y[i] = x[i];
    threadgroup_barrier(mem_flags::mem_device);
}
