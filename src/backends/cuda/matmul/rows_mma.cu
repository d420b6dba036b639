// rows_mma.cuh's product, with the weights loaded straight into registers.
//
// A round loads DEPTH steps before it uses any, and the first round's weights are fetched while the
// kernel before this one is still running. RESIDENT blocks must fit on a multiprocessor, which caps
// the registers.
#include "matmul/rows_mma.cuh"

constexpr int STEP = 64 * WARPS;
static_assert(ROW_TILES == 1);

// The four columns that a lane has of a slice of 16.
template <class T, bool ALIGNED, class limit>
floats<4> load_slice(const tensor_row<T, ALIGNED> &row, int start, int slice, limit length) {
    const int lane = threadIdx.x % WARP;
    if constexpr (weights::PAIRS_ADJOIN)
        return row.template load<4>(start + weights::column_of(slice, 0, lane), length);
    const floats<2> low = row.template load<2>(start + weights::column_of(slice, 0, lane), length);
    const floats<2> high = row.template load<2>(start + weights::column_of(slice, 1, lane), length);
    return {low[0], low[1], high[0], high[1]};
}

template <class limit>
activations load_step(const tensor_row<X_TYPE, X_ALIGNED> &row, TENSOR(NORM_WEIGHT) norm_weight,
                      int start, limit length, floats<4> &squares) {
    activations x;
    UNROLL
    for (int slice = 0; slice < 4; slice++) {
        const floats<4> values = load_slice(row, start, slice, length);
        convert_run(values, NORMS ? load_slice(norm_weight.row(), start, slice, length) : values,
                    squares[slice], x.operands[slice]);
    }
    x.sum_blocks();
    return x;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) matmul_rows_mma(MATMUL_PARAMETERS) {
    __shared__ warp_results results;
    const output_tile<ROWS, BLOCK_COLUMNS> tile(m, n);
    const block_outputs outputs = BLOCK_OUTPUTS(tile);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, length = k;
    const auto limit = length_unless<WHOLE_ROUNDS>(k);

    weights round[DEPTH][TILES];
    auto fetch_round = [&](int start) {
        UNROLL
        for (int i = 0; i < DEPTH * TILES; i++) {
            const weights::source from(w, tile.batch, tile.column + i % TILES * 16, n, lane);
            round[i / TILES][i % TILES].load(from, start + i / TILES * STEP, limit, lane);
        }
    };

    if (RESIDENT > 1)
        start_next_kernel();
    outputs.prefetch_operands(norm_weight);
    if (!weights_settled)
        wait_for_previous_kernel();
    fetch_round(64 * warp);

    wait_for_previous_kernel();
    if (RESIDENT == 1) // no sooner, so that only one kernel at a time waits for a place
        start_next_kernel();

    floats<4> sums[TILES][1] = {};
    floats<4> squares = {}; // of each slice, so that 16 lanes can find the same sums side by side
    const float added = outputs.residual_of(threadIdx.x);
    // A lane fetches the scale of one of its quad's rows for each two tiles.
    float of_rows[ceil_div(TILES, 2)];
    UNROLL
    for (int i = 0; i < ceil_div(TILES, 2); i++)
        of_rows[i] =
            scale_of_row(w, tile.batch, min(tile.column + 32 * i + lane % 4 * 8 + lane / 4, n - 1));
    // Spare columns repeat a row.
    const auto own_row = x.row(tile.batch, tile.row + min(lane / 4, outputs.rows - 1));
    for (int start = 64 * warp;;) {
        UNROLL
        for (int step = 0; step < DEPTH; step++) {
            const activations slab[] = {
                load_step(own_row, norm_weight, start + step * STEP, limit, squares)};
            UNROLL
            for (int i = 0; i < TILES; i++)
                multiply(sums[i], round[step][i], slab);
        }
        if ((start += DEPTH * STEP) >= length)
            break;
        fetch_round(start);
    }
    UNROLL
    for (int i = 0; i < 4 * TILES && is_same<W_TYPE, scaled_f8_e4m3>; i++)
        sums[i / 4][0][i % 4] *= __shfl_sync(ALL_LANES, of_rows[i / 8], i / 2 % 4, 4);
    UNROLL
    for (int i = 0; i < TILES; i++)
        results.keep(sums[i][0], i, lane % 4 * 2);
    results.keep_squares<4>((squares[0] + squares[2]) + (squares[1] + squares[3]), lane / 4);
    __syncthreads();
    outputs.write(results, added);
}
