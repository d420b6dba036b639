// A few rows of x times weights that lie along k, in float32.
//
// The work is to stream w once. A warp takes W_ROWS rows of w, and SPLIT warps share them by taking
// turns along k, 128 values at a time and 4 to a lane. A round loads DEPTH such steps before it
// uses any, and the first round's weights are fetched while the kernel before this one is still
// running.
//
// X_ROWS is m, or 8 if it is more. The order of the sum depends on SPLIT alone.
#include "common/reduce.cuh"
#include "matmul/product.cuh"

constexpr int WARPS = THREADS / WARP, STEP = 4 * WARP * SPLIT,
              SUMS = W_ROWS * (X_ROWS <= 2   ? X_ROWS
                               : X_ROWS <= 4 ? 4
                                             : 8); // a power of two
constexpr int BLOCK_COLUMNS = WARPS / SPLIT * W_ROWS;
static_assert(SUMS <= WARP, "each sum ends up in a lane of its own");

KERNEL matmul_rows_fma(MATMUL_PARAMETERS) {
    const output_tile<X_ROWS, BLOCK_COLUMNS> tile(m, n);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const i64 first_column = tile.column + warp / SPLIT * W_ROWS;
    const auto limit = length_unless<WHOLE_ROUNDS>(k);
    const int length = k, first = 4 * (warp % SPLIT * WARP + lane);

    floats<4> weights[DEPTH][W_ROWS];
    auto fetch_round = [&](int start) {
        UNROLL
        for (int i = 0; i < DEPTH * W_ROWS; i++)
            weights[i / W_ROWS][i % W_ROWS] =
                w.row(tile.batch, min(first_column + i % W_ROWS, n - 1))
                    .load<4, true>(start + i / W_ROWS * STEP, limit);
    };

    start_next_kernel();
    if (!weights_settled)
        wait_for_previous_kernel();
    fetch_round(first);
    wait_for_previous_kernel();

    float sums[SUMS] = {};
    for (int start = first;;) {
        UNROLL
        for (int step = 0; step < DEPTH; step++) {
            UNROLL
            for (int row = 0; row < X_ROWS; row++) {
                floats<4> activations = x.row(tile.batch, min(tile.row + row, m - 1))
                                            .load<4>(start + step * STEP, limit);
                UNROLL
                for (int i = 0; i < 4 * W_ROWS; i++) {
                    float &sum = sums[row * W_ROWS + i / 4];
                    sum = fmaf(activations[i % 4], weights[step][i / 4][i % 4], sum);
                }
            }
        }
        if ((start += DEPTH * STEP) >= length)
            break;
        fetch_round(start);
    }

    float sum = sum_each_over_warp<SUMS>(sums);
    if constexpr (SPLIT > 1) {
        __shared__ float of_warp[WARPS][WARP];
        of_warp[warp][lane] = sum;
        __syncthreads();
        UNROLL
        for (int other = 1; other < SPLIT && warp % SPLIT == 0; other++)
            sum += of_warp[warp + other][lane];
    }
    const int index = lane * SUMS / WARP;
    const i64 row = tile.row + index / W_ROWS, column = first_column + index % W_ROWS;
    if (warp % SPLIT == 0 && lane * SUMS % WARP == 0 && row < m && column < n)
        out.row(tile.batch, row).set(column, finish(sum, bias, column, softcap));
}
