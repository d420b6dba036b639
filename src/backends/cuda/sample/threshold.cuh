// How one block finds the best k tokens from the groups' maxima.
//
// It joins the groups into SETS sets, about 2 to 4 times k of them. The k-th best of the sets'
// maxima is a threshold that at least k tokens reach, and seldom many more. Only groups whose
// maximum reaches it are read again, and only tokens that reach it are sorted. Logits that put too
// many of the best into few sets fall back on a search of the whole row, which is slow but is never
// wrong.
#pragma once

#include "sample/ranking.cuh"

constexpr int ROOM = 2304; // for tokens: what is left of 48 KiB of shared memory

// The two of a row's maxima that this thread holds.
struct own_maxima {
    u64 keys[2];

    own_maxima(const u64 *maxima, i64 batch)
        : keys{maxima[batch * GROUPS + threadIdx.x],
               maxima[batch * GROUPS + THREADS + threadIdx.x]} {}

    u64 best() const {
        return max(keys[0], keys[1]);
    }
};

// Sorts the best `needed` keys into the list, and returns how many there are.
template <int SET_COUNT>
int rank_by_threshold(const logit_row &row, const own_maxima &own, int needed,
                      key_list<ROOM> &best) {
    __shared__ u16 groups[GROUPS];
    __shared__ int group_count;
    if (threadIdx.x == 0)
        group_count = best.count = 0;
    if constexpr (SET_COUNT == GROUPS) {
        best.keys[threadIdx.x] = own.keys[0];
        best.keys[threadIdx.x + THREADS] = own.keys[1];
    } else {
        constexpr int WIDTH = ceil_div(THREADS, SET_COUNT);
        const u64 of_set = max_over<WIDTH>(own.best());
        if (threadIdx.x % WIDTH == 0)
            best.keys[threadIdx.x / WIDTH] = of_set;
    }
    best.sort(SET_COUNT);
    const u64 threshold = max(best.keys[needed - 1], u64(1));

    UNROLL
    for (int i = 0; i < 2; i++)
        if (own.keys[i] >= threshold)
            groups[atomicAdd(&group_count, 1)] = group_at(threadIdx.x + i * THREADS);
    __syncthreads();
    for (int i = threadIdx.x / 16; i < group_count; i += THREADS / 16)
        row.for_each<4>(threadIdx.x % 16 * GROUPS + groups[i], 16 * GROUPS, [&](u64 key) {
            if (key >= threshold)
                best.add(key);
        });
    __syncthreads();
    if (best.count > ROOM)
        collect_best(row, needed, best);

    const int count = min(best.count, needed);
    best.sort(best.count);
    return count;
}
