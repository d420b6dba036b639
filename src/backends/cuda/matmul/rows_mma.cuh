// A few rows of x times 16-bit or packed weights on tensor cores: what the kernels share.
//
// The weights are the 16-row operand of mma and the rows of x are its 8 columns, so 1 row and 8
// rows give the same bits. Integers enter as they are; each block's sum leaves the tensor core at
// once, to be scaled and added in float32. x enters as X_TERMS bf16 terms: one, rounded, for fast
// math, or as many as add up to it exactly. bf16 has float32's range, so no activation overflows. A
// block's minimum multiplies the sum of x over the block, which is one more product, by a tile of
// ones, that all of a warp's tiles share.
//
// A block takes TILES × 16 rows of w and ROW_TILES × 8 of x, and its WARPS take turns along k, 64
// columns at a time. The order of the sum depends on WARPS alone.
//
// A norm's weights go into x as it is loaded, and its scale into the finished sum, so a row's
// squares need no pass of their own.
#pragma once

#include "common/reduce.cuh"
#include "matmul/product.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;

constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
constexpr int WARPS = MULTIPLYING_WARPS, BLOCK_COLUMNS = 16 * TILES, ROWS = 8 * ROW_TILES;
constexpr int OUTPUTS = GATE ? BLOCK_COLUMNS / 2 : BLOCK_COLUMNS;         // of each row
constexpr int BLOCKS = 64 / weights::BLOCK, SLICES = weights::BLOCK / 16; // of a step, and a block

// Turns 4 values of x into two pairs of bf16 for each term, through the norm's weights if NORMS.
inline void convert_run(floats<4> values, const floats<4> &norm_weights, float &squares,
                        vector<u32, 2> (&terms)[X_TERMS]) {
    UNROLL
    for (int i = 0; i < 4 && NORMS; i++) {
        squares = fmaf(values[i], values[i], squares);
        values[i] *= norm_weights[i];
    }
    UNROLL
    for (int i = 0; i < 2 * X_TERMS; i++) {
        float &first = values[i % 2 * 2], &second = values[i % 2 * 2 + 1];
        terms[i / 2][i % 2] =
            X_TERMS == 1 ? round_pair<bf16>(first, second) : split_off_pair(first, second);
    }
}

// One lane's share of 64 columns of 8 rows of x, as the B operands of four slices.
struct activations {
    vector<u32, 2> operands[4][X_TERMS];
    floats<4> block_sums[BLOCKS]; // in the weights' UNITs, placed as the sums that they go with

    void sum_blocks() {
        constexpr u32 ONES = 0x3f803f80, QUARTERS = 0x3e803e80;
        constexpr u32 PARTS = weights::UNIT == 4 ? QUARTERS : ONES;
        UNROLL
        for (int block = 0; block < BLOCKS && weights::HAS_MINIMUM; block++) {
            block_sums[block] = {};
            UNROLL
            for (int i = 0; i < SLICES * X_TERMS; i++)
                mma<bf16>(block_sums[block], {PARTS, PARTS, PARTS, PARTS},
                          operands[block * SLICES + i / X_TERMS][i % X_TERMS]);
        }
    }
};

// Adds a block of a tile times each 8 rows of x to `products`, with no scale.
template <int COUNT, class tile>
void multiply_block(floats<4> (&products)[COUNT], const tile &w, int block,
                    const activations (&x)[COUNT]) {
    UNROLL
    for (int i = 0; i < SLICES * weights::TERMS; i++) {
        const int slice = block * SLICES + i / weights::TERMS;
        const vector<u32, 4> operand = w.operand(slice, i % weights::TERMS);
        UNROLL
        for (int j = 0; j < COUNT * X_TERMS; j++)
            mma<bf16>(products[j / X_TERMS], operand, x[j / X_TERMS].operands[slice][j % X_TERMS]);
    }
}

template <class tile>
void add_scaled(floats<4> &sums, const floats<4> &products, const tile &w, int block,
                const activations &x) {
    UNROLL
    for (int i = 0; i < 4; i++) {
        sums[i] = fmaf(products[i], w.scale(block, i / 2), sums[i]);
        if constexpr (tile::HAS_MINIMUM)
            sums[i] = fmaf(x.block_sums[block][i % 2], -w.minimum(block, i / 2), sums[i]);
    }
}

