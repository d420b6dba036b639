// Gate and up for one route: see row_sums.cuh. Every block routes the row for itself, which is
// quicker than a kernel that does it for all. A norm's weights go into x as it is staged, and its
// scale into the finished sums.
#include "common/activations.cuh"
#include "experts/row_product.cuh"

constexpr int DIM = LENGTH, BLOCKS = ceil_div(FFN, 8 * TILES); // of a route
constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
static_assert(8 * TILES <= THREADS);

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
    experts_row_gate(ROUTER_PARAMETERS, TENSOR(X) x, TENSOR(NORM_WEIGHT) norm_weight,
                     float norm_eps, TENSOR(W) w, TENSOR(BIAS) bias, float alpha, float limit,
                     float *hidden) {
    extern __shared__ row_product::memory shared[];
    const int route = blockIdx.x / BLOCKS, row = route / USED, slot = route % USED;
    const int first = blockIdx.x % BLOCKS * 16 * TILES, warp = own_warp();
    row_product product(*shared);

    for (int column = 32 * threadIdx.x; NORMS && column < DIM && blockIdx.x == 0;
         column += 32 * THREADS)
        prefetch(norm_weight.row().address(column));
    wait_for_previous_kernel();
    start_next_kernel(); // no sooner: that kernel counts on all before this one having ended

    const router_arguments arguments = ROUTER_ARGUMENTS;
    router routes(arguments, row);
    floats<2> values[TURNS], factors[TURNS];
    UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        values[turn] = x.row(0, row).load<2>(step_place(turn, warp).own_column(), length());
        if constexpr (NORMS)
            factors[turn] =
                norm_weight.row().load<2>(step_place(turn, warp).own_column(), length());
    }
    const int expert = routes.find(slot, warp);
    auto source_of = [&](int tile, int, int lane) {
        return weights::source(w, expert, first + 16 * tile, 2 * FFN, lane);
    };
    product.start(source_of);

    float squares = 0;
    UNROLL
    for (int turn = 0; turn < TURNS; turn++) {
        UNROLL
        for (int i = 0; i < 2 && NORMS; i++) {
            squares = fmaf(values[turn][i], values[turn][i], squares);
            values[turn][i] *= factors[turn][i];
        }
        shared->x[warp][turn].keep(values[turn][0], values[turn][1]);
    }
    if constexpr (NORMS) {
        squares = sum_over<WARP>(squares);
        if (threadIdx.x % WARP == 0)
            shared->squares[warp] = squares;
    }
    const int gate = 2 * threadIdx.x - threadIdx.x % 8;
    const bool has_output = threadIdx.x < 8 * TILES && first + gate < 2 * FFN;
    float sums[2] = {};
    UNROLL
    for (int up = 0; up < 2 && bias.present && has_output; up++)
        sums[up] = bias.row(0, expert)[first + gate + 8 * up];
    product.finish(source_of);
    if (!has_output)
        return;

    const float norm_scale = NORMS ? shared->norm_scale(norm_eps) : 1;
    UNROLL
    for (int up = 0; up < 2; up++)
        sums[up] = fmaf(shared->total(gate + 8 * up), norm_scale, sums[up]);
    hidden[i64(route) * FFN + first / 2 + threadIdx.x] =
        gated({ACTIVATION, alpha, limit}, sums[0], sums[1]);
}
