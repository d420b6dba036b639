// Nothing stops the spare threads of the last threadgroup.
//
//@ case      rows=3 dim=33
//@ in        a f32[rows, dim]
//@ in        b f32[rows, dim]
//@ out       y f32[rows, dim]
//@ params    u32(rows * dim)
//@ grid      ceil_div(rows * dim, 64)
//@ block     64
//@ reference add

#include <metal_stdlib>
using namespace metal;

kernel void add(device const float *a [[buffer(0)]],
                device const float *b [[buffer(1)]],
                device float *y [[buffer(2)]],
                constant uint &count [[buffer(3)]],
                uint i [[thread_position_in_grid]]) {
    y[i] = i < count ? a[i] + b[i] : 0.0f;
}
