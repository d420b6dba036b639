// The rate of matmul2d, which alone reaches the matrix units of the GPUs that have them. Each
// threadgroup multiplies the same two tiles in its own memory `count` times.
#include <metal_stdlib>
#include <metal_tensor>

#include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>

#include "probes/arguments.mh"

#define TILE_M 64
#define TILE_N 32
#define TILE_K 32

typedef dextents<int32_t, 2> matrix_extents;
typedef tensor<threadgroup half, matrix_extents, tensor_inline> tile_matrix;

kernel void probe_tensor_ops_rate(PROBE_PARAMETERS) {
    threadgroup half room[(TILE_M + TILE_N) * TILE_K];
    for (int i = int(member); i < (TILE_M + TILE_N) * TILE_K; i += THREADS)
        room[i] = half(float(i % 7) / float(args.count));
    threadgroup_barrier(mem_flags::mem_threadgroup);
    threadgroup half *first = room;
    threadgroup half *second = first + TILE_M * TILE_K;
    auto left = tile_matrix(first, matrix_extents(TILE_K, TILE_M));
    auto right = tile_matrix(second, matrix_extents(TILE_K, TILE_N));

    constexpr auto description = mpp::tensor_ops::matmul2d_descriptor(
        TILE_M, TILE_N, TILE_K, false, true, false,
        mpp::tensor_ops::matmul2d_descriptor::mode::multiply_accumulate);
    mpp::tensor_ops::matmul2d<description, execution_simdgroups<4>> product;
    auto sums =
        product.get_destination_cooperative_tensor<decltype(left), decltype(right), float>();
    UNROLL
    for (ushort i = 0; i < sums.get_capacity(); i++)
        if (sums.is_valid_element(i))
            sums[i] = 0.0f;
    for (int turn = 0; turn < int(args.count); turn++)
        product.run(left, right, sums);

    float total = 0.0f;
    UNROLL
    for (ushort i = 0; i < sums.get_capacity(); i++)
        if (sums.is_valid_element(i))
            total += sums[i];
    keep(args, sink, as_type<uint>(total));
}
