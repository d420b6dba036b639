// rows_fma.cu's product of one row with few rows of weights, such as a router's, as a stage. An
// item is one of those. They are too few for the ring: SPLIT warps hold theirs while x is on its
// way.
#pragma once

#include "matmul/product.cuh"
#include "resident/stage.cuh"

constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
static_assert(W_ROWS == 1 && SPLIT <= COMPUTING_WARPS && LENGTH <= 4 * WARP * SPLIT * DEPTH);

struct few_outputs {
    TENSOR(X) x;
    TENSOR(W) w;
    TENSOR(NORM_WEIGHT) norm_weight;
    TENSOR(BIAS) bias;
    TENSOR(OUT) out;
    int n;
    float norm_eps;
};

inline few_outputs few_outputs_of(MATMUL_PARAMETERS) {
    return {x, w, norm_weight, bias, out, int(n), norm_eps};
}

struct warp_results {
    floats<2> of_warp[SPLIT]; // its sum, and that of its squares
};

inline void fetch(const stage &self, const block_place &place, ring_writer &) {
    const few_outputs call = with_arguments<few_outputs_of>(self);
    const int first = place.first_item(self);
    if (first == 0) {
        prefetch_vector(call.norm_weight, LENGTH);
        prefetch_vector(call.bias, call.n);
    }
    if (first >= call.n)
        return;
#pragma unroll 1
    for (int i = 32 * (threadIdx.x - COMPUTING_THREADS); i < LENGTH; i += 32 * RING_WARPS * WARP)
        prefetch(call.w.row(0, first).address(i));
}

inline void run(const stage &self, block_state &state) {
    const few_outputs call = with_arguments<few_outputs_of>(self);
    const int warp = own_warp();
    auto column_of = [](int i) -> int { return 4 * (i * SPLIT * WARP + threadIdx.x); };
#pragma unroll 1
    for (int row = state.first_item(self); row < call.n; row += state.blocks) {
        warp_results &results = next_results<warp_results>(state);
        if (warp < SPLIT) {
            floats<4> weights[DEPTH], factors[DEPTH], values[DEPTH];
            UNROLL
            for (int i = 0; i < DEPTH; i++) {
                weights[i] = call.w.row(0, row).load<4, true>(column_of(i), LENGTH);
                if constexpr (NORMS)
                    factors[i] = call.norm_weight.row().load<4, true>(column_of(i), LENGTH);
            }
            receive(values, state.find(self.inlets[0]), call.x.row(), column_of, LENGTH);
            float sum = 0, squares = 0;
            UNROLL
            for (int i = 0; i < 4 * DEPTH; i++) {
                float value = values[i / 4][i % 4];
                if constexpr (NORMS) {
                    squares = fmaf(value, value, squares);
                    value *= factors[i / 4][i % 4];
                }
                sum = fmaf(value, weights[i / 4][i % 4], sum);
            }
            const floats<2> both = {sum_over<WARP>(sum), NORMS ? sum_over<WARP>(squares) : 0};
            if (threadIdx.x % WARP == 0)
                results.of_warp[warp] = both;
        }
        meet_finishing_warps();
    }
}

inline void conclude(const stage &self, block_state &state) {
    const few_outputs call = with_arguments<few_outputs_of>(self);
#pragma unroll 1
    for (int row = state.first_item(self); row < call.n; row += state.blocks) {
        float bias = call.bias.present ? call.bias.row()[row] : 0;
        recipients<OUT_TYPE> to = {};
        if (threadIdx.x % FINISHING_THREADS == 0)
            to = state.recipients_of(self.outlets[0], row, call.out.row(), row);
        settle(bias), settle(to.mail), settle(to.next_mail), settle(to.tensor);

        const warp_results &results = next_results<warp_results>(state);
        meet_finishing_warps();
        float sum = results.of_warp[0][0], squares = results.of_warp[0][1];
        UNROLL
        for (int warp = 1; warp < SPLIT; warp++) {
            sum += results.of_warp[warp][0];
            squares += results.of_warp[warp][1];
        }
        if constexpr (NORMS)
            sum *= inverse_deviation(squares, LENGTH, call.norm_eps);
        to.deliver(call.bias.present ? sum + bias : sum);
    }
}
