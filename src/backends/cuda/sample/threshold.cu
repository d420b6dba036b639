// The second kernel of `threshold`: one block finds the best k from the groups' maxima.
//
// It joins the groups into SETS sets, about 2 to 4 times k of them. The k-th best of the sets'
// maxima is a threshold that at least k tokens reach, and seldom many more. Only groups whose
// maximum reaches it are read again, and only tokens that reach it are sorted. Logits that put too
// many of the best into few sets fall back on a search of the whole row, which is slow but is never
// wrong.
#include "sample/ranking.cuh"

constexpr int ROOM = 2304; // for tokens: what is left of 48 KiB of shared memory

KERNEL sample_threshold(SAMPLE_PARAMETERS, const u64 *maxima) {
    __shared__ key_list<ROOM> best;
    __shared__ u16 groups[GROUPS];
    __shared__ int group_count;
    const logit_row row = {logits.row(0, blockIdx.x), int(vocab)};
    if (threadIdx.x == 0)
        group_count = best.count = 0;
    start_next_kernel();
    wait_for_previous_kernel();

    maxima += i64(blockIdx.x) * GROUPS + threadIdx.x;
    const u64 own_maxima[2] = {maxima[0], maxima[THREADS]};
    u = uniform_of(uniform, u, clamped);
    if constexpr (SETS == GROUPS) {
        best.keys[threadIdx.x] = own_maxima[0];
        best.keys[threadIdx.x + THREADS] = own_maxima[1];
    } else {
        constexpr int WIDTH = ceil_div(THREADS, SETS);
        const u64 of_set = max_over<WIDTH>(max(own_maxima[0], own_maxima[1]));
        if (threadIdx.x % WIDTH == 0)
            best.keys[threadIdx.x / WIDTH] = of_set;
    }
    best.sort(SETS);
    const u64 threshold = max(best.keys[needed - 1], u64(1));

    UNROLL
    for (int i = 0; i < 2; i++)
        if (own_maxima[i] >= threshold)
            groups[atomicAdd(&group_count, 1)] = group_at(threadIdx.x + i * THREADS);
    __syncthreads();
    for (int i = threadIdx.x / 16; i < group_count; i += THREADS / 16)
        row.for_each(threadIdx.x % 16 * GROUPS + groups[i], 16 * GROUPS, [&](u64 key) {
            if (key >= threshold)
                best.add(key);
        });
    __syncthreads();
    if (best.count > ROOM)
        collect_best(row, needed, best);

    const int count = min(best.count, needed);
    best.sort(best.count);
    const u64 own = threadIdx.x < count ? best.keys[threadIdx.x] : 0;
    const weighing weigh(count ? best.keys[0] : 0, temperature, min_p, vocab);
    write_results(draw_among(best.keys, own, weigh, top_p, u), own, token, ids, probabilities,
                  ranks, clamped);
}
