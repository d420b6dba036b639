#include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>
#include <metal_tensor>
using namespace metal;
using namespace mpp::tensor_ops;

// C[m][n] is the sum of A[m][k] * B[n][k]. `sizes` is M, N and K.
template <int K, bool IsCooperative>
kernel void product(device float *a, device float *b, device float *c, constant int *sizes,
                    uint2 tile [[threadgroup_position_in_grid]]) {
    using matrix = tensor<device float, dextents<int, 2>, tensor_inline>;
    auto left = matrix(a, dextents<int, 2>(sizes[2], sizes[0])).slice(0, tile.y * 64);
    auto right = matrix(b, dextents<int, 2>(sizes[2], sizes[1])).slice(0, tile.x * 32);
    auto result = matrix(c, dextents<int, 2>(sizes[1], sizes[0])).slice(tile.x * 32, tile.y * 64);
    matmul2d<matmul2d_descriptor(64, 32, K, false, true), execution_simdgroups<4>> op;
    if constexpr (IsCooperative) {
        auto sums = op.template get_destination_cooperative_tensor<decltype(left), decltype(right), float>();
        op.run(left, right, sums);
        sums.store(result);
    } else {
        op.run(left, right, result);
    }
}

typedef decltype(product<0, false>) any_product;
template [[host_name("direct")]] kernel any_product product<dynamic_length_v<int>, false>;
template [[host_name("cooperative")]] kernel any_product product<dynamic_length_v<int>, true>;
template [[host_name("one_tile")]] kernel any_product product<int(dynamic_extent), false>;
