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
#include "matmul/product.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;

constexpr int WARPS = THREADS / WARP, STEP = 64 * WARPS, BLOCK_COLUMNS = 16 * TILES;

// One lane's share of 64 columns of x, as B operands.
struct activations {
    vector<u32, 2> operands[4][X_TERMS];
    floats<4> block_sums[64 / weights::BLOCK] = {}; // in the places of the sums that they go with

    template <class limit>
    activations(const tensor_row<X_TYPE, X_ALIGNED> &row, int start, limit length, int lane) {
        UNROLL
        for (int slice = 0; slice < 4; slice++) {
            floats<4> values;
            if constexpr (weights::PAIRS_ADJOIN) {
                values = row.load<4>(start + weights::column_of(slice, 0, lane), length);
            } else {
                floats<2> low = row.load<2>(start + weights::column_of(slice, 0, lane), length);
                floats<2> high = row.load<2>(start + weights::column_of(slice, 1, lane), length);
                values = {low[0], low[1], high[0], high[1]};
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

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) matmul_rows_mma(MATMUL_PARAMETERS) {
    __shared__ float of_warp[WARPS][8][BLOCK_COLUMNS + 4]; // padded to spread over the banks
    const output_tile<8, BLOCK_COLUMNS> tile(m, n);
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int length = k, rows = min(m - tile.row, i64(8));
    const auto limit = length_unless<WHOLE_ROUNDS>(k);

    weights round[DEPTH][TILES];
    auto fetch_round = [&](int start) {
        UNROLL
        for (int i = 0; i < DEPTH * TILES; i++) {
            weights::source from(w, tile.batch, tile.column + i % TILES * 16, n, lane);
            round[i / TILES][i % TILES].load(from, start + i / TILES * STEP, limit, lane);
        }
    };

    start_next_kernel();
    if (!weights_settled)
        wait_for_previous_kernel();
    fetch_round(64 * warp);
    wait_for_previous_kernel();

    floats<4> sums[TILES] = {};
    const auto own_row = x.row(tile.batch, tile.row + min(lane / 4, rows - 1)); // spares repeat one
    for (int start = 64 * warp;;) {
        UNROLL
        for (int step = 0; step < DEPTH; step++) {
            activations slab(own_row, start + step * STEP, limit, lane);
            UNROLL
            for (int i = 0; i < TILES; i++)
                multiply(sums[i], round[step][i], slab);
        }
        if ((start += DEPTH * STEP) >= length)
            break;
        fetch_round(start);
    }

    UNROLL
    for (int i = 0; i < 4 * TILES; i++)
        of_warp[warp][lane % 4 * 2 + i % 2][i / 2 * 8 + lane / 4] = sums[i / 4][i % 4];
    __syncthreads();
#pragma unroll 1
    for (int i = threadIdx.x; i < rows * BLOCK_COLUMNS; i += THREADS) {
        int row = i / BLOCK_COLUMNS, across = i % BLOCK_COLUMNS;
        float sum = 0;
        UNROLL
        for (int other = 0; other < WARPS; other++)
            sum += of_warp[other][row][across];
        i64 column = tile.column + across;
        if (column < n)
            out.row(tile.batch, tile.row + row).set(column, finish(sum, bias, column, softcap));
    }
}
