// Merging the splits of split.cuh, for one value of one head.
#pragma once

#include "attention/sequence.cuh"

// Each warp works out all the weights for itself: lane l has the states of splits l, l + 32, ...
constexpr int OWN = ceil_div(SPLITS, WARP);

struct split_weights {
    softmax_state merged;
    float weights[OWN];

    split_weights() = default;

    // A split that saw nothing has a new state.
    explicit split_weights(const softmax_state (&states)[OWN]) {
        UNROLL
        for (int i = 0; i < OWN; i++)
            merged.largest = fmaxf(merged.largest, states[i].largest);
        merged.largest = max_over<WARP>(merged.largest);
        UNROLL
        for (int i = 0; i < OWN; i++) {
            weights[i] = merged.weight_of(states[i].largest);
            merged.total = fmaf(weights[i], states[i].total, merged.total);
        }
        merged.total = sum_over<WARP>(merged.total);
    }

    // The splits are added in order.
    float add(float sum, int split, float of_split) const {
        static_assert(OWN <= 2);
        const float own = split < WARP ? weights[0] : weights[OWN - 1];
        return fmaf(__shfl_sync(ALL_LANES, own, split % WARP), of_split, sum);
    }
};
