// A few rows of x times weights that lie along k, in float32.
//
// The work is to stream w once. A warp takes W_ROWS rows of w, and SPLIT warps share them by taking
// turns along k, 128 values at a time and 4 to a lane. A round loads DEPTH such steps before it
// uses any, and the first round's weights are fetched while the kernel before this one is still
// running.
//
// X_ROWS is m, or 8 if it is more. The order of the sum depends on SPLIT alone. A norm's weights go
// into x as it is read, and its scale into the finished sums.
#include "common/reduce.cuh"
#include "matmul/product.cuh"

constexpr int WARPS = THREADS / WARP, STEP = 4 * WARP * SPLIT,
              SUMS = W_ROWS * (X_ROWS <= 2   ? X_ROWS
                               : X_ROWS <= 4 ? 4
                                             : 8); // a power of two
constexpr int BLOCK_COLUMNS = WARPS / SPLIT * W_ROWS;
constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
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
    for (int column = 32 * threadIdx.x; NORMS && column < length && blockIdx.x == 0;
         column += 32 * THREADS)
        prefetch(norm_weight.row().address(column));
    wait_for_previous_kernel();

    float sums[SUMS] = {}, squares[SUMS / W_ROWS] = {};
    for (int start = first;;) {
        UNROLL
        for (int step = 0; step < DEPTH; step++) {
            floats<4> factors;
            if constexpr (NORMS)
                factors = norm_weight.row().load<4>(start + step * STEP, limit);
            UNROLL
            for (int row = 0; row < X_ROWS; row++) {
                floats<4> activations = x.row(tile.batch, min(tile.row + row, m - 1))
                                            .load<4>(start + step * STEP, limit);
                UNROLL
                for (int i = 0; i < 4 && NORMS; i++) {
                    squares[row] = fmaf(activations[i], activations[i], squares[row]);
                    activations[i] *= factors[i];
                }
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
    float square_sum = NORMS ? sum_each_over_warp<SUMS / W_ROWS>(squares) : 0; // of that sum's row
    if constexpr (SPLIT > 1) {
        __shared__ floats<2> of_warp[WARPS][WARP];
        of_warp[warp][lane] = {sum, square_sum};
        __syncthreads();
        UNROLL
        for (int other = 1; other < SPLIT && warp % SPLIT == 0; other++) {
            sum += of_warp[warp + other][lane][0];
            square_sum += of_warp[warp + other][lane][1];
        }
    }
    if constexpr (NORMS)
        sum *= inverse_deviation(square_sum, k, norm_eps);
    const int index = lane * SUMS / WARP;
    const i64 row = tile.row + index / W_ROWS, column = first_column + index % W_ROWS;
    if (warp % SPLIT == 0 && lane * SUMS % WARP == 0 && row < m && column < n)
        out.row(tile.batch, row).set(column, finish(sum, bias, column, softcap));
}
