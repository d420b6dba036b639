// Up to 8 rows of x times 16-bit or packed weights, on tensor cores.
//
// The weights are the 16-row operand of mma and the rows of x are its 8 columns, so 1 row and 8
// rows are the same instructions, and give the same bits. Integers enter as they are; each block's
// sum leaves the tensor core at once, to be scaled and added in float32. x enters as X_TERMS bf16
// terms: one, rounded, for fast math, or as many as add up to it exactly. bf16 has float32's range,
// so no activation overflows. A block's minimum multiplies the sum of x over the block, which is
// one more product, by a tile of ones, that all of a warp's tiles share.
//
// A block takes TILES × 16 rows of w, and its warps take turns along k, 64 columns at a time. A
// round loads DEPTH such steps before it uses any, and the first round's weights are fetched while
// the kernel before this one is still running. The order of the sum depends on THREADS alone.
// RESIDENT blocks must fit on a multiprocessor, which caps the registers.
//
// A norm's weights go into x as it is loaded, and its scale into the finished sum, so a row's
// squares need no pass of their own.
#include "common/reduce.cuh"
#include "matmul/product.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;

constexpr int WARPS = THREADS / WARP, STEP = 64 * WARPS, BLOCK_COLUMNS = 16 * TILES;
constexpr int OUTPUTS = GATE ? BLOCK_COLUMNS / 2 : BLOCK_COLUMNS; // of each row
constexpr bool NORMED = TENSOR(NORM_WEIGHT)::present;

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

// One lane's share of 64 columns of x, as B operands.
struct activations {
    vector<u32, 2> operands[4][X_TERMS];
    floats<4> block_sums[64 / weights::BLOCK] = {}; // in the places of the sums that they go with

    template <class limit>
    activations(const tensor_row<X_TYPE, X_ALIGNED> &row, TENSOR(NORM_WEIGHT) norm_weight,
                int start, limit length, float &squares) {
        UNROLL
        for (int slice = 0; slice < 4; slice++) {
            floats<4> values = load_slice(row, start, slice, length);
            if constexpr (NORMED) {
                const floats<4> factors = load_slice(norm_weight.row(), start, slice, length);
                UNROLL
                for (int i = 0; i < 4; i++) {
                    squares = fmaf(values[i], values[i], squares);
                    values[i] *= factors[i];
                }
            }
            UNROLL
            for (int i = 0; i < 2 * X_TERMS; i++) {
                float &first = values[i % 2 * 2], &second = values[i % 2 * 2 + 1];
                operands[slice][i / 2][i % 2] =
                    X_TERMS == 1 ? round_pair<bf16>(first, second) : split_off_pair(first, second);
            }
            constexpr u32 ONES = 0x3f803f80;
            UNROLL
            for (int term = 0; term < X_TERMS && weights::HAS_MINIMUM; term++)
                mma<bf16>(block_sums[slice * 16 / weights::BLOCK], {ONES, ONES, ONES, ONES},
                          operands[slice][term]);
        }
    }
};

template <class tile>
void multiply(floats<4> &sums, const tile &w, const activations &x) {
    constexpr int SLICES = weights::BLOCK / 16;
    UNROLL
    for (int block = 0; block < 4 / SLICES; block++) {
        floats<4> of_block = {};
        UNROLL
        for (int i = 0; i < SLICES * weights::TERMS; i++) {
            int slice = block * SLICES + i / weights::TERMS;
            vector<u32, 4> operand = w.operand(slice, i % weights::TERMS);
            UNROLL
            for (int term = 0; term < X_TERMS; term++)
                mma<bf16>(of_block, operand, x.operands[slice][term]);
        }
        UNROLL
        for (int i = 0; i < 4; i++) {
            sums[i] = fmaf(of_block[i], w.scale(block, i / 2), sums[i]);
            if constexpr (tile::HAS_MINIMUM)
                sums[i] = fmaf(x.block_sums[block][i % 2], -w.minimum(block, i / 2), sums[i]);
        }
    }
}

