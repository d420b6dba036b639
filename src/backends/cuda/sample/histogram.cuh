// What the kernels of `histogram` pass on. It draws from all the tokens without sorting them: the
// device sums their weights in bins, so a cut or a draw has only one bin left to search.
#pragma once

#include "sample/threshold.cuh"

// A row's weights in fixed point. The best tokens are in bin 0.
struct histogram {
    u64 of_bin[BINS - 1];
    u64 light; // of the tokens that min-p drops
};
static_assert(sizeof(histogram) == GROUPS * sizeof(u64), "sample_maxima clears it");

// Of CHUNK neighbouring tokens, those that have any weight, bin by bin.
constexpr int CHUNK = 4 * THREADS;

struct alignas(16) binned_chunk {
    u16 starts[BINS]; // of each bin in `offsets`, and then the end of the last
    u16 offsets[CHUNK];
};

// The weights of a row. They follow from the best logit alone, whichever token has it.
inline weighing weighing_of(const own_maxima &own, float temperature, float min_p, int vocab) {
    const u32 of_warp = __reduce_max_sync(ALL_LANES, u32(own.best() >> 32));
    const u32 best = __reduce_max_sync(ALL_LANES, from_each_warp(of_warp));
    return weighing(u64(best) << 32, temperature, min_p, vocab);
}

// Bins widen with the distance from the best token, 256 to each doubling of it, so logits spread
// over many bins whether they lie close together or far apart.
inline int bin_of(float exponent) {
    constexpr float NEAREST = 0.125f;
    return min((__float_as_uint(NEAREST - exponent) - __float_as_uint(NEAREST)) >> 15, BINS - 2u);
}
