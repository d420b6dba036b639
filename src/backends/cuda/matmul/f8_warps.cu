// Many rows times f8_e4m3 weights on any GPU's 16-bit tensor cores.
//
// As in warp_matrix.cu, with 128 of k in a step. x comes as bf16, which holds an f8_e4m3 exactly,
// and a warp widens its weights as it reads them. A lane gets four neighbours where mma expects two
// pairs, so it reads x in that order too. Each step's sum is scaled, and added to a float32 total.
#include "matmul/tensor_tiles.cuh"
#include "matmul/unpacking.cuh"

constexpr int BANDS = WARP_M / 16, RUNS = WARP_N / 8;

struct stage {
    operand_tile<TILE_M, true> x[2];
    shared_lines<TILE_N> w;
};

// What lies past the last row or the end of k arrives as zeros.
inline void start_copies(shared_lines<TILE_N> &tile, const tensor<f8_e4m3, W_ALIGNED> &w, int batch,
                         int first_row, int n, int first_k, int k) {
    UNROLL
    for (int turn = 0; turn < TILE_N * 8 / THREADS; turn++) {
        const int line = turn * (THREADS / 8) + threadIdx.x / 8, piece = threadIdx.x % 8;
        const int at = first_k + 16 * piece;
        const int count = first_row + line < n && at < k ? min(k - at, 16) : 0;
        start_copy(tile.piece(line, piece),
                   count ? (void *)w.row(batch, first_row + line).address(at) : w.data, count);
    }
}

inline vector<u32, 4> read_x(stage &ready, int row, int at) {
    const int lane = threadIdx.x % WARP, column = at % 64 + lane % 4 * 4;
    auto four_of = [&](int line) {
        return ((uint2 *)&ready.x[at / 64].piece(line, column / 8))[column / 4 % 2];
    };
    const uint2 upper = four_of(row + lane / 4), lower = four_of(row + lane / 4 + 8);
    return {upper.x, lower.x, upper.y, lower.y};
}

template <class T, bool ALIGNED>
float scale_of(const tensor<T, ALIGNED> &matrix, int batch, int row, int at) {
    if constexpr (is_scaled<T>)
        return *matrix.row(batch, row).scale_at(at);
    else
        return 1;
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    matmul_f8_warps(MATMUL_PARAMETERS, tensor<bf16, false> activations) {
    extern __shared__ stage stages[];
    const tile_place tile(blockIdx.x, ceil_div(m, TILE_M), ceil_div(n, TILE_N));
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    const int steps = ceil_div(k, SCALE_BLOCK);
    const int own_row = warp / (TILE_N / WARP_N) * WARP_M, first_row = tile.row * TILE_M + own_row;
    const int own_column = warp % (TILE_N / WARP_N) * WARP_N,
              first_column = tile.column * TILE_N + own_column;
    auto fetch = [&](u32 step) {
        stage &empty = stages[step % STAGES];
        UNROLL
        for (int half = 0; half < 2 && step < steps; half++)
            empty.x[half].start_copies(activations, tile.batch, tile.row * TILE_M, m,
                                       step * SCALE_BLOCK + 64 * half, k);
        if (step < steps)
            start_copies(empty.w, w.values, tile.batch, tile.column * TILE_N, n, step * SCALE_BLOCK,
                         k);
        commit_copies();
    };

    wait_for_previous_kernel();
    for (int step = 0; step < STAGES - 1; step++)
        fetch(step);
    floats<4> totals[BANDS][RUNS] = {};
    for (u32 step = 0; step < steps; step++) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        fetch(step + STAGES - 1);
        stage &ready = stages[step % STAGES];
        floats<2> of_x[BANDS], of_w[RUNS];
        UNROLL
        for (int i = 0; i < 2 * BANDS; i++)
            of_x[i / 2][i % 2] = scale_of(
                x, tile.batch, min(first_row + 8 * i + lane / 4, int(m) - 1), step * SCALE_BLOCK);
        UNROLL
        for (int i = 0; i < 2 * RUNS; i++)
            of_w[i / 2][i % 2] = scale_of(
                w, tile.batch, min(first_column + i / 2 * 8 + lane % 4 * 2 + i % 2, int(n) - 1),
                step * SCALE_BLOCK);
        floats<4> sums[BANDS][RUNS] = {};
        UNROLL
        for (int half = 0; half < 2; half++) {
            vector<u32, 4> words[RUNS]; // of four slices
            UNROLL
            for (int j = 0; j < RUNS; j++)
                words[j] = ready.w.read_blocks<false>(own_column + 8 * j, 4 * half + lane / 8);
            UNROLL
            for (int i = 0; i < 4 * BANDS; i++) {
                const int slice = i / BANDS, band = i % BANDS;
                const vector<u32, 4> rows =
                    read_x(ready, own_row + 16 * band, 64 * half + 16 * slice);
                UNROLL
                for (int j = 0; j < RUNS; j++)
                    mma<bf16>(sums[band][j], rows,
                              {e4m3_as_bf16_pair(words[j][slice], 0),
                               e4m3_as_bf16_pair(words[j][slice], 1)});
            }
        }
        UNROLL
        for (int i = 0; i < 4 * BANDS * RUNS; i++) {
            const int band = i / 4 / RUNS, run = i / 4 % RUNS;
            totals[band][run][i % 4] =
                fmaf(sums[band][run][i % 4], of_x[band][i / 2 % 2] * of_w[run][i % 2],
                     totals[band][run][i % 4]);
        }
    }
    start_next_kernel();
    UNROLL
    for (int band = 0; band < BANDS; band++)
        DESTINATION(tile.batch, 0, 0).store(totals[band], first_row + 16 * band, first_column);
}
