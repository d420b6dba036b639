// Many rows of bf16 times packed weights, on Hopper's warpgroup instructions.
//
// The product is transposed. The weights are wgmma's A operand, which may be in registers: each
// warp loads 16 rows of them as they are packed, DEPTH tiles ahead, and decodes one tile while the
// tensor cores multiply the last. No decoded weight is ever in memory. The rows of x are the B
// operand, and come through the copy engine into a ring of STAGES tiles, which the first thread
// keeps full.
//
// A block takes TILE_M rows of x, and 16 rows of w for each warp. Weights are scaled, and so
// rounded to bf16, before they are multiplied. Each sum runs along k in order, 16 at a time.
#include "common/hopper.cuh"
#include "matmul/tensor_tiles.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;

constexpr int TILE_N = THREADS / WARP * 16;

// A stage is refilled this many steps after its use, by when every warp should be done with it.
constexpr int LAG = 2;
static_assert(DEPTH % 2 == 0 && STAGES > LAG);

struct ring {
    operand_tile<TILE_M, true> stages[STAGES];
    barrier filled[STAGES], emptied[STAGES];
};

KERNEL matmul_warpgroup_packed(MATMUL_PARAMETERS, const __grid_constant__ tile_map x_map) {
    extern __shared__ ring shared[];
    const tile_place tile(blockIdx.x, ceil_div(m, TILE_M), ceil_div(n, TILE_N));
    const int lane = threadIdx.x % WARP, steps = ceil_div(k, TILE_K), length = k;
    const int first_row = tile.row * TILE_M,
              first_column = tile.column * TILE_N + threadIdx.x / WARP * 16;
    auto fetch_x = [&](u32 step) {
        barrier &filled = shared->filled[step % STAGES];
        shared->emptied[step % STAGES].wait(step / STAGES % 2 ^ 1); // the first turn passes at once
        filled.arrive_expecting(sizeof shared->stages[0]);
        x_map.copy<false>(&shared->stages[step % STAGES], filled, step * TILE_K, first_row,
                          x.batch_stride ? tile.batch : 0, 0);
    };

    if (threadIdx.x < STAGES) {
        shared->filled[threadIdx.x].start(1);
        shared->emptied[threadIdx.x].start(THREADS / 128);
        publish_barriers();
        x_map.prefetch();
    }
    __syncthreads();
    start_next_kernel();
    if (!weights_settled)
        wait_for_previous_kernel();
    const weights::source from(w, tile.batch, first_column, n, lane);
    weights ahead[DEPTH];
    UNROLL
    for (int i = 0; i < DEPTH; i++)
        ahead[i].load(from, i * TILE_K, length, lane);
    wait_for_previous_kernel();
    for (int step = 0; threadIdx.x == 0 && step < min(STAGES, steps); step++)
        fetch_x(step);
    __syncwarp();

    floats<4> sums[TILE_M / 8] = {};
    vector<u32, 4> operands[2][4];
    for (u32 first = 0; first < steps; first += DEPTH) {
        // A whole round at once: the hardware can wait for a group of loads, but not for one of
        // many.
        weights round[DEPTH];
        UNROLL
        for (int i = 0; i < DEPTH; i++)
            round[i] = ahead[i];
        UNROLL
        for (int i = 0; i < DEPTH; i++)
            ahead[i].load(from, (first + DEPTH + i) * TILE_K, length, lane);
        UNROLL
        for (int i = 0; i < DEPTH; i++) {
            const u32 step = first + i;
            if (!WHOLE_ROUNDS && step >= steps)
                break;
            decode(round[i], operands[i % 2]);
            shared->filled[step % STAGES].wait(step / STAGES % 2);
            wgmma_begin();
            UNROLL
            for (int slice = 0; slice < 4; slice++)
                wgmma<bf16, TILE_M, false>(
                    sums, operands[i % 2][slice],
                    operand_descriptor(&shared->stages[step % STAGES].lines[0][2 * slice]));
            wgmma_commit();
            wgmma_wait<1>();
            if (threadIdx.x % 128 == 0 && step > 0)
                shared->emptied[(step - 1) % STAGES].arrive();
            if (threadIdx.x == 0 && step >= LAG && step - LAG + STAGES < steps)
                fetch_x(step - LAG + STAGES);
            __syncwarp();
        }
    }
    wgmma_wait<0>();
    pin(sums);

    UNROLL
    for (int i = 0; i < TILE_M / 2; i++) {
        const int row = first_row + i / 4 * 8 + lane % 4 * 2 + i % 2,
                  column = first_column + lane / 4 + i / 2 % 2 * 8;
        if (row < int(m) && column < int(n))
            out.row(tile.batch, row)
                .set(column, finish(sums[i / 4][i % 4], bias, column, CAPPED ? softcap : 0));
    }
}
