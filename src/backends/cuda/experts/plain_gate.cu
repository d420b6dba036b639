// The first product of any valid call: a warp for each hidden value of each route.
#include "common/activations.cuh"
#include "common/reduce.cuh"
#include "common/tensor.cuh"

KERNEL experts_plain_gate(TENSOR(X) x, TENSOR(NORM_WEIGHT) norm_weight, float norm_eps, TENSOR(W) w,
                          TENSOR(BIAS) bias, float alpha, float limit, i64 routes, i64 used,
                          i64 dim, i64 ffn, const int *chosen, float *hidden) {
    constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
    start_next_kernel();
    wait_for_previous_kernel();
    for (i64 index = (i64(blockIdx.x) * THREADS + threadIdx.x) / WARP; index < routes * ffn;
         index += i64(gridDim.x) * (THREADS / WARP)) {
        const i64 route = index / ffn, own = index % ffn, line = 2 * own - own % 8;
        const int expert = chosen[route];
        float sums[2] = {}, squares = 0;
        for (i64 i = threadIdx.x % WARP; i < dim; i += WARP) {
            float value = x.row(0, route / used)[i];
            squares = fmaf(value, value, squares);
            value *= NORMS ? norm_weight.row()[i] : 1;
            UNROLL
            for (int up = 0; up < 2; up++)
                sums[up] = fmaf(value, w.row(expert, line + 8 * up)[i], sums[up]);
        }
        const float scale = NORMS ? inverse_deviation(sum_over<WARP>(squares), dim, norm_eps) : 1;
        UNROLL
        for (int up = 0; up < 2; up++)
            sums[up] = fmaf(sum_over<WARP>(sums[up]), scale,
                            bias.present ? bias.row(0, expert)[line + 8 * up] : 0);
        if (threadIdx.x % WARP == 0)
            hidden[index] = gated({ACTIVATION, alpha, limit}, sums[0], sums[1]);
    }
}