// What each warp has summed, for each row of x.
struct warp_results {
    float sums[WARPS][8][BLOCK_COLUMNS + 4]; // padded to spread over the banks
    float squares[WARPS][8];

    void keep(const floats<4> (&own)[TILES], float own_squares) {
        const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
        UNROLL
        for (int i = 0; i < 4 * TILES; i++)
            sums[warp][lane % 4 * 2 + i % 2][i / 2 * 8 + lane / 4] = own[i / 4][i % 4];
        if constexpr (NORMED) {
            own_squares = sum_over<4>(own_squares);
            if (lane % 4 == 0)
                squares[warp][lane / 4] = own_squares;
        }
    }

    float total(int row, int column, int k, float norm_eps) const {
        float sum = 0, of_squares = 0;
        UNROLL
        for (int warp = 0; warp < WARPS; warp++) {
            sum += sums[warp][row][column];
            of_squares += NORMED ? squares[warp][row] : 0;
        }
        return NORMED ? sum * inverse_deviation(of_squares, k, norm_eps) : sum;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) matmul_rows_mma(MATMUL_PARAMETERS) {
    __shared__ warp_results results;
    const output_tile<8, BLOCK_COLUMNS> tile(m, n);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int length = k, rows = min(m - tile.row, i64(8));
    const auto limit = length_unless<WHOLE_ROUNDS>(k);
    auto source_of = [&](int own) {
        return weights::source(w, tile.batch, tile.column + 16 * own, n, lane);
    };
    auto residual_of = [&](int i) {
        const i64 column = tile.column + i % OUTPUTS;
        return residual.present && i < rows * OUTPUTS && column < n
                   ? residual.row(tile.batch, tile.row + i / OUTPUTS)[column]
                   : 0;
    };

    weights round[DEPTH][TILES];
    auto fetch_round = [&](int start) {
        UNROLL
        for (int i = 0; i < DEPTH * TILES; i++)
            round[i / TILES][i % TILES].load(source_of(i % TILES), start + i / TILES * STEP, limit,
                                             lane);
    };

    if (RESIDENT > 1)
        start_next_kernel();
    for (int column = 32 * threadIdx.x; NORMED && column < length && blockIdx.x == 0;
         column += 32 * THREADS)
        prefetch(norm_weight.row().address(column));
    if (bias.present && threadIdx.x == 0)
        prefetch(bias.row().address(tile.column));
    if (!weights_settled)
        wait_for_previous_kernel();
    fetch_round(64 * warp);

    wait_for_previous_kernel();
    if (RESIDENT == 1) // no sooner, so that only one kernel at a time waits for a place
        start_next_kernel();

    floats<4> sums[TILES] = {};
    float squares = 0, added = residual_of(threadIdx.x);
    const auto own_row = x.row(tile.batch, tile.row + min(lane / 4, rows - 1)); // spares repeat one
    for (int start = 64 * warp;;) {
        UNROLL
        for (int step = 0; step < DEPTH; step++) {
            activations slab(own_row, norm_weight, start + step * STEP, limit, squares);
            UNROLL
            for (int i = 0; i < TILES; i++)
                multiply(sums[i], round[step][i], slab);
        }
        if ((start += DEPTH * STEP) >= length)
            break;
        fetch_round(start);
    }
    results.keep(sums, squares);
    __syncthreads();

#pragma unroll 1
    for (int i = threadIdx.x; i < rows * OUTPUTS; added = residual_of(i += THREADS)) {
        const int row = i / OUTPUTS, own = i % OUTPUTS, across = GATE ? 2 * own - own % 8 : own;
        auto finished = [&](int column) {
            return finish(results.total(row, column, length, norm_eps), bias, tile.column + column,
                          softcap);
        };
        if (tile.column + across >= n)
            continue;
        const float value = GATE ? gated(finished(across), finished(across + 8)) : finished(across);
        out.row(tile.batch, tile.row + row)
            .set((GATE ? tile.column / 2 : tile.column) + own,
                 residual.present ? value + added : value);
    }
}
