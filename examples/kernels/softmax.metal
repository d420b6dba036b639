// Softmax with a threadgroup for each row, which is read once, into threadgroup memory. The row's
// length is a function constant.
//
//@ case      rows=32 dim=4096
//@ case      rows=3 dim=1001
//@ tune      BLOCK=256,512
//@ in        x f32[rows, dim]
//@ out       y f32[rows, dim]
//@ constants DIM=dim
//@ grid      rows
//@ block     BLOCK
//@ shared    4 * dim
//@ reference softmax

#include <metal_stdlib>
using namespace metal;

constant uint DIM [[function_constant(0)]];

// Every thread gets the result.
template <bool IS_SUM>
float reduce_group(float value, threadgroup float *parts, uint first, uint threads) {
    value = IS_SUM ? simd_sum(value) : simd_max(value);
    if (first % 32 == 0)
        parts[first / 32] = value;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    value = parts[0];
    for (uint simd = 1; simd < threads / 32; simd++)
        value = IS_SUM ? value + parts[simd] : max(value, parts[simd]);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    return value;
}

kernel void softmax(device const float *x [[buffer(0)]],
                    device float *y [[buffer(1)]],
                    threadgroup float *held [[threadgroup(0)]],
                    uint row [[threadgroup_position_in_grid]],
                    uint first [[thread_position_in_threadgroup]],
                    uint threads [[threads_per_threadgroup]]) {
    threadgroup float parts[32];
    x += ulong(row) * DIM;
    y += ulong(row) * DIM;
    float largest = -FLT_MAX, sum = 0.0f; // a row of nothing but -infinity must give zeros
    for (uint i = first; i < DIM; i += threads) {
        held[i] = x[i];
        largest = max(largest, x[i]);
    }
    largest = reduce_group<false>(largest, parts, first, threads);
    for (uint i = first; i < DIM; i += threads) {
        held[i] = exp(held[i] - largest);
        sum += held[i];
    }
    sum = reduce_group<true>(sum, parts, first, threads);
    for (uint i = first; i < DIM; i += threads)
        y[i] = sum > 0.0f ? held[i] / sum : 0.0f;
}
