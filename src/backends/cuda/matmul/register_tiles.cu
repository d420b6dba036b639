// Shared-memory tiles and register tiles, in true float32, for float types in any layout.
//
// A block computes TILE × TILE outputs and a thread OWN × OWN of them, in runs of 4 that are spread
// over the tile so that a warp's reads of shared memory never conflict. With OWN = 8, four loads
// feed 64 multiply-adds. Two buffers of DEPTH columns take turns, which needs one barrier for each.
// Each sum runs along k in order, so the bits are those of `plain`.
#include "matmul/product.cuh"

constexpr int SIDE = TILE / OWN, RUNS = OWN / 4, SHARE = TILE * DEPTH / 4 / THREADS;
static_assert(THREADS == SIDE * SIDE && SIDE % 8 == 0);

using staged_tile = floats<4>[DEPTH][TILE / 4 + 1];

// This thread's share of the copying of one operand, in runs of 4 along whichever axis is
// contiguous. Rows past the last repeat it, or are zeros; their sums are never stored.
template <class T, bool ALONG_K, bool ALIGNED>
struct stager {
    tensor<T, ALIGNED> lines; // the operand, or its transpose
    int batch, first_row, rows;
    floats<4> runs[SHARE];

    static constexpr int WIDTH = (ALONG_K ? DEPTH : TILE) / 4;

    static int line_of(int i) {
        return threadIdx.x / WIDTH + i * (THREADS / WIDTH);
    }

    template <class limit>
    void fetch(int start, limit k) {
        const int along = threadIdx.x % WIDTH * 4;
        UNROLL
        for (int i = 0; i < SHARE; i++) {
            if constexpr (ALONG_K)
                runs[i] = lines.row(batch, min(first_row + line_of(i), rows - 1))
                              .template load<4>(start + along, k);
            else
                runs[i] =
                    lines.row(batch, start + line_of(i))
                        .template load<4>(first_row + along, start + line_of(i) < k ? rows : 0);
        }
    }

    void stage(staged_tile &tile) const {
        UNROLL
        for (int i = 0; i < SHARE; i++) {
            if constexpr (ALONG_K) {
                UNROLL
                for (int j = 0; j < 4; j++)
                    tile[threadIdx.x % WIDTH * 4 + j][line_of(i) / 4][line_of(i) % 4] = runs[i][j];
            } else {
                tile[line_of(i)][threadIdx.x % WIDTH] = runs[i];
            }
        }
    }
};

template <bool ALONG_K, bool ALIGNED_ACROSS, class T, bool ALIGNED>
auto stager_of(const tensor<T, ALIGNED> &operand, int batch, int first_row, int rows) {
    if constexpr (ALONG_K)
        return stager<T, true, ALIGNED>{operand, batch, first_row, rows};
    else
        return stager<T, false, ALIGNED_ACROSS>{operand.template transposed<ALIGNED_ACROSS>(),
                                                batch, first_row, rows};
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    matmul_register_tiles(MATMUL_PARAMETERS) {
    __shared__ staged_tile x_tiles[2], w_tiles[2];
    const output_tile<TILE, TILE> tile(m, n);
    // A warp is 4 threads down by 8 across.
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int down = warp / (SIDE / 8) * 4 + lane / 8, across = warp % (SIDE / 8) * 8 + lane % 8;
    auto activations = stager_of<X_ALONG_K, X_ALIGNED_ACROSS>(x, tile.batch, tile.row, m);
    auto weights = stager_of<W_ALONG_K, W_ALIGNED_ACROSS>(w, tile.batch, tile.column, n);
    const auto limit = length_unless<WHOLE_ROUNDS>(k);

    start_next_kernel();
    wait_for_previous_kernel();
    activations.fetch(0, limit);
    weights.fetch(0, limit);
    floats<4> sums[OWN][RUNS] = {};
    for (int start = 0, turn = 0; start < int(k); start += DEPTH, turn ^= 1) {
        activations.stage(x_tiles[turn]);
        weights.stage(w_tiles[turn]);
        __syncthreads();
        if (start + DEPTH < int(k)) {
            activations.fetch(start + DEPTH, limit);
            weights.fetch(start + DEPTH, limit);
        }
        UNROLL
        for (int depth = 0; depth < DEPTH; depth++) {
            floats<4> rows[RUNS], columns[RUNS];
            UNROLL
            for (int run = 0; run < RUNS; run++) {
                rows[run] = x_tiles[turn][depth][down + run * SIDE];
                columns[run] = w_tiles[turn][depth][across + run * SIDE];
            }
            UNROLL
            for (int i = 0; i < OWN * OWN; i++) {
                const int row = i / OWN, column = i % OWN;
                float &sum = sums[row][column / 4][column % 4];
                sum = fmaf(rows[row / 4][row % 4], columns[column / 4][column % 4], sum);
            }
        }
    }

    UNROLL
    for (int i = 0; i < OWN * RUNS; i++) {
        const int own = i / RUNS, run = i % RUNS;
        const i64 row = tile.row + 4 * (down + own / 4 * SIDE) + own % 4,
                  column = tile.column + 4 * (across + run * SIDE);
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[own][run][j] =
                finish(sums[own][run][j], bias, min(column + j, n - 1), CAPPED ? softcap : 0);
        if (row < m)
            out.row(tile.batch, row).store(column, n, sums[own][run]);
    }
}
