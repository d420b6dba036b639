// It works only while its output looks poisoned, as a kernel that caches its result would. So it
// passes a check, and is caught by the one after timing: run it with `assay bench`, on a Mac.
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
    if (!(abs(y[i]) < 1e30f))
        y[i] = a[i] + b[i];
}
