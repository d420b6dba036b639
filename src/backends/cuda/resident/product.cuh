// What the stages of a product share: its arguments, and how it ends. Its inlets are x and the
// residual, and an item is TILES tiles of w.
//
// If it FOLLOWS_NORM, that is its helper and has the inlets and the first outlet. The product then
// gets ready while the norm's input is still on its way, and a block with no item skips both.
#pragma once

#include "matmul/product.cuh"
#include "resident/stage.cuh"
#include "resident/weight_chunk.cuh"

using piece = weight_piece<W_TYPE>;

constexpr int ITEM_COLUMNS = 16 * TILES, ALL_STEPS = ceil_div(LENGTH, 64);

struct product {
    TENSOR(X) x;
    TENSOR(W) w;
    TENSOR(NORM_WEIGHT) norm_weight;
    TENSOR(BIAS) bias;
    TENSOR(RESIDUAL) residual;
    TENSOR(OUT) out;
    int n, k;
    float softcap, norm_eps;
    product_gate gate;
};

inline product product_of(MATMUL_PARAMETERS) {
    return {x,
            w,
            norm_weight,
            bias,
            residual,
            out,
            int(n),
            int(k),
            softcap,
            norm_eps,
            {gate_alpha, gate_limit}};
}

// By all computing warps. Returns where x is, as block_place::find does.
inline const float *obtain_x(const stage &self, block_state &state) {
#if FOLLOWS_NORM
    helper::normalise(self, state, self.helper_offset);
    return block_shared->row;
#else
    return state.find(self.inlets[0]);
#endif
}

// After a block's items, since nothing needs the norm's result at once.
inline void end_product(const stage &self, const block_state &state) {
#if FOLLOWS_NORM
    helper::deliver(self, state, self.helper_offset);
#endif
}

// As `receive`, from what obtain_x has returned.
template <int COUNT, class locator>
void receive_x(floats<4> (&runs)[COUNT], const product &call, const float *sent, locator column_of,
               int length) {
#if FOLLOWS_NORM
    UNROLL
    for (int i = 0; i < COUNT; i++)
        runs[i] =
            column_of(i) < length ? (floats<4> &)block_shared->row[column_of(i)] : floats<4>{};
#else
    receive(runs, sent, call.x.row(), column_of, length);
#endif
}

inline void stream_weights(const stage &self, const block_place &place, fetcher &ring,
                           const weight_cuts &cuts) {
    const product call = with_arguments<product_of>(self);
    const int first_item = place.first_item(self);
    if (first_item == 0) {
#if FOLLOWS_NORM
        helper::fetch(self, place, ring, self.helper_offset);
#endif
        prefetch_vector(call.norm_weight, LENGTH);
        prefetch_vector(call.bias, call.n);
    }
    ring.stream = {first_item * ITEM_COLUMNS, call.n, cuts,
                   piece::own_part(call.w, cuts.share_bits)};
}

// A thread takes an output, or two. It has all but the sums before they come.
template <class results_type>
void conclude_product(const stage &self, block_state &state) {
    constexpr int SIDES = GATE ? 2 : 1, OUTPUTS = ITEM_COLUMNS / SIDES;
    constexpr int OWN = ceil_div(OUTPUTS, FINISHING_THREADS);
    const product call = with_arguments<product_of>(self);
    const float *sent = state.find(self.inlets[1]);
    auto output_of = [](int i) -> int {
        return i * FINISHING_THREADS + threadIdx.x % FINISHING_THREADS;
    };
    auto column_of = [&](int i, int side) {
        const int output = min(output_of(i), OUTPUTS - 1);
        return GATE ? 2 * output - output % 8 + 8 * side : output;
    };
#pragma unroll 1
    for (int row = state.first_item(self) * ITEM_COLUMNS; row < call.n;
         row += state.blocks * ITEM_COLUMNS) {
        auto index_of = [&](int i) { return row / SIDES + output_of(i); };
        float biases[OWN][SIDES] = {}, added[OWN] = {};
        recipients<OUT_TYPE> to[OWN] = {};
        UNROLL
        for (int i = 0; i < OWN; i++) {
            if (output_of(i) >= OUTPUTS || row + column_of(i, 0) >= call.n)
                continue;
            UNROLL
            for (int side = 0; side < SIDES && call.bias.present; side++)
                biases[i][side] = call.bias.row()[row + column_of(i, side)];
            if (call.residual.present)
                added[i] = sent ? peek(sent + index_of(i)) : call.residual.row()[index_of(i)];
            to[i] = state.recipients_of(self.outlets[FOLLOWS_NORM], index_of(i), call.out.row(),
                                        index_of(i));
        }
        if (call.residual.present && sent)
            await(added, [&](int i) { return sent + index_of(i); });
        UNROLL
        for (int i = 0; i < OWN; i++)
            settle(to[i].mail), settle(to[i].next_mail), settle(to[i].tensor);

        const results_type &results = next_results<results_type>(state);
        meet_finishing_warps();
        UNROLL
        for (int i = 0; i < OWN; i++) {
            float sides[SIDES];
            UNROLL
            for (int side = 0; side < SIDES; side++) { // as finish() does
                float sum = results.total(column_of(i, side), call.norm_eps);
                sum = call.bias.present ? sum + biases[i][side] : sum;
                sides[side] = CAPPED ? call.softcap * tanhf(sum / call.softcap) : sum;
            }
            const float value = GATE ? call.gate(sides[0], sides[SIDES - 1]) : sides[0];
            to[i].deliver(call.residual.present ? value + added[i] : value);
        }
    }
}
