// Down and the weighted sum for one row: see row_sums.cuh. Its experts lie end to end along k,
// and their weights go into the hidden values as those are staged.
//
// row_gate.cu lets this kernel start only once all before that one have ended. So it can route the
// row, and fetch its weights and all that it adds, while the hidden values are being computed.
#include "experts/ending.cuh"
#include "experts/row_product.cuh"

constexpr int FFN = LENGTH, BLOCKS = ceil_div(DIM, 16 * TILES); // of a row
static_assert(16 * TILES <= THREADS);

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    experts_row_down(ROUTER_PARAMETERS, TENSOR(W) w, TENSOR(BIAS) bias, ENDING_PARAMETERS,
                     const float *hidden) {
    extern __shared__ row_product::memory staged[];
    const int row = blockIdx.x / BLOCKS, first = blockIdx.x % BLOCKS * 16 * TILES;
    const int warp = own_warp(), column = first + threadIdx.x;
    row_product product(*staged);

    __threadfence(); // L1 may still have an earlier layer's logits
    const router_arguments arguments = ROUTER_ARGUMENTS;
    router routes(arguments, row);
    const int chosen = routes.choose(USED);
    auto source_of = [&](int tile, int slot, int lane) {
        return weights::source(w, __shfl_sync(ALL_LANES, chosen, slot), first + 16 * tile, DIM,
                               lane);
    };
    product.start(source_of);

    float weight = routes.weigh(chosen, logits.row(0, row)[chosen]);
    const bool has_output = threadIdx.x < 16 * TILES && column < DIM;
    float added =
        has_output ? other_terms<1>(residual, shared, shared_logits, row, column, DIM)[0] : 0;
    UNROLL
    for (int slot = 0; slot < USED && bias.present; slot++) {
        const int expert = __shfl_sync(ALL_LANES, chosen, slot);
        added = fmaf(__shfl_sync(ALL_LANES, weight, slot),
                     has_output ? bias.row(0, expert)[column] : 0, added);
    }
    asm volatile("" : "+f"(weight)); // or its division may be put off until after the wait
    wait_for_previous_kernel();
    start_next_kernel();

    constexpr int AT_ONCE = TURNS <= 12 ? TURNS : 8;
#pragma unroll 1
    for (int done = 0; done < TURNS; done += AT_ONCE) {
        floats<2> values[AT_ONCE] = {};
        UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            const step_place at(min(done + i, TURNS - 1), warp);
            if (const int own = at.own_column(); own < length())
                values[i] = (const floats<2> &)hidden[(i64(row) * USED + at.slot) * FFN + own];
        }
        UNROLL
        for (int i = 0; i < AT_ONCE && done + i < TURNS; i++) {
            const float share = __shfl_sync(ALL_LANES, weight, step_place(done + i, warp).slot);
            staged->x[warp][done + i].keep(values[i][0] * share, values[i][1] * share);
        }
    }
    product.finish(source_of);
    if (has_output)
        out.row(0, row).set(column, staged->total(threadIdx.x) + added);
}
