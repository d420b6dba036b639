// row_down.cu, as the helper of experts.cuh.
#pragma once

#include "experts/ending.cuh"
#include "resident/expert_product.cuh"

constexpr int ITEMS = ceil_div(DIM, ITEM_COLUMNS);

enum { X_INLET, LOGITS_INLET, RESIDUAL_INLET, SHARED_INLET, SHARED_LOGITS_INLET };

struct down_call {
    TENSOR(W) w;
    TENSOR(BIAS) bias;
    TENSOR(OUT) out;
    TENSOR(RESIDUAL) residual;
    TENSOR(SHARED) shared;
    TENSOR(SHARED_LOGITS) shared_logits;
};

inline down_call down_of(ROUTER_PARAMETERS, TENSOR(W) w, TENSOR(BIAS) bias, ENDING_PARAMETERS) {
    return {w, bias, out, residual, shared, shared_logits};
}

// The hidden values travel as the operands that they become, so each is converted only once, and
// every block reads half as much. No such pair is UNSENT, since rounding gives another NaN.
inline void send_pair(const stage &self, const block_state &state, int slot, u32 column,
                      float first, float second) {
    constexpr int TERM_WORDS = 32;
    const u32 word = self.passed + (slot * STEPS + column / 64) * X_TERMS * TERM_WORDS +
                     staged_step::word_of(column % 64);
    UNROLL
    for (int term = 0; term < X_TERMS; term++) {
        send(state.mail + word + term * TERM_WORDS,
             __uint_as_float(staged_step::take_term(first, second)));
        reset_mail(state.next_mail + word + term * TERM_WORDS);
    }
}

// A run has half of a step's columns, and those beyond an expert's last are not sent.
inline void receive_hidden(const float *sent) {
    constexpr int STEP_RUNS = 8 * X_TERMS, COUNT = ceil_div(own_steps::COUNT * STEP_RUNS, WARP);
    const own_steps own;
    auto index_of = [](int i) -> int { return (i * WARP + threadIdx.x % WARP) / STEP_RUNS; };
    auto run_of = [&](int i) -> int {
        return own[index_of(i)] * STEP_RUNS + (i * WARP + threadIdx.x % WARP) % STEP_RUNS;
    };
    auto is_own = [&](int i) { return index_of(i) < own_steps::COUNT && own.has(index_of(i)); };
    floats<4> runs[COUNT];
    UNROLL
    for (int i = 0; i < COUNT; i++) {
        const bool is_padding =
            LENGTH % 64 && threadIdx.x % 2 && own[index_of(i)] % STEPS == STEPS - 1;
        runs[i] = is_own(i) && !is_padding ? peek_run(sent + 4 * run_of(i)) : floats<4>{};
    }
    await(runs, [&](int i) { return sent + 4 * run_of(i); });
    UNROLL
    for (int i = 0; i < COUNT; i++)
        if (is_own(i))
            ((floats<4> *)staged_row())[run_of(i)] = runs[i];
    __syncwarp();
}

inline void run_down(const stage &self, block_state &state, int first_item) {
    if (first_item >= ITEMS)
        return;
    receive_hidden(state.mail + self.passed);
#pragma unroll 1
    for (int item = first_item; item < ITEMS; item += state.blocks) {
        multiply_item(state.ring, next_results<warp_sums>(state), item * ITEM_COLUMNS, DIM);
        meet_finishing_warps();
    }
}

// Lane s has the expert of slot s, and its weight.
inline void conclude_down(const stage &self, block_state &state, int first_item, int chosen,
                          float weight) {
    constexpr int OWN = ceil_div(ITEM_COLUMNS, FINISHING_THREADS);
    const down_call call = with_arguments<down_of>(self, self.helper_offset);
    auto output_of = [](int i) -> int {
        return i * FINISHING_THREADS + threadIdx.x % FINISHING_THREADS;
    };
#pragma unroll 1
    for (int item = first_item; item < ITEMS; item += state.blocks) {
        auto column_of = [&](int i) {
            return output_of(i) < ITEM_COLUMNS ? item * ITEM_COLUMNS + output_of(i) : DIM;
        };
        float added[OWN] = {};
        if constexpr (TENSOR(RESIDUAL)::present)
            receive_each(added, state.find(self.inlets[RESIDUAL_INLET]), call.residual.row(),
                         column_of, DIM);
        if constexpr (TENSOR(SHARED)::present) {
            float values[OWN], logit[1];
            receive_each(values, state.find(self.inlets[SHARED_INLET]), call.shared.row(),
                         column_of, DIM);
            if constexpr (TENSOR(SHARED_LOGITS)::present)
                receive_each(
                    logit, state.find(self.inlets[SHARED_LOGITS_INLET]), call.shared_logits.row(),
                    [](int) { return 0; }, 1);
            const float share = TENSOR(SHARED_LOGITS)::present ? sigmoid_of(logit[0]) : 1;
            UNROLL
            for (int i = 0; i < OWN; i++)
                added[i] = fmaf(share, values[i], added[i]);
        }
        UNROLL
        for (int slot = 0; slot < USED && call.bias.present; slot++) {
            const auto biases = call.bias.row(0, __shfl_sync(ALL_LANES, chosen, slot));
            const float share = __shfl_sync(ALL_LANES, weight, slot);
            UNROLL
            for (int i = 0; i < OWN; i++)
                added[i] = fmaf(share, column_of(i) < DIM ? biases[column_of(i)] : 0, added[i]);
        }
        recipients<OUT_TYPE> to[OWN] = {};
        UNROLL
        for (int i = 0; i < OWN; i++) {
            if (column_of(i) < DIM)
                to[i] = state.recipients_of(self.outlets[0], column_of(i), call.out.row(),
                                            column_of(i));
            settle(added[i]), settle(to[i].mail), settle(to[i].next_mail), settle(to[i].tensor);
        }

        const warp_sums &results = next_results<warp_sums>(state);
        meet_finishing_warps();
        UNROLL
        for (int i = 0; i < OWN; i++)
            to[i].deliver(results.total(min(output_of(i), ITEM_COLUMNS - 1)) + added[i]);
    }
}
