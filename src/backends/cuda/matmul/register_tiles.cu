// Shared-memory tiles and register tiles, in true float32, for float types in any layout.
//
// A block computes TILE_M × TILE_N outputs and a thread OWN_M × OWN_N of them, in runs of 4 that
// are spread over the tile so that a warp's reads of shared memory never conflict. With 8 × 16, six
// loads feed 128 multiply-adds. Two buffers of DEPTH columns take turns, which needs one barrier
// for each. Each sum runs along k in order, so the bits are those of `plain`.
#include "matmul/product.cuh"

constexpr int DOWN = TILE_M / OWN_M, ACROSS = TILE_N / OWN_N; // threads
static_assert(THREADS == DOWN * ACROSS && DOWN % 4 == 0 && ACROSS % 8 == 0);

template <int ROWS>
using staged_tile = floats<4>[DEPTH][ROWS / 4 + 1];

struct stage {
    staged_tile<TILE_M> x;
    staged_tile<TILE_N> w;
};

// This thread's share of the copying of one operand, in runs of 4 along whichever axis is
// contiguous. Rows past the last repeat it, or are zeros; their sums are never stored.
template <int ROWS, class T, bool ALONG_K, bool ALIGNED>
struct stager {
    static constexpr int SHARE = ROWS * DEPTH / 4 / THREADS, WIDTH = (ALONG_K ? DEPTH : ROWS) / 4;
    tensor<T, ALIGNED> lines; // the operand, or its transpose
    int batch, first_row, rows;
    floats<4> runs[SHARE];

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

    void stage(staged_tile<ROWS> &tile) const {
        UNROLL
        for (int i = 0; i < SHARE; i++) {
            if constexpr (ALONG_K) {
                UNROLL
                for (int j = 0; j < 4; j++)
                    ((float *)tile[threadIdx.x % WIDTH * 4 + j])[line_of(i)] = runs[i][j];
            } else {
                tile[line_of(i)][threadIdx.x % WIDTH] = runs[i];
            }
        }
    }
};

template <int ROWS, bool ALONG_K, bool ALIGNED_ACROSS, class T, bool ALIGNED>
auto stager_of(const tensor<T, ALIGNED> &operand, int batch, int first_row, int rows) {
    if constexpr (ALONG_K)
        return stager<ROWS, T, true, ALIGNED>{operand, batch, first_row, rows};
    else
        return stager<ROWS, T, false, ALIGNED_ACROSS>{operand.template transposed<ALIGNED_ACROSS>(),
                                                      batch, first_row, rows};
}

inline void multiply(floats<4> (&sums)[OWN_M][OWN_N / 4], const stage &ready, int down,
                     int across) {
    UNROLL
    for (int depth = 0; depth < DEPTH; depth++) {
        floats<4> rows[OWN_M / 4], columns[OWN_N / 4];
        UNROLL
        for (int run = 0; run < OWN_M / 4; run++)
            rows[run] = ready.x[depth][down + run * DOWN];
        UNROLL
        for (int run = 0; run < OWN_N / 4; run++)
            columns[run] = ready.w[depth][across + run * ACROSS];
        UNROLL
        for (int i = 0; i < OWN_M * OWN_N; i++) {
            const int row = i / OWN_N, column = i % OWN_N;
            float &sum = sums[row][column / 4][column % 4];
            sum = fmaf(rows[row / 4][row % 4], columns[column / 4][column % 4], sum);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    matmul_register_tiles(MATMUL_PARAMETERS) {
    extern __shared__ stage stages[];
    const output_tile<TILE_M, TILE_N> tile(m, n);
    // A warp is 4 threads down by 8 across. Shared memory serves its 16-byte loads faster if each
    // lane has the address of the next lane, or each that of the next but one.
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, length = k;
    const int down = warp / (ACROSS / 8) * 4 + lane / 16 * 2 + lane % 2;
    const int across = warp % (ACROSS / 8) * 8 + lane / 2 % 8;
    auto activations = stager_of<TILE_M, X_ALONG_K, X_ALIGNED_ACROSS>(x, tile.batch, tile.row, m);
    auto weights = stager_of<TILE_N, W_ALONG_K, W_ALIGNED_ACROSS>(w, tile.batch, tile.column, n);
    auto fetch = [&](int start) {
        activations.fetch(start, length_unless<WHOLE_ROUNDS>(k));
        weights.fetch(start, length_unless<WHOLE_ROUNDS>(k));
    };

    wait_for_previous_kernel();
    fetch(0);
    floats<4> sums[OWN_M][OWN_N / 4] = {};
    for (int start = 0, turn = 0; start < length; start += DEPTH, turn ^= 1) {
        activations.stage(stages[turn].x);
        weights.stage(stages[turn].w);
        // Ahead of the barrier, or the compiler would put these loads after the sums.
        fetch(start + DEPTH < length ? start + DEPTH : start);
        __syncthreads();
        multiply(sums, stages[turn], down, across);
    }
    start_next_kernel();

    UNROLL
    for (int i = 0; i < OWN_M * OWN_N / 4; i++) {
        const int own = i / (OWN_N / 4), run = i % (OWN_N / 4);
        const i64 row = tile.row + 4 * (down + own / 4 * DOWN) + own % 4,
                  column = tile.column + 4 * (across + run * ACROSS);
        UNROLL
        for (int j = 0; j < 4; j++)
            sums[own][run][j] =
                finish(sums[own][run][j], bias, min(column + j, n - 1), CAPPED ? softcap : 0);
        if (row < m)
            out.row(tile.batch, row).store(column, n, sums[own][run]);
    }
}
