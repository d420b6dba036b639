// RMS norm of bfloat16 rows, with a threadgroup for each row. Each simdgroup adds up its squares,
// and they meet once, in threadgroup memory. Its numbers are one struct.
//
//@ case      rows=32 dim=4096
//@ case      rows=3 dim=1001
//@ tune      BLOCK=256,128,512
//@ in        x bf16[rows, dim]
//@ in        weight f32[dim]
//@ out       y bf16[rows, dim]
//@ args      {u32(dim), f32(1e-6)}, x, weight, 8: y
//@ grid      rows
//@ block     BLOCK
//@ shared    4 * BLOCK / subgroup_size
//@ reference rms_norm eps=1e-6

#include <metal_stdlib>
using namespace metal;

struct norm_arguments {
    uint dim;
    float eps;
};

kernel void rms_norm(constant norm_arguments &given [[buffer(0)]],
                     device const bfloat *x [[buffer(1)]],
                     device const float *weight [[buffer(2)]],
                     device bfloat *y [[buffer(8)]],
                     threadgroup float *sums [[threadgroup(0)]],
                     uint row [[threadgroup_position_in_grid]],
                     uint first [[thread_position_in_threadgroup]],
                     uint threads [[threads_per_threadgroup]]) {
    x += ulong(row) * given.dim;
    y += ulong(row) * given.dim;
    float squares = 0.0f;
    for (uint i = first; i < given.dim; i += threads)
        squares += float(x[i]) * float(x[i]);
    squares = simd_sum(squares);
    if (first % 32 == 0)
        sums[first / 32] = squares;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    float total = 0.0f;
    for (uint simd = 0; simd < threads / 32; simd++)
        total += sums[simd];
    float scale = rsqrt(total / float(given.dim) + given.eps);
    for (uint i = first; i < given.dim; i += threads)
        y[i] = bfloat(float(x[i]) * scale * weight[i]);
}
