// Down and the weighted sum for one row: see row_product.cuh. Its experts lie end to end along k,
// and their weights go into the hidden values as those are staged.
//
// row_gate.cu lets this kernel start only once all before that one have ended. So it can route the
// row, and fetch its weights and all that it adds, while the hidden values are being computed.
#include "experts/ending.cuh"
#include "experts/row_product.cuh"

constexpr int STEPS = ceil_div(FFN, 64); // of one expert
constexpr int TURNS = ceil_div(USED * STEPS, WARPS), BLOCKS = ceil_div(DIM, 16 * TILES); // of a row
static_assert(16 * TILES <= THREADS);

// Where a warp's turn lies. One that is past the last expert starts at the end of the first.
struct step_place {
    int slot, start;

    step_place(int turn, int warp) {
        if constexpr (STEPS % WARPS == 0) { // so that the slot follows from the turn alone
            slot = u32(turn) / (STEPS / WARPS);
            start = 64 * (u32(turn) % (STEPS / WARPS) * WARPS + warp);
            return;
        }
        const u32 step = turn * WARPS + warp;
        const bool is_spare = USED * STEPS % WARPS && step >= USED * STEPS;
        slot = is_spare ? 0 : step / STEPS;
        start = is_spare ? 64 * STEPS : step % STEPS * 64;
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    experts_row_down(ROUTER_PARAMETERS, TENSOR(W) w, TENSOR(BIAS) bias, ENDING_PARAMETERS,
                     const float *hidden) {
    extern __shared__ row_product<TURNS>::memory staged[];
    const int row = blockIdx.x / BLOCKS, first = blockIdx.x % BLOCKS * 16 * TILES;
    const int warp = own_warp(), column = first + threadIdx.x;
    const auto length = length_unless < FFN % 64 == 0 && USED * STEPS % WARPS == 0 > (FFN);

    __threadfence(); // L1 may still have an earlier layer's logits
    const router_arguments arguments = ROUTER_ARGUMENTS;
    router routes(arguments, row);
    const int chosen = routes.choose(USED);
    auto fetch = [&](int tile, int turn, weights &into) {
        const step_place at(turn, warp);
        const int lane = threadIdx.x % WARP, expert = __shfl_sync(ALL_LANES, chosen, at.slot);
        into.load({w, expert, first + 16 * tile, DIM, lane}, at.start, length, lane);
    };
    row_product<TURNS> product;
    product.start(fetch);

    const float weight = routes.weigh(chosen);
    const bool has_output = threadIdx.x < 16 * TILES && column < DIM;
    float added =
        has_output ? other_terms<1>(residual, shared, shared_logits, row, column, DIM)[0] : 0;
    UNROLL
    for (int slot = 0; slot < USED && bias.present; slot++) {
        const int expert = __shfl_sync(ALL_LANES, chosen, slot);
        added = fmaf(__shfl_sync(ALL_LANES, weight, slot),
                     has_output ? bias.row(0, expert)[column] : 0, added);
    }
    wait_for_previous_kernel();
    start_next_kernel();

    constexpr int AT_ONCE = TURNS <= 12 ? TURNS : 8;
#pragma unroll 1
    for (int done = 0; done < TURNS; done += AT_ONCE) {
        floats<2> values[AT_ONCE] = {};
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            const step_place at(min(done + i, TURNS - 1), warp);
            if (const int own = at.start + staged_step::own_column(); own < length)
                values[i] = (const floats<2> &)hidden[(i64(row) * USED + at.slot) * FFN + own];
        }
        UNROLL
        for (int i = 0; i < AT_ONCE && done + i < TURNS; i++) {
            const float share = __shfl_sync(ALL_LANES, weight, step_place(done + i, warp).slot);
            staged->x[warp][done + i].keep(values[i][0] * share, values[i][1] * share);
        }
    }
    product.finish(*staged, warp, fetch);
    if (has_output)
        out.row(0, row).set(column, staged->total(threadIdx.x) + added);
}
