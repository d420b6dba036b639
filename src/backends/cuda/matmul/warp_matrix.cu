// bf16 or f16 products on tensor cores, for sm_80 and later.
//
// A block computes TILE_M × TILE_N outputs, WARP_M × WARP_N for each warp. cp.async keeps the next
// tiles of k on their way into a ring of STAGES while the warps multiply one, which they read with
// ldmatrix. Each sum runs along k in order, 16 at a time. Rows must start on 16 bytes.
#include "matmul/tensor_tiles.cuh"

struct stage {
    operand_tile<TILE_M, X_ALONG_K> x;
    operand_tile<TILE_N, W_ALONG_K> w;
};

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    matmul_warp_matrix(MATMUL_PARAMETERS, tensor<MULTIPLIED_TYPE, false> activations) {
    extern __shared__ stage stages[];
    const tile_place tile(blockIdx.x, ceil_div(m, TILE_M), ceil_div(n, TILE_N));
    const int warp = threadIdx.x / WARP, steps = ceil_div(k, TILE_K);
    const int own_row = warp / (TILE_N / WARP_N) * WARP_M,
              own_column = warp % (TILE_N / WARP_N) * WARP_N;
    auto fetch = [&](u32 step) {
        if (step < steps) {
            stage &empty = stages[step % STAGES];
            empty.x.start_copies(activations, tile.batch, tile.row * TILE_M, m, step * TILE_K, k);
            empty.w.start_copies(w, tile.batch, tile.column * TILE_N, n, step * TILE_K, k);
        }
        commit_copies();
    };

    wait_for_previous_kernel();
    for (int step = 0; step < STAGES - 1; step++)
        fetch(step);
    floats<4> sums[WARP_M / 16][WARP_N / 8] = {};
    for (u32 step = 0; step < steps; step++) {
        wait_for_copies<STAGES - 2>();
        __syncthreads();
        fetch(step + STAGES - 1);
        const stage &ready = stages[step % STAGES];
        UNROLL
        for (int at = 0; at < TILE_K; at += 16) {
            vector<u32, 4> columns[WARP_N / 16];
            UNROLL
            for (int j = 0; j < WARP_N / 16; j++)
                columns[j] =
                    recast<W_TYPE, MULTIPLIED_TYPE>(ready.w.read_b(own_column + 16 * j, at));
            UNROLL
            for (int i = 0; i < WARP_M / 16; i++) {
                const vector<u32, 4> rows = ready.x.read_a(own_row + 16 * i, at);
                UNROLL
                for (int j = 0; j < WARP_N / 16; j++)
                    mma_twice<MULTIPLIED_TYPE>(&sums[i][2 * j], rows, columns[j]);
            }
        }
    }
    start_next_kernel();
    UNROLL
    for (int i = 0; i < WARP_M / 16; i++)
        DESTINATION(tile.batch, 0, 0)
            .store(sums[i], tile.row * TILE_M + own_row + 16 * i,
                   tile.column * TILE_N + own_column);
}
