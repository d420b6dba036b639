// Many rows of bf16 times packed weights, on Hopper's warpgroup instructions.
//
// The product is transposed. The weights are wgmma's A operand, which may be in registers: each
// warp reads 16 rows of them as they are packed, and unpacks one step of 64 columns while the
// tensor cores multiply the last. No unpacked weight is ever in memory. The rows of x are the B
// operand. The last warpgroup keeps TMA filling a ring of STAGES, each with STEPS steps of both
// operands.
//
// A block takes TILE_M rows of x, and 16 rows of w for each warp; the SPLIT blocks of a cluster
// share its k. Weights are scaled, and so rounded to bf16, before they are multiplied. Each block
// has OWN_SHARES, and the sum is in the order of sum_order.cuh.
#define WGMMA_WIDTHS(X) X(TILE_M)

#include "common/wgmma.cuh"
#include "matmul/run_decoder.cuh"
#include "matmul/shares.cuh"
#include "matmul/tensor_tiles.cuh"

using weights = weight_tile<W_TYPE>;
using weight_run = staged_weights<W_TYPE, STEPS>;

constexpr int WARPGROUPS = THREADS / WARPGROUP - 1, WARPS = 4 * WARPGROUPS, TILE_N = 16 * WARPS;

struct stage {
    operand_tile<TILE_M, true> x[STEPS];
    weight_run w[WARPS];
};
using stage_ring = ring<stage, STAGES>;

struct staged {
    stage_ring tiles;
    sums_inbox<WARPS, TILE_M / 8> inbox;
};

// Returns the last stage, which it has not released.
inline int multiply(floats<4> (&sums)[TILE_M / 8], stage_ring &tiles, stage_ring::position &next,
                    share_of_k share, int warp) {
    vector<u32, 4> operands[2][4];
    run_decoder<W_TYPE, STEPS> decoder;
    int last_stage = 0;
    weights packed[STEPS]; // read together, so that only a stage's first step waits for them
    pin(sums); // or they may be cleared so late that the assembler waits after every wgmma
    for (int first = 0; first < share.steps; first += UNROLLED) {
        UNROLL
        for (int i = 0; i < UNROLLED; i++) {
            const int within = i % STEPS;
            if (!WHOLE_ROUNDS && first + i >= share.steps)
                break;
            if (within == 0)
                decoder.start(tiles.wait_until_filled(next).w[warp]);
            const stage &ready = tiles.stages[next.stage];
            UNROLL
            for (int j = 0; j < (within == 0 ? STEPS : 0); j++)
                packed[j] = ready.w[warp].read(first + i, j);
            decoder.unpack(packed[within], within, operands[i % 2]);
            wgmma_begin();
            UNROLL
            for (int slice = 0; slice < 4; slice++)
                wgmma<bf16, TILE_M, false>(
                    sums, operands[i % 2][slice],
                    operand_descriptor(ready.x[0], within * TILE_M, 2 * slice));
            wgmma_commit();
            wgmma_wait<1>();
            if (within == 0 && first + i > 0)
                tiles.emptied[last_stage].arrive();
            if (within == STEPS - 1) {
                last_stage = next.stage;
                next.advance();
            }
        }
    }
    wgmma_wait<0>();
    pin(sums);
    decoder.finish(sums);
    return last_stage;
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) __cluster_dims__(SPLIT, 1, 1)
    matmul_warpgroup_packed(MATMUL_PARAMETERS, const __grid_constant__ tile_map x_map,
                            int spare_bytes) {
    extern __shared__ staged shared[];
    const tile_place tile(blockIdx.x / SPLIT, ceil_div(m, TILE_M), ceil_div(n, TILE_N));
    const share_of_k share(ceil_div(k, TILE_K), SHARE_UNIT);
    const tile_rows<TILE_M> own_rows(tile.row, m);
    const int warp = __shfl_sync(0xffffffff, threadIdx.x / WARP, 0);
    stage_ring &tiles = shared->tiles;

    tiles.start(WARPS * WARP);
    shared->inbox.start();
    if (threadIdx.x == 0)
        x_map.prefetch();
    SPLIT > 1 ? cluster_barrier() : __syncthreads();

    stage_ring::position next;
    if (warp < WARPS) {
        take_registers();
        floats<4> sums[TILE_M / 8] = {};
        wait_for_previous_kernel();
        if constexpr (OWN_SHARES > 1)
            sum_in_shares<OWN_SHARES>(sums, ceil_div(k, TILE_K), [&](share_of_k own) {
                UNROLL
                for (int i = 0; i < TILE_M / 8; i++)
                    sums[i] = {};
                const int last_stage = multiply(sums, tiles, next, own, warp);
                if (own.first + own.steps < share.first + share.steps)
                    tiles.emptied[last_stage].arrive();
            });
        else
            multiply(sums, tiles, next, share, warp);
        start_next_kernel();
        if (shared->inbox.gather(sums))
            DESTINATION(tile.batch, own_rows.first_new, 0)
                .store_transposed(sums, own_rows.first, tile.column * TILE_N + 16 * warp);
        return;
    }
    give_up_registers();
    if (!is_elected())
        return;
    const int own = warp - WARPS;
    auto fetch_weights = [&](int step, stage_ring::position at) {
        stage &empty = tiles.wait_until_empty(at);
        UNROLL
        for (int i = 0; i < WARPGROUPS; i++)
            empty.w[4 * i + own].fetch(
                weights::source(w, tile.batch, tile.column * TILE_N + 16 * (4 * i + own), n, 0),
                share.first + step, min(share.steps - step, STEPS), tiles.filled[at.stage]);
    };
    // The first weights are fetched while the kernel before this one is still running.
    const int early = weights_settled ? min(STAGES, HEAD_START) : 0;
#pragma unroll 1
    for (int stage = 0; stage < early && stage * STEPS < share.steps; stage++)
        fetch_weights(stage * STEPS, {stage});
    wait_for_previous_kernel();
#pragma unroll 1
    for (int step = 0; step < share.steps; step += STEPS, next.advance()) {
        if (step >= early * STEPS)
            fetch_weights(step, next);
        const int count = min(share.steps - step, STEPS);
        stage &empty = tiles.stages[next.stage];
        if (own == 0)
            tiles.filled[next.stage].arrive_expecting(count * (sizeof empty.x[0] - spare_bytes) +
                                                      WARPS * weight_run::bytes(count));
        for (int i = own; i < count; i += 4)
            x_map.copy(&empty.x[i], tiles.filled[next.stage],
                       {(share.first + step + i) * TILE_K, own_rows.first,
                        x.batch_stride ? tile.batch : 0});
    }
}
