// The second kernel of `histogram`: a block weighs a chunk of tokens, adds them to the row's
// histogram, and lists them bin by bin.
#include "sample/histogram.cuh"

KERNEL sample_bins(TENSOR(LOGITS) logits, int vocab, float temperature, float min_p,
                   const u64 *maxima, histogram *histograms, binned_chunk *chunks) {
    __shared__ bin_sums sums;
    __shared__ u32 counts[BINS];
    __shared__ binned_chunk chunk; // scattered here, so that it leaves in whole lines
    const int per_row = ceil_div(vocab, CHUNK), batch = blockIdx.x / per_row;
    const int first_id = blockIdx.x % per_row * CHUNK + 4 * threadIdx.x, pair = 2 * threadIdx.x;
    sums.clear();
    counts[pair] = counts[pair + 1] = 0;
    start_next_kernel();
    wait_for_previous_kernel();

    const floats<4> run = logits.row(0, batch).load<4>(first_id, vocab);
    const weighing weigh = weighing_of(own_maxima(maxima, batch), temperature, min_p, vocab);
    int bins[4], places[4];
    u64 light = 0;
    UNROLL
    for (int i = 0; i < 4; i++) {
        const u64 key = first_id + i < vocab ? key_of(run[i], first_id + i) : 0;
        const float exponent = weigh.exponent(key), weight = key ? expf(exponent) : 0;
        const u64 amount = weigh.in_fixed_point(weight);
        light += weight < min_p ? amount : 0;
        bins[i] = amount ? bin_of(exponent) : -1;
        if (amount) {
            sums.add(bins[i], amount);
            places[i] = atomicAdd(&counts[bins[i]], 1);
        }
    }
    __syncthreads();

    histogram &of_row = histograms[batch];
    for (int bin = threadIdx.x; bin < BINS - 1; bin += THREADS)
        if (sums[bin])
            atomicAdd(&of_row.of_bin[bin], sums[bin]);
    if (min_p > 0) {
        light = sum_over_warp(from_each_warp(sum_over_warp(light)));
        if (threadIdx.x == 0)
            atomicAdd(&of_row.light, light);
    }

    const u32 first = counts[pair], second = counts[pair + 1], end = running_sum(first + second);
    chunk.starts[pair] = end - second - first;
    chunk.starts[pair + 1] = end - second;
    __syncthreads();
    UNROLL
    for (int i = 0; i < 4; i++)
        if (bins[i] >= 0)
            chunk.offsets[chunk.starts[bins[i]] + places[i]] = 4 * threadIdx.x + i;
    __syncthreads();
    if (threadIdx.x < sizeof chunk / sizeof(uint4))
        ((uint4 *)&chunks[blockIdx.x])[threadIdx.x] = ((uint4 *)&chunk)[threadIdx.x];
}
