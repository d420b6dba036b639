// Layer norm by E[x²] − E[x]², which is right for normal inputs and loses the variance of those
// with a large mean.
//
//@ case      rows=64 dim=32
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ params    u32(dim)
//@ grid      rows / 64
//@ block     64
//@ reference layer_norm

#include <metal_stdlib>
using namespace metal;

kernel void layer_norm(device const float *x [[buffer(0)]],
                       device float *y [[buffer(1)]],
                       constant uint &dim [[buffer(2)]],
                       uint row [[thread_position_in_grid]]) {
    uint start = row * dim;
    float sum = 0.0f, squares = 0.0f;
    for (uint i = 0; i < dim; i++) {
        sum += x[start + i];
        squares += x[start + i] * x[start + i];
    }
    float mean = sum / float(dim);
    float scale = rsqrt(max(squares / float(dim) - mean * mean, 0.0f) + 1e-5f);
    for (uint i = 0; i < dim; i++)
        y[start + i] = (x[start + i] - mean) * scale;
}
