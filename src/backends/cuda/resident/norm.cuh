// norm/registers.cu's RMS norm of one row, as a stage, or as the helper of the product that takes
// its result. Its inlets are x and the residual.
//
// It is replicated: every block works out the whole row for itself, which spares the next stage a
// hand-over. Each thread plays one or more ROLES, the LANES of the launch.
#pragma once

#include "norm/norm.cuh"
#include "resident/stage.cuh"

constexpr int ROLES = ceil_div(LANES, COMPUTING_THREADS), RUNS = ROLES * VECTORS;
static_assert(!CENTERED && LENGTH <= ROW_VALUES);

struct norm_call {
    TENSOR(X) x;
    TENSOR(WEIGHT) weight;
    TENSOR(BIAS) residual;
    TENSOR(OUT) out;
    float eps, gain;
};

inline norm_call norm_of(NORM_PARAMETERS) {
    return {x, weight, bias, out, eps, gain};
}

inline void fetch(const stage &self, const block_place &place, ring_writer &,
                  u32 offset = sizeof(stage)) {
    if (place.first_item(self) == 0)
        prefetch_vector(with_arguments<norm_of>(self, offset).weight, LENGTH);
}

inline void conclude(const stage &, block_state &) {}

// Into the row. `offset` is that of its arguments.
inline void normalise(const stage &self, const block_state &state, u32 offset) {
    const norm_call call = with_arguments<norm_of>(self, offset);
    auto column_of = [](int i) -> int {
        const int lane = i / VECTORS * COMPUTING_THREADS + threadIdx.x;
        return lane < LANES ? 4 * (i % VECTORS * LANES + lane) : LENGTH;
    };
    floats<4> weights[RUNS] = {}, residuals[RUNS] = {}, values[RUNS];
    UNROLL
    for (int i = 0; i < RUNS && call.weight.present; i++)
        weights[i] = call.weight.row().load<4, true>(column_of(i), LENGTH);
    if (call.residual.present)
        receive(residuals, state.find(self.inlets[1]), call.residual.row(), column_of, LENGTH);
    receive(values, state.find(self.inlets[0]), call.x.row(), column_of, LENGTH);

    floats<ROLES> squares = {};
    UNROLL
    for (int i = 0; i < 4 * RUNS; i++)
        squares[i / 4 / VECTORS] =
            fmaf(values[i / 4][i % 4], values[i / 4][i % 4], squares[i / 4 / VECTORS]);
    const float scale = inverse_deviation(
        sum_over_block<ROLES, LANES>(squares, work_area<float[ROLES * COMPUTING_WARPS]>()), LENGTH,
        call.eps);
    UNROLL
    for (int i = 0; i < 4 * RUNS; i++)
        values[i / 4][i % 4] = scale_and_shift(values[i / 4][i % 4] * scale, weights[i / 4][i % 4],
                                               residuals[i / 4][i % 4], call.gain);
    keep_row<OUT_TYPE>(values, column_of, LENGTH);
}

inline void deliver(const stage &self, const block_state &state, u32 offset) {
    deliver_row(self, state, with_arguments<norm_of>(self, offset).out.row(), LENGTH);
}

inline void run(const stage &self, block_state &state) {
    normalise(self, state, sizeof(stage));
    deliver(self, state, sizeof(stage));
}
