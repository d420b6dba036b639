// Many rows of bf16 times packed weights on tensor cores, for sm_80 and later.
//
// The product is transposed. The weights are mma's A operand: each warp loads TILES × 16 rows of
// them as they are packed, DEPTH tiles of k ahead, and decodes them in its registers, once for all
// TILE_M rows of x. No decoded weight is ever in memory. The rows of x are the B operand, which
// cp.async brings into a ring of STAGES tiles.
//
// Weights are scaled, and so rounded to bf16, before they are multiplied. Each sum runs along k in
// order, 16 at a time.
#include "matmul/tensor_tiles.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;

constexpr int TILE_N = THREADS / WARP * TILES * 16;

KERNEL matmul_warp_packed(MATMUL_PARAMETERS, tensor<bf16, false> activations) {
    extern __shared__ operand_tile<TILE_M, true> stages[];
    const tile_place tile(blockIdx.x, ceil_div(m, TILE_M), ceil_div(n, TILE_N));
    const int lane = threadIdx.x % WARP, steps = ceil_div(k, TILE_K), length = k;
    const int first_row = tile.row * TILE_M;
    const int first_column = tile.column * TILE_N + threadIdx.x / WARP * TILES * 16;
    auto fetch_x = [&](u32 step) {
        if (step < steps)
            stages[step % STAGES].start_copies(activations, tile.batch, first_row, m, step * TILE_K,
                                               k);
        commit_copies();
    };
    weights ahead[DEPTH][TILES];
    auto fetch_round = [&](int first) {
        UNROLL
        for (int i = 0; i < DEPTH * TILES; i++) {
            const weights::source from(w, tile.batch, first_column + i % TILES * 16, n, lane);
            ahead[i / TILES][i % TILES].load(from, (first + i / TILES) * TILE_K, length, lane);
        }
    };

    if (!weights_settled)
        wait_for_previous_kernel();
    fetch_round(0);
    wait_for_previous_kernel();
    for (int step = 0; step < STAGES - 1; step++)
        fetch_x(step);

    floats<4> sums[TILES][TILE_M / 8] = {};
    for (u32 first = 0; first < steps; first += DEPTH) {
        weights round[DEPTH][TILES];
        UNROLL
        for (int i = 0; i < DEPTH * TILES; i++)
            round[i / TILES][i % TILES] = ahead[i / TILES][i % TILES];
        fetch_round(first + DEPTH);
        UNROLL
        for (int i = 0; i < DEPTH; i++) {
            const u32 step = first + i;
            if (step >= steps)
                break;
            vector<u32, 4> operands[TILES][4];
            UNROLL
            for (int own = 0; own < TILES; own++)
                decode(round[i][own], operands[own]);
            wait_for_copies<STAGES - 2>();
            __syncthreads();
            fetch_x(step + STAGES - 1);
            UNROLL
            for (int j = 0; j < TILE_M / 4; j++) {
                const int slice = j / (TILE_M / 16), row = j % (TILE_M / 16) * 16;
                const vector<u32, 4> rows = stages[step % STAGES].read_b(row, 16 * slice);
                UNROLL
                for (int own = 0; own < TILES; own++)
                    mma_twice<bf16>(&sums[own][row / 8], operands[own][slice], rows);
            }
        }
    }
    start_next_kernel();
    UNROLL
    for (int own = 0; own < TILES; own++) {
        apply_unit<weights>(sums[own]);
        DESTINATION(tile.batch, 0, 0)
            .store_transposed(sums[own], first_row, first_column + 16 * own);
    }
}
