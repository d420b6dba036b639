// The mean of each value and those before it. No built-in op does that, so NumPy is the reference.
//
//@ case      rows=32 dim=1024 window=8
//@ case      rows=3 dim=101 window=5
//@ in        x f32[rows, dim] uniform(-1, 1)
//@ out       y f32[rows, dim]
//@ params    u32(dim), u32(window)
//@ threads   dim, rows    // exactly so many, so the kernel needs no test of its bounds
//@ block     128
//@ flops     rows * dim * window
//@ reference python moving_average.py:moving_average

#include <metal_stdlib>
using namespace metal;

kernel void moving_average(device const float *x [[buffer(0)]],
                           device float *y [[buffer(1)]],
                           constant uint &dim [[buffer(2)]],
                           constant uint &window [[buffer(3)]],
                           uint2 at [[thread_position_in_grid]]) {
    ulong place = ulong(at.y) * dim + at.x;
    float sum = 0.0f;
    for (uint back = 0; back < min(window, at.x + 1); back++)
        sum += x[place - back];
    y[place] = sum / float(window);
}
