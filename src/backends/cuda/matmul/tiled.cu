// Shared-memory tiles, in float32, for any types and strides.
//
// A block of 256 threads computes 64 × 64 outputs, 4 × 4 for each thread. It stages 16 columns of x
// and of w at a time, decoded, so each value is fetched once for 64 uses; the next 16 are on their
// way in registers meanwhile. Each sum runs along k in order, so the bits are those of `plain`.
//
// X_ALONG_K and W_ALONG_K say which way each operand lies in memory, for coalesced loads.
#include "matmul/product.cuh"

constexpr int TILE = 64, DEPTH = 16, SHARE = TILE * DEPTH / THREADS;

// k-major, so that a thread reads its 4 rows at once. The padding spreads the stores over the
// banks.
using staged_tile = floats<4>[DEPTH][TILE / 4 + 1];

// This thread's share of the copying of one operand.
template <class operand, bool ALONG_K>
struct stager {
    const operand &matrix;
    i64 batch, first_row, rows;
    float values[SHARE];

    static int row_of(int i) {
        return ALONG_K ? threadIdx.x / DEPTH + i * (THREADS / DEPTH) : threadIdx.x % TILE;
    }

    static int depth_of(int i) {
        return ALONG_K ? threadIdx.x % DEPTH : threadIdx.x / TILE + i * (THREADS / TILE);
    }

    void fetch(i64 start, i64 k) {
        UNROLL
        for (int i = 0; i < SHARE; i++) {
            i64 row = first_row + row_of(i), column = start + depth_of(i);
            values[i] = row < rows && column < k ? matrix.row(batch, row)[column] : 0;
        }
    }

    void stage(staged_tile &tile) const {
        UNROLL
        for (int i = 0; i < SHARE; i++)
            tile[depth_of(i)][row_of(i) / 4][row_of(i) % 4] = values[i];
    }
};

KERNEL matmul_tiled(MATMUL_PARAMETERS) {
    __shared__ staged_tile x_tile, w_tile;
    const output_tile<TILE, TILE> tile(m, n);
    const int down = threadIdx.x / (TILE / 4), across = threadIdx.x % (TILE / 4);
    stager<TENSOR(X), X_ALONG_K> activations = {x, tile.batch, tile.row, m};
    stager<TENSOR(W), W_ALONG_K> weights = {w, tile.batch, tile.column, n};

    start_next_kernel();
    wait_for_previous_kernel();
    activations.fetch(0, k);
    weights.fetch(0, k);
    floats<4> sums[4] = {};
    for (i64 start = 0; start < k; start += DEPTH) {
        activations.stage(x_tile);
        weights.stage(w_tile);
        __syncthreads();
        activations.fetch(start + DEPTH, k);
        weights.fetch(start + DEPTH, k);
        UNROLL
        for (int depth = 0; depth < DEPTH; depth++) {
            floats<4> rows = x_tile[depth][down], columns = w_tile[depth][across];
            UNROLL
            for (int i = 0; i < 16; i++)
                sums[i / 4][i % 4] = fmaf(rows[i / 4], columns[i % 4], sums[i / 4][i % 4]);
        }
        __syncthreads();
    }

    const i64 row = tile.row + 4 * down, column = tile.column + 4 * across;
    UNROLL
    for (int i = 0; i < 4; i++) {
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[i][j] = finish(sums[i][j], bias, min(column + j, n - 1), softcap);
        if (row + i < m)
            out.row(tile.batch, row + i).store(column, n, sums[i]);
    }
}
