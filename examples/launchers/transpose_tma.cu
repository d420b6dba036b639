// A transpose whose launcher makes a TMA descriptor once, and launches clusters of two blocks. Each
// block loads a tile, and writes out its partner's.
//
//@ case      rows=1024 columns=2048
//@ in        x f32[rows, columns]
//@ out       y f32[columns, rows]
//@ require   rows % 32 == 0 and columns % 64 == 0
//@ entry     transpose
//@ args      x, y, i32(rows), i32(columns), stream
//@ reference copy x=x.T
#include <cooperative_groups.h>
#include <cuda.h>

#include <stdexcept>

constexpr int TILE = 32;

__global__ void __cluster_dims__(2)
    transpose_tiles(const __grid_constant__ CUtensorMap x, float *y, int rows) {
    __shared__ alignas(128) float tile[TILE][TILE];
    __shared__ unsigned long long arrival;
    unsigned to = __cvta_generic_to_shared(tile), barrier = __cvta_generic_to_shared(&arrival);
    if (threadIdx.x == 0 && threadIdx.y == 0) {
        asm volatile("mbarrier.init.shared.b64 [%0], 1;\n"
                     "fence.proxy.async;\n"
                     "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;\n"
                     "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%2], [%3, {%4, %5}], [%0];\n"
                     "{ .reg .pred done;\n"
                     "again: mbarrier.try_wait.parity.shared.b64 done, [%0], 0;\n"
                     "@!done bra again; }" ::"r"(barrier),
                     "n"(sizeof tile), "r"(to), "l"(&x), "r"(blockIdx.x * TILE),
                     "r"(blockIdx.y * TILE)
                     : "memory");
    }
    auto cluster = cooperative_groups::this_cluster();
    cluster.sync();
    const float *partner = cluster.map_shared_rank(&tile[0][0], cluster.block_rank() ^ 1);
    size_t column = (blockIdx.x ^ 1) * TILE + threadIdx.y;
    y[column * rows + blockIdx.y * TILE + threadIdx.x] = partner[threadIdx.x * TILE + threadIdx.y];
    cluster.sync(); // no block may end while its tile is being read
}

static CUtensorMap describe(const float *x, int rows, int columns) {
    const cuuint64_t sizes[] = {(cuuint64_t)columns, (cuuint64_t)rows};
    const cuuint64_t row_bytes = columns * sizeof(float);
    const cuuint32_t box[] = {TILE, TILE}, steps[] = {1, 1};
    CUtensorMap map;
    if (cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, (void *)x, sizes,
                               &row_bytes, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                               CU_TENSOR_MAP_SWIZZLE_NONE, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                               CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
        throw std::runtime_error("x cannot be described");
    return map;
}

void transpose(const float *x, float *y, int rows, int columns, cudaStream_t stream) {
    static const CUtensorMap map = describe(x, rows, columns);
    dim3 grid(columns / TILE, rows / TILE), block(TILE, TILE);
    transpose_tiles<<<grid, block, 0, stream>>>(map, y, rows);
}
