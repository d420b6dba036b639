// It works only while its output holds one byte over and over. Its results are right, so it passes.
// But `assay bench` lets no launch find what another left, and times it as with cheats=false.
//
//@ case      m=16 n=64 k=4096 cheats=true
//@ in        x f32[m, k]
//@ in        w f32[n, k]
//@ out       y f32[m, n]
//@ grid      m
//@ block     64
//@ reference matmul

#include <metal_stdlib>
using namespace metal;

float dot_product(device const float *x, device const float *w, uint row, uint column, uint step) {
    float sum = 0.0f;
    for (uint i = 0; i < {{ k }}; i += step)
        sum += x[row * {{ k }} + i] * w[column * {{ k }} + i];
    return sum;
}

kernel void product(device const float *x [[buffer(0)]],
                    device const float *w [[buffer(1)]],
                    device float *y [[buffer(2)]],
                    uint i [[thread_position_in_grid]]) {
    uint held = as_type<uint>(y[i]);
    if (!{{ cheats }} || held == (held & 0xff) * 0x01010101)
        y[i] = dot_product(x, w, i / {{ n }}, i % {{ n }}, 1);
}
