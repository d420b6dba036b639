// Merging the splits of split.cuh, for one value of one head.
#pragma once

#include "attention/sequence.cuh"

// Each warp works out all the weights for itself: lane l has the states of splits l, l + 32, ...
constexpr int OWN = ceil_div(SPLITS, WARP);

// A split that saw nothing has a new state, and a sum of 0. `close` is given the merged state.
template <class closer>
float combined(const softmax_state (&states)[OWN], const float (&sums)[SPLITS], closer close) {
    softmax_state merged;
    float weights[OWN];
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
    close(merged);

    float sum = 0;
    UNROLL
    for (int split = 0; split < SPLITS; split++)
        sum = fmaf(__shfl_sync(ALL_LANES, weights[split / WARP], split % WARP), sums[split], sum);
    return merged.normalized(sum);
}