template <class tile>
void multiply(floats<4> (&sums)[ROW_TILES], const tile &w, const activations (&x)[ROW_TILES]) {
    UNROLL
    for (int block = 0; block < BLOCKS; block++) {
        floats<4> products[ROW_TILES] = {};
        multiply_block(products, w, block, x);
        UNROLL
        for (int i = 0; i < ROW_TILES; i++)
            add_scaled(sums[i], products[i], w, block, x[i]);
    }
}

// What each warp has summed, for each row of x.
struct warp_results {
    float sums[WARPS][ROWS][BLOCK_COLUMNS + 4]; // padded to spread over the banks
    float squares[WARPS][ROWS];

    // A lane's four sums, of rows `row` and `row + 1`.
    void keep(const floats<4> &own, int tile, int row) {
        UNROLL
        for (int i = 0; i < 4; i++)
            sums[threadIdx.x / WARP][row + i % 2][16 * tile + i / 2 * 8 + threadIdx.x % WARP / 4] =
                own[i];
    }

    // Each run of LANES has the squares of one row.
    template <int LANES>
    void keep_squares(float own, int row) {
        if constexpr (NORMS) {
            own = sum_over<LANES>(own);
            if (threadIdx.x % LANES == 0)
                squares[threadIdx.x / WARP][row] = own;
        }
    }

    float total(int row, int column, int k, float norm_eps) const {
        float sum = 0, of_squares = 0;
        UNROLL
        for (int warp = 0; warp < WARPS; warp++) {
            sum += sums[warp][row][column];
            of_squares += NORMS ? squares[warp][row] : 0;
        }
        sum *= weights::UNIT;
        return NORMS ? sum * inverse_deviation(of_squares, k, norm_eps) : sum;
    }
};

// The outputs of a block, which its threads finish in turns.
struct block_outputs {
    TENSOR(OUT) out;
    TENSOR(BIAS) bias;
    TENSOR(RESIDUAL) residual;
    float softcap, norm_eps;
    product_gate gated;
    i64 n;
    int k, rows;
    output_tile<ROWS, BLOCK_COLUMNS> tile;

    // Into L2, while the kernel before this one is still running.
    void prefetch_operands(TENSOR(NORM_WEIGHT) norm_weight) const {
        for (int column = 32 * threadIdx.x; NORMS && column < k && blockIdx.x == 0;
             column += 32 * WARPS * WARP)
            prefetch(norm_weight.row().address(column));
        if (bias.present && threadIdx.x == 0)
            prefetch(bias.row().address(tile.column));
    }

    float residual_of(int i) const {
        const i64 column = tile.column + i % OUTPUTS;
        return residual.present && i < rows * OUTPUTS && column < n
                   ? residual.row(tile.batch, tile.row + i / OUTPUTS)[column]
                   : 0;
    }

    // `added` is residual_of(threadIdx.x), which the caller has loaded early.
    void write(const warp_results &results, float added) const {
#pragma unroll 1
        for (int i = threadIdx.x; i < rows * OUTPUTS; added = residual_of(i += WARPS * WARP)) {
            const int row = i / OUTPUTS, own = i % OUTPUTS, across = GATE ? 2 * own - own % 8 : own;
            auto finished = [&](int column) {
                return finish(results.total(row, column, k, norm_eps), bias, tile.column + column,
                              softcap);
            };
            if (tile.column + across >= n)
                continue;
            const float value =
                GATE ? gated(finished(across), finished(across + 8)) : finished(across);
            out.row(tile.batch, tile.row + row)
                .set((GATE ? tile.column / 2 : tile.column) + own,
                     residual.present ? value + added : value);
        }
    }
};

// From MATMUL_PARAMETERS.
#define BLOCK_OUTPUTS(tile)                                                                        \
    block_outputs {                                                                                \
        out, bias, residual, softcap, norm_eps, {gate_alpha, gate_limit}, n, int(k),               \
            int(min(m - tile.row, i64(ROWS))), tile                                                \
    }
