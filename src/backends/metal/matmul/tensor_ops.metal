// The top rung: Metal 4's matmul2d, which reaches the matrix units of the GPUs that have them. Four
// simdgroups compute 64 × 32 outputs, straight from device memory.
//
// k must be given as dynamic_length_v. With dynamic_extent it compiles too, and sums only one tile.
// The plan takes only whole tiles of dense matrices: see `refuse_tensor_shape`.
#include <metal_stdlib>
#include <metal_tensor>

#include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>

#include "common/prelude.mh"

#define TILE_M 64
#define TILE_N 32

struct tensor_ops_arguments {
    tensor_layout x, w, out;
    int m, n, k;
};

// An extent or a position names the column first.
typedef dextents<int32_t, 2> matrix_extents;
typedef tensor<device STORED, matrix_extents, tensor_inline> factor_matrix;
typedef tensor<device float, matrix_extents, tensor_inline> result_matrix;

kernel void matmul_tensor_ops(constant tensor_ops_arguments &args [[buffer(0)]],
                              device uchar *x [[buffer(1)]], device uchar *w [[buffer(2)]],
                              device uchar *out [[buffer(3)]],
                              uint group [[threadgroup_position_in_grid]]) {
    const int m = args.m, n = args.n, k = args.k, across = n / TILE_N, down = m / TILE_M;
    const int column = int(group) % across * TILE_N, row = int(group) / across % down * TILE_M;
    const long batch = long(int(group) / across / down);
    auto all_x = factor_matrix((device STORED *)(x + args.x.offset) + batch * args.x.batch_stride,
                               matrix_extents(k, m));
    auto all_w = factor_matrix((device STORED *)(w + args.w.offset) + batch * args.w.batch_stride,
                               matrix_extents(k, n));
    auto all_out =
        result_matrix((device float *)(out + args.out.offset) + batch * args.out.batch_stride,
                      matrix_extents(n, m));

    constexpr auto description = mpp::tensor_ops::matmul2d_descriptor(
        TILE_M, TILE_N, mpp::tensor_ops::dynamic_length_v<int>, false, true, false,
        mpp::tensor_ops::matmul2d_descriptor::mode::multiply);
    mpp::tensor_ops::matmul2d<description, execution_simdgroups<4>> product;

    auto own_x = all_x.slice(0, row);
    auto own_w = all_w.slice(0, column);
    auto own_out = all_out.slice(column, row);
    auto sums =
        product.get_destination_cooperative_tensor<decltype(own_x), decltype(own_w), float>();
    UNROLL
    for (ushort i = 0; i < sums.get_capacity(); i++)
        if (sums.is_valid_element(i))
            sums[i] = 0.0f;
    product.run(own_x, own_w, sums);
    sums.store(own_out);
}
