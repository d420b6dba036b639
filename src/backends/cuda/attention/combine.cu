// Merges the splits of split.cuh. A block takes one head of one row, and a thread one of its
// values. Every load is issued before any is used, so this costs one trip to L2. With long
// turns most splits may have seen nothing, and those leave no sums: a second trip skips them.
#include "attention/combine.cuh"

KERNEL attention_combine(ATTENTION_PARAMETERS, const float *split_sums,
                         const softmax_state *split_states) {
    const int head = blockIdx.x % HEADS, row = blockIdx.x / HEADS % rows, lane = threadIdx.x % WARP;
    const i64 batch = blockIdx.x / HEADS / rows, first = i64(blockIdx.x) * SPLITS;
    start_next_kernel();
    wait_for_previous_kernel();

    const float sink = ENDING.sink_of(head);
    softmax_state states[OWN];
    float sums[SPLITS];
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

    split_weights weights(states);
    ENDING.close(weights.merged, sink, batch, row, head, threadIdx.x == 0);
    float sum = 0;
    UNROLL
    for (int split = 0; split < SPLITS; split++)
        sum = weights.add(sum, split, sums[split]);
    if (threadIdx.x < VALUE_DIM)
        rows_of(out, batch).row(row, head).set(threadIdx.x, weights.merged.of_splits(sum));
}
