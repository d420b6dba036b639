// A few rows of x times weights that lie along n, in float32.
//
// A block takes 32 columns of the output. Eight neighbouring lanes read those 32 weights at one k,
// and the block's 32 such groups take turns along k. The groups' sums are added within each warp,
// then across warps.
//
// X_ROWS is m, or 8 if it is more, and does not change the order of the sum.
#include "common/reduce.cuh"
#include "matmul/product.cuh"

constexpr int COLUMNS = 32, LANES = COLUMNS / 4, GROUPS = THREADS / LANES, DEPTH = 8;

KERNEL matmul_columns_fma(MATMUL_PARAMETERS) {
    __shared__ floats<4> of_warp[THREADS / WARP][X_ROWS][LANES];
    const output_tile<X_ROWS, COLUMNS> tile(m, n);
    const auto along_n = w.transposed<W_ALIGNED_ALONG_N>();
    const int lane = threadIdx.x % LANES;

    start_next_kernel();
    wait_for_previous_kernel();
    floats<4> sums[X_ROWS] = {};
    for (i64 start = threadIdx.x / LANES; start < k; start += DEPTH * GROUPS) {
        floats<4> weights[DEPTH];
        UNROLL
        for (int step = 0; step < DEPTH; step++) {
            i64 at = start + step * GROUPS;
            weights[step] =
                along_n.row(tile.batch, at).load<4, true>(tile.column + 4 * lane, at < k ? n : 0);
        }
        UNROLL
        for (int i = 0; i < DEPTH * X_ROWS; i++) {
            int step = i / X_ROWS, row = i % X_ROWS;
            i64 at = start + step * GROUPS;
            float activation =
                at < k && tile.row + row < m ? x.row(tile.batch, tile.row + row)[at] : 0;
            UNROLL
            for (int j = 0; j < 4; j++)
                sums[row][j] = fmaf(activation, weights[step][j], sums[row][j]);
        }
    }

    UNROLL
    for (int i = 0; i < 4 * X_ROWS; i++) {
        float sum = sums[i / 4][i % 4];
        UNROLL
        for (int distance = WARP / 2; distance >= LANES; distance /= 2)
            sum += __shfl_xor_sync(ALL_LANES, sum, distance);
        if (threadIdx.x % WARP < LANES)
            of_warp[threadIdx.x / WARP][i / 4][lane][i % 4] = sum;
    }
    __syncthreads();
    const int row = threadIdx.x / COLUMNS, across = threadIdx.x % COLUMNS;
    const i64 column = tile.column + across;
    if (row < X_ROWS && tile.row + row < m && column < n) {
        float sum = 0;
        UNROLL
        for (int warp = 0; warp < THREADS / WARP; warp++)
            sum += of_warp[warp][row][across / 4][across % 4];
        out.row(tile.batch, tile.row + row).set(column, finish(sum, bias, column, softcap));
    }
}
