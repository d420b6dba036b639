// row_gate.cu and row_down.cu for one row, as one stage. An item is a block of either launch, and
// every block does its items of the first before it waits for the hidden values.
//
// Here alone the fetching warps wait for an activation: they route the row, and then fetch the
// weights of both products without a pause. The finishing warps route it too, and put a route's
// weight into its hidden values. The computing warps never learn which experts they have.
#pragma once

#include "common/activations.cuh"
#include "resident/expert_product.cuh"

constexpr int ROUTE_ITEMS = ceil_div(FFN, 8 * TILES), ITEMS = USED * ROUTE_ITEMS;
constexpr bool NORMS = TENSOR(NORM_WEIGHT)::present;
static_assert(4 * TILES <= FINISHING_THREADS);

struct gate_call {
    router_arguments routing;
    TENSOR(X) x;
    TENSOR(NORM_WEIGHT) norm_weight;
    float norm_eps;
    TENSOR(W) w;
    TENSOR(BIAS) bias;
    gating gate;
};

inline gate_call gate_of(ROUTER_PARAMETERS, TENSOR(X) x, TENSOR(NORM_WEIGHT) norm_weight,
                         float norm_eps, TENSOR(W) w, TENSOR(BIAS) bias, float alpha, float limit) {
    return {ROUTER_ARGUMENTS, x, norm_weight, norm_eps, w, bias, {ACTIVATION, alpha, limit}};
}

// A block's first item of each product.
struct first_items {
    int gate, down;

    first_items(const stage &self, const block_place &place)
        : gate(place.first_item(self)), down(place.first_item(self, ITEMS)) {}

    bool are_none() const {
        return gate >= ITEMS && down >= helper::ITEMS;
    }
};

inline void receive_logits(router &routes, const float *sent) {
    receive_each(routes.own_logits, sent, routes.given.logits.row(), router::expert_of,
                 routes.given.experts, -INFINITY);
}

inline void fetch(const stage &self, const block_place &place, ring_writer &ring) {
    const first_items first(self, place);
    if (first.are_none())
        return;
    const gate_call call = with_arguments<gate_of>(self);
    if (first.gate == 0)
        prefetch_vector(call.norm_weight, LENGTH);
    router routes(call.routing);
    receive_logits(routes, place.find(self.inlets[helper::LOGITS_INLET]));
    const int chosen = routes.choose(USED);
#pragma unroll 1
    for (u32 item = first.gate; item < ITEMS; item += place.blocks)
        fetch_item(ring, call.w, chosen, item / ROUTE_ITEMS, item % ROUTE_ITEMS * ITEM_COLUMNS,
                   2 * FFN);
    const auto down = with_arguments<helper::down_of>(self, self.helper_offset).w;
#pragma unroll 1
    for (int item = first.down; item < helper::ITEMS; item += place.blocks)
        helper::fetch_item(ring, down, chosen, 0, item * helper::ITEM_COLUMNS, LENGTH);
}

// Returns the sum of the squares of each role.
inline floats<ROLES> stage_row(const gate_call &call, const float *sent) {
    const own_steps own;
    auto column_of = [&](int i) {
        return own.has(i / 2) ? 64 * own[i / 2] + staged_step::own_column() + i % 2 : LENGTH;
    };
    floats<2> factors[own_steps::COUNT];
    UNROLL
    for (int i = 0; i < own_steps::COUNT && NORMS; i++)
        factors[i] = call.norm_weight.row().load<2>(column_of(2 * i), LENGTH);
    float values[2 * own_steps::COUNT];
    receive_each(values, sent, call.x.row(), column_of, LENGTH);
    floats<ROLES> squares = {};
    UNROLL
    for (int i = 0; i < own_steps::COUNT; i++) {
        UNROLL
        for (int j = 0; j < 2 && NORMS; j++) {
            float &value = values[2 * i + j];
            squares[i % ROLES] = fmaf(value, value, squares[i % ROLES]);
            value *= factors[i][j];
        }
        if (own.has(i))
            staged_row()[own[i]].keep(values[2 * i], values[2 * i + 1]);
    }
    UNROLL
    for (int i = 0; i < ROLES && NORMS; i++)
        squares[i] = sum_over<WARP>(squares[i]);
    __syncwarp();
    return squares;
}

inline void run(const stage &self, block_state &state) {
    const first_items first(self, state);
    if (first.gate < ITEMS) {
        const floats<ROLES> squares =
            stage_row(with_arguments<gate_of>(self), state.find(self.inlets[helper::X_INLET]));
        const own_steps own;
#pragma unroll 1
        for (u32 item = first.gate; item < ITEMS; item += state.blocks) {
            warp_sums &results = next_results<warp_sums>(state);
            UNROLL
            for (int i = 0; i < ROLES && NORMS; i++)
                if (threadIdx.x % WARP == 0 && own.role(i) < WARPS)
                    results.squares[own.role(i)] = squares[i];
            multiply_item(state.ring, results, item % ROUTE_ITEMS * ITEM_COLUMNS, 2 * FFN);
            meet_finishing_warps();
        }
    }
    helper::run_down(self, state, first.down);
}

// A thread takes two neighbouring hidden values.
inline void conclude(const stage &self, block_state &state) {
    const first_items first(self, state);
    if (first.are_none())
        return;
    const gate_call call = with_arguments<gate_of>(self);
    const float *sent = state.find(self.inlets[helper::LOGITS_INLET]);
    router routes(call.routing);
    receive_logits(routes, sent);
    const int chosen = routes.choose(USED);
    float logit[1];
    receive_each(
        logit, sent, call.routing.logits.row(), [&](int) { return chosen; }, call.routing.experts);
    const float weight = routes.weigh(chosen, logit[0]);

    const int pair = threadIdx.x % FINISHING_THREADS, gate = pair / 4 * 16 + pair % 4 * 2;
#pragma unroll 1
    for (u32 item = first.gate; item < ITEMS; item += state.blocks) {
        const int slot = item / ROUTE_ITEMS, first_row = item % ROUTE_ITEMS * ITEM_COLUMNS;
        const bool has_pair = gate < ITEM_COLUMNS && first_row + gate < 2 * FFN;
        const auto biases = call.bias.row(0, __shfl_sync(ALL_LANES, chosen, slot));
        float share = __shfl_sync(ALL_LANES, weight, slot), sums[4] = {};
        auto column_of = [&](int i) { return gate + i / 2 * 8 + i % 2; };
        UNROLL
        for (int i = 0; i < 4 && call.bias.present; i++) {
            sums[i] = has_pair ? biases[first_row + column_of(i)] : 0;
            settle(sums[i]);
        }
        settle(share);

        const warp_sums &results = next_results<warp_sums>(state);
        meet_finishing_warps();
        if (!has_pair)
            continue;
        const float norm_scale = NORMS ? results.norm_scale(call.norm_eps) : 1;
        UNROLL
        for (int i = 0; i < 4; i++)
            sums[i] = fmaf(results.total(column_of(i)), norm_scale, sums[i]);
        helper::send_pair(self, state, slot, first_row / 2 + 2 * pair,
                          gated(call.gate, sums[0], sums[2]) * share,
                          gated(call.gate, sums[1], sums[3]) * share);
    }
    helper::conclude_down(self, state, first.down, chosen, weight);
}
