// c = a × b on the matrix instructions, as a library would have it: a template, with a host_name for
// each type. A simdgroup takes 8 × 8 of c. gemm.assay says how to run it.
#include <metal_stdlib>
using namespace metal;

struct gemm_sizes {
    int m, n, k;
};

template <typename T>
kernel void gemm(constant gemm_sizes &sizes [[buffer(0)]],
                 device const T *a [[buffer(1)]],
                 device const T *b [[buffer(2)]],
                 device float *c [[buffer(3)]],
                 uint2 tile [[threadgroup_position_in_grid]]) {
    int row = 8 * int(tile.y), column = 8 * int(tile.x);
    simdgroup_float8x8 sums = make_filled_simdgroup_matrix<float, 8, 8>(0.0f);
    for (int first = 0; first < sizes.k; first += 8) {
        simdgroup_matrix<T, 8, 8> left, right;
        simdgroup_load(left, a + row * sizes.k + first, sizes.k);
        simdgroup_load(right, b + first * sizes.n + column, sizes.n);
        simdgroup_multiply_accumulate(sums, left, right, sums);
    }
    simdgroup_store(sums, c + row * sizes.n + column, sizes.n);
}

template [[host_name("gemm_f32")]] kernel decltype(gemm<float>) gemm<float>;
template [[host_name("gemm_f16")]] kernel decltype(gemm<half>) gemm<half>;
