// How one block finds the best k tokens from the groups' maxima.
//
// For a small k it first joins the groups into 2 to 4 times k sets. The k-th best of the
// maxima is a threshold that at least k tokens reach, and seldom many more. Only groups whose
// maximum reaches it are read again, and only tokens that reach it are sorted. Logits that put too
// many of the best into few sets fall back on a search of the whole row, which is slow but is never
// wrong.
#pragma once

#include "sample/ranking.cuh"

// The two of a row's maxima that this thread holds.
struct own_maxima {
    u64 keys[2];

    explicit own_maxima(const u64 *maxima)
        : keys{maxima[threadIdx.x], maxima[THREADS + threadIdx.x]} {}

    u64 best() const {
        return max(keys[0], keys[1]);
    }
};

// A key that `needed` tokens reach, unless fewer have one. It leaves the list empty.
inline u64 find_threshold(const own_maxima &own, int needed, key_list<ROOM> &best) {
    if (threadIdx.x == 0)
        best.count = 0;
    if (needed > 80) {
        best.keys[threadIdx.x] = own.keys[0];
        best.keys[threadIdx.x + THREADS] = own.keys[1];
        best.sort(GROUPS);
        return max(best.keys[needed - 1], u64(1));
    }
    __shared__ u64 threshold;
    const int sets = needed <= 16 ? 32 : needed <= 32 ? 64 : 128;
    const int width_bits = __clz(sets) - __clz(THREADS);
    u64 of_set = max_over<8>(own.best());
    for (int distance = 8; distance >> width_bits == 0; distance *= 2)
        of_set = max(of_set, __shfl_xor_sync(ALL_LANES, of_set, distance));
    if (threadIdx.x % (1u << width_bits) == 0)
        best.keys[threadIdx.x >> width_bits] = of_set;
    if (threadIdx.x == 0)
        threshold = 1;
    __syncthreads();
    const u64 key = best.keys[threadIdx.x / 8];
    if (best.count_better(key, sets) == needed - 1 && key != 0 && threadIdx.x % 8 == 0)
        threshold = key;
    __syncthreads();
    return threshold;
}

// Lists the tokens that reach a threshold, of 4 runs that lie `stride` apart. Few do.
inline void list_reaching(const floats<4> (&runs)[4], int first_id, int stride, u64 threshold,
                          key_list<ROOM> &best) {
    const float least = threshold > 1 ? logit_of(threshold) : -LARGEST_FLOAT;
    u32 reaching = 0;
    UNROLL
    for (int place = 0; place < 16; place++)
        reaching |= u32(runs[place / 4][place % 4] >= least) << place;
    for (; reaching; reaching &= reaching - 1) {
        const int place = __ffs(reaching) - 1;
        float logit = 0;
        UNROLL
        for (int other = 0; other < 16; other++)
            logit = other == place ? runs[other / 4][other % 4] : logit;
        const u64 key = key_of(logit, first_id + place / 4 * stride + place % 4);
        if (key >= threshold)
            best.add(key);
    }
}

// Sorts a list that was meant to get every key that reaches the threshold. Returns how many of the
// best `needed` there are.
inline int rank_listed(const logit_row &row, int needed, key_list<ROOM> &best) {
    __syncthreads();
    if (best.count > ROOM)
        collect_best(row, needed, best);
    const int count = best.count;
    best.sort(count);
    return min(count, needed);
}

// Sorts the best `needed` keys into the list, and returns how many there are.
inline int rank_by_threshold(const logit_row &row, const own_maxima &own, int needed,
                             key_list<ROOM> &best) {
    if (needed == 1) {
        const u64 key = max_over_block(own.best());
        if (threadIdx.x == 0)
            best.keys[0] = key;
        __syncthreads();
        return key != 0;
    }
    __shared__ u16 groups[GROUPS];
    __shared__ int group_count;
    if (threadIdx.x == 0)
        group_count = 0;
    const u64 threshold = find_threshold(own, needed, best);
    UNROLL
    for (int i = 0; i < 2; i++)
        if (own.keys[i] >= threshold)
            groups[atomicAdd(&group_count, 1)] = group_at(threadIdx.x + i * THREADS);
    __syncthreads();

    // 8 threads share a group, and each has 4 loads under way.
#pragma unroll 1
    for (int i = threadIdx.x / 8; i < group_count; i += THREADS / 8) {
#pragma unroll 1
        for (int first = 4 * (threadIdx.x % 8 * GROUPS + groups[i]); first < row.vocab;
             first += 4 * 32 * GROUPS) {
            floats<4> runs[4];
            UNROLL
            for (int turn = 0; turn < 4; turn++)
                runs[turn] = row.run_at(first + turn * 32 * GROUPS);
            list_reaching(runs, first, 32 * GROUPS, threshold, best);
        }
    }
    return rank_listed(row, needed, best);
}
