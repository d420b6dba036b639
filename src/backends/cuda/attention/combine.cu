// Merges the splits of split.cuh. A block takes one head of one row, and a thread one of its
// values. Every load is issued before any is used, so this costs one trip to L2. With long
// turns most splits may have seen nothing, and those leave no sums: a second trip skips them.
#include "attention/sequence.cuh"

KERNEL attention_combine(ATTENTION_PARAMETERS, const float *split_sums,
                         const softmax_state *split_states) {
    constexpr int OWN = ceil_div(SPLITS, WARP); // each warp works out all the weights for itself
    const int head = blockIdx.x % HEADS, row = blockIdx.x / HEADS % rows, lane = threadIdx.x % WARP;
    const i64 batch = blockIdx.x / HEADS / rows, first = i64(blockIdx.x) * SPLITS;
    start_next_kernel();
    wait_for_previous_kernel();

    softmax_state states[OWN], merged;
    float sums[SPLITS], weights[OWN];
    UNROLL
    for (int i = 0; i < OWN; i++)
        if (i * WARP + lane < SPLITS)
            states[i] = split_states[first + i * WARP + lane];
    UNROLL
    for (int split = 0; split < SPLITS; split++) {
        const bool has_sums =
            TURN == 1 || __shfl_sync(ALL_LANES, states[split / WARP].total, split % WARP) != 0;
        sums[split] = has_sums ? split_sums[(first + split) * THREADS + threadIdx.x] : 0;
    }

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

    float sum = 0;
    UNROLL
    for (int split = 0; split < SPLITS; split++)
        sum = fmaf(__shfl_sync(ALL_LANES, weights[split / WARP], split % WARP), sums[split], sum);
    if (threadIdx.x < HEAD_DIM)
        out[batch].row(row, head).set(threadIdx.x, merged.normalized(sum));
}
