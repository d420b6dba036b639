// One row times GGUF's q8_0 weights, as they lie in a model's file. A simdgroup takes a row of
// weights, and each of its lanes one value of every block.
//
//@ case      n=512 k=1024
//@ case      n=33 k=96
//@ tune      SIMDS=4,2,8
//@ in        x f32[1, k]
//@ in        w q8_0[n, k]
//@ out       y f32[1, n]
//@ params    u32(n), u32(k / 32)
//@ grid      ceil_div(n, SIMDS)
//@ block     32 * SIMDS
//@ reference matmul

#include <metal_stdlib>
using namespace metal;

struct block_q8_0 {
    half scale;
    char values[32];
};

kernel void matvec(device const float *x [[buffer(0)]],
                   device const block_q8_0 *w [[buffer(1)]],
                   device float *y [[buffer(2)]],
                   constant uint &n [[buffer(3)]],
                   constant uint &blocks [[buffer(4)]],
                   uint i [[thread_position_in_grid]],
                   uint lane [[thread_index_in_simdgroup]]) {
    uint row = i / 32;
    if (row >= n)
        return;
    w += ulong(row) * blocks;
    float sum = 0.0f;
    for (uint block = 0; block < blocks; block++)
        sum += float(w[block].scale) * float(w[block].values[lane]) * x[32 * block + lane];
    sum = simd_sum(sum);
    if (lane == 0)
        y[row] = sum;
}
