// Many rows of bf16 times packed weights, on Hopper's warpgroup instructions.
//
// The product is transposed. The weights are wgmma's A operand, which may be in registers: each
// warp loads 16 rows of them as they are packed, DEPTH tiles ahead, and decodes one tile while the
// tensor cores multiply the last. No decoded weight is ever in memory. The rows of x are the B
// operand, and come through the copy engine into a ring of STAGES tiles, which the first thread
// keeps full.
//
// A block takes TILE_M rows of x, and 16 rows of w for each warp; the SPLIT blocks of a cluster
// share its k. Weights are scaled, and so rounded to bf16, before they are multiplied. Each share
// is summed in order, 16 at a time.
#include "common/wgmma.cuh"
#include "matmul/shares.cuh"
#include "matmul/tensor_tiles.cuh"
#include "matmul/weight_tile.cuh"

using weights = weight_tile<W_TYPE>;
using x_ring = ring<operand_tile<TILE_M, true>, STAGES>;

constexpr int TILE_N = THREADS / WARP * 16;

// A stage is refilled this many steps after its use, by when every warp should be done with it.
constexpr int LAG = 2;
static_assert(DEPTH % 2 == 0 && STAGES > LAG);

struct staged {
    x_ring rows;
    sums_inbox<THREADS / WARP, TILE_M / 8> inbox;
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(SPLIT, 1, 1)
    matmul_warpgroup_packed(MATMUL_PARAMETERS, const __grid_constant__ tile_map x_map) {
    extern __shared__ staged shared[];
    const tile_place tile(blockIdx.x / SPLIT, ceil_div(m, TILE_M), ceil_div(n, TILE_N));
    const share_of_k share(ceil_div(k, TILE_K));
    const int lane = threadIdx.x % WARP, steps = share.steps;
    const tile_rows<TILE_M> own_rows(tile.row, m);
    const int first_column = tile.column * TILE_N + threadIdx.x / WARP * 16;
    auto position_of = [](u32 step) {
        return x_ring::position{int(step % STAGES), step / STAGES % 2};
    };
    auto fetch_x = [&](u32 step) {
        auto &empty = shared->rows.wait_until_empty(position_of(step));
        barrier &filled = shared->rows.filled[step % STAGES];
        filled.arrive_expecting(sizeof empty);
        x_map.copy(
            &empty, filled,
            {int(share.first + step) * TILE_K, own_rows.first, x.batch_stride ? tile.batch : 0});
    };
    const weights::source from(w, tile.batch, first_column, n, lane);
    weights ahead[DEPTH];
    auto fetch_round = [&](int first) {
        UNROLL
        for (int i = 0; i < DEPTH; i++)
            ahead[i].load(from, (share.first + first + i) * TILE_K, (share.first + steps) * TILE_K,
                          lane);
    };

    shared->rows.start(THREADS / WARPGROUP);
    shared->inbox.start();
    if (threadIdx.x == 0)
        x_map.prefetch();
    SPLIT > 1 ? cluster_barrier() : __syncthreads();

    if (!weights_settled)
        wait_for_previous_kernel();
    fetch_round(0);
    wait_for_previous_kernel();
    for (int step = 0; threadIdx.x == 0 && step < min(STAGES, steps); step++)
        fetch_x(step);
    __syncwarp();

    floats<4> sums[TILE_M / 8] = {};
    vector<u32, 4> operands[2][4];
    for (u32 first = 0; first < steps; first += DEPTH) {
        // A whole round at once: the hardware can wait for a group of loads, not for one of many.
        weights round[DEPTH];
        UNROLL
        for (int i = 0; i < DEPTH; i++)
            round[i] = ahead[i];
        fetch_round(first + DEPTH);

        UNROLL
        for (int i = 0; i < DEPTH; i++) {
            const u32 step = first + i;
            if (!WHOLE_ROUNDS && step >= steps)
                break;
            decode(round[i], operands[i % 2]);
            const auto &ready = shared->rows.wait_until_filled(position_of(step));
            wgmma_begin();
            UNROLL
            for (int slice = 0; slice < 4; slice++)
                wgmma<bf16, TILE_M, false>(sums, operands[i % 2][slice],
                                           operand_descriptor(ready, 0, 2 * slice));
            wgmma_commit();
            wgmma_wait<1>();
            if (threadIdx.x % WARPGROUP == 0 && step > 0)
                shared->rows.emptied[(step - 1) % STAGES].arrive();
            if (threadIdx.x == 0 && step >= LAG && step - LAG + STAGES < steps)
                fetch_x(step - LAG + STAGES);
            __syncwarp();
        }
    }
    start_next_kernel();
    wgmma_wait<0>();
    pin(sums);

    if (shared->inbox.gather(sums))
        DESTINATION(tile.batch, own_rows.first_new, 0)
            .store_transposed(sums, own_rows.first, first_column);
}
