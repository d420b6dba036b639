// An add, or with IS_GATED a gated_activation, of one row, as a stage. Its inlets are the two
// inputs. It is replicated, as norm.cuh is.
#pragma once

#include "common/activations.cuh"
#include "resident/stage.cuh"

template <class first_tensor, class second_tensor, class function>
struct pairwise {
    first_tensor first;
    second_tensor second;
    TENSOR(OUT) out;
    function of_pair;
};

#if IS_GATED
struct gate_of_pair : gating {
    float operator()(float gate, float up) const {
        return gated(*this, gate, up);
    }
};

inline pairwise<TENSOR(GATE), TENSOR(UP), gate_of_pair> pairwise_of(TENSOR(GATE) gate,
                                                                    TENSOR(UP) up, TENSOR(OUT) out,
                                                                    i64, i64, i64, int, float alpha,
                                                                    float limit) {
    return {gate, up, out, {{ACTIVATION, alpha, limit}}};
}
#else
struct scaled_sum {
    float scale;

    float operator()(float a, float b) const {
        return (a + b) * scale;
    }
};

inline pairwise<TENSOR(A), TENSOR(B), scaled_sum>
pairwise_of(TENSOR(A) a, TENSOR(B) b, TENSOR(OUT) out, i64, i64, i64, float scale) {
    return {a, b, out, {scale}};
}
#endif

inline void fetch(const stage &, const block_place &, ring_writer &) {}

inline void conclude(const stage &, block_state &) {}

inline void run(const stage &self, block_state &state) {
    constexpr int COUNT = ceil_div(LENGTH, 4 * COMPUTING_THREADS);
    const auto call = with_arguments<pairwise_of>(self);
    auto column_of = [](int i) -> int { return 4 * (i * COMPUTING_THREADS + threadIdx.x); };
    floats<4> values[COUNT], others[COUNT];
    receive(values, state.find(self.inlets[0]), call.first.row(), column_of, LENGTH);
    receive(others, state.find(self.inlets[1]), call.second.row(), column_of, LENGTH);
    wait_for_computing_warps();
    UNROLL
    for (int i = 0; i < 4 * COUNT; i++)
        values[i / 4][i % 4] = call.of_pair(values[i / 4][i % 4], others[i / 4][i % 4]);
    keep_row<OUT_TYPE>(values, column_of, LENGTH);
    deliver_row(self, state, call.out.row(), LENGTH);
}
