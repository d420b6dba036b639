// Ranking tokens and drawing among them, by one block of 1,024 threads. Weights are added in fixed
// point, so their sums are exact and do not depend on the order in which threads arrive.
#pragma once

#include "sample/keys.cuh"

static_assert(THREADS == 1024, "a thread for each rank");

#define SAMPLE_PARAMETERS                                                                          \
    TENSOR(LOGITS)                                                                                 \
    logits, TENSOR(UNIFORM) uniform, TENSOR(TOKEN) token, TENSOR(IDS) ids,                         \
        TENSOR(PROBABILITIES) probabilities, i64 batches, i64 vocab, i64 ranks, i64 top_k,         \
        float temperature, float top_p, float min_p, float u, int needed, int *clamped

// The sum of `value` over this thread and all before it.
inline u64 running_sum(u64 value) {
    __shared__ u64 of_warp[THREADS / WARP];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    UNROLL
    for (int distance = 1; distance < WARP; distance *= 2) {
        const u64 before = __shfl_up_sync(ALL_LANES, value, distance);
        value += lane >= distance ? before : 0;
    }
    __syncthreads(); // an earlier call may still be reading
    if (lane == WARP - 1)
        of_warp[warp] = value;
    __syncthreads();
    return value + sum_over<WARP>(lane < warp ? of_warp[lane] : 0);
}

// A list of keys in shared memory, which threads add to in any order.
template <int CAPACITY>
struct key_list {
    u64 keys[CAPACITY];
    int count; // goes on counting past CAPACITY

    void clear() {
        __syncthreads();
        if (threadIdx.x == 0)
            count = 0;
        __syncthreads();
    }

    void add(u64 key) {
        const int place = atomicAdd(&count, 1);
        if (place < CAPACITY)
            keys[place] = key;
    }

    // Puts the first `length` best first. Barriers come before and after.
    void sort(int length) {
        __syncthreads();
        if (length <= THREADS / 8) { // eight threads count how many keys beat each one
            const int own = threadIdx.x / 8;
            const u64 key = own < length ? keys[own] : 0;
            int rank = 0;
            for (int other = threadIdx.x % 8; other < length && own < length; other += 8)
                rank += keys[other] > key || (keys[other] == key && other < own);
            rank = sum_over<8>(rank);
            __syncthreads();
            if (own < length && threadIdx.x % 8 == 0)
                keys[rank] = key;
            __syncthreads();
            return;
        }
        // Bitonic, in the form whose exchanges all point one way: no padding is needed.
        for (int size = 2; size < 2 * length; size *= 2) {
            for (int half = size / 2; half > 0; half /= 2) {
                for (int pair = threadIdx.x; pair < length; pair += THREADS) {
                    const int low = (pair & -half) * 2 + (pair & (half - 1));
                    const int high = half == size / 2 ? low ^ (size - 1) : low + half;
                    if (high < length && keys[low] < keys[high]) {
                        const u64 better = keys[high];
                        keys[high] = keys[low];
                        keys[low] = better;
                    }
                }
                __syncthreads();
            }
        }
    }
};

struct cut {
    u64 key; // the least that is kept
    u64 sum; // of the measures of those that are
};

// A kernel may declare only 48 KiB, so every kind of search uses these bins.
inline u32 *common_bins() {
    __shared__ u32 words[4 * THREADS];
    return words;
}

// Going from the best key down, where the sum of measure(key) first reaches `target`; if it never
// does, a cut that keeps all. A radix search: each pass over the row finds 11 more bits of the key.
// With ANY_KEY it stops at a number that cuts in the same place, but may be nobody's key.
template <bool ANY_KEY, class function>
cut find_cut(const logit_row &row, u64 target, function measure) {
    constexpr int BINS = 2 * THREADS;
    // In two words, because 64-bit atomics would be loops.
    u32 *const low_words = common_bins(), *const high_words = low_words + BINS;
    __shared__ cut found;
    __shared__ u64 found_above;
    u64 prefix = 0, above = 0;
    for (int shift = 55;; shift -= 11) {
        for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
            low_words[bin] = high_words[bin] = 0;
        __syncthreads();
        row.for_each(threadIdx.x, THREADS, [&](u64 key) {
            if (key == 0 || (key ^ prefix) >> shift >= BINS)
                return;
            const u64 amount = measure(key);
            const int bin = BINS - 1 - (key >> shift) % BINS;
            const u32 carry = atomicAdd(&low_words[bin], u32(amount)) > ~u32(amount);
            if (u32(amount >> 32) + carry)
                atomicAdd(&high_words[bin], u32(amount >> 32) + carry);
        });
        __syncthreads();

        const int bin = 2 * threadIdx.x;
        const u64 first = u64(high_words[bin]) << 32 | low_words[bin];
        const u64 second = u64(high_words[bin + 1]) << 32 | low_words[bin + 1];
        const u64 after = above + running_sum(first + second), before = after - first - second;
        const bool is_here = before < target && target <= after,
                   is_first = target <= before + first;
        if (is_here) {
            found = {prefix | u64(BINS - 1 - bin - !is_first) << shift,
                     is_first ? before + first : after};
            found_above = is_first ? before : before + first;
        }
        if (!__syncthreads_or(is_here))
            return {1, 0};
        const cut so_far = found;
        if (shift == 0 || (ANY_KEY && so_far.sum == target))
            return {max(so_far.key, u64(1)), so_far.sum};
        prefix = so_far.key;
        above = found_above;
    }
}

// Fills the list with the best `needed` keys of a row, however they lie.
template <class list>
void collect_best(const logit_row &row, int needed, list &best) {
    const u64 least = find_cut<true>(row, needed, [](u64) { return u64(1); }).key;
    best.clear();
    row.for_each(threadIdx.x, THREADS, [&](u64 key) {
        if (key >= least)
            best.add(key);
    });
    __syncthreads();
}

struct weighing {
    u64 best;
    float temperature, min_p;
    float one; // the best token's weight in fixed point: as large as the total allows

    weighing(u64 best, float temperature, float min_p, int vocab)
        : best(best), temperature(temperature), min_p(min_p), one(u64(1) << (30 + __clz(vocab))) {}

    float weight(u64 key) const {
        if (key == 0 || temperature == 0)
            return key != 0 && key == best;
        return expf((logit_of(key) - logit_of(best)) / temperature);
    }

    u64 fixed(u64 key) const {
        return __float2ull_rn(weight(key) * one);
    }

    // The least sum that reaches a share of `total`.
    static u64 share_of(u64 total, float share) {
        return max(min(__double2ull_ru(double(share) * double(total)), total), u64(1));
    }
};

// What a draw found: the token, and for this thread's rank, its probability.
struct draw {
    u64 token;
    float probability;
};

// Among the sorted `keys`, of which this thread has rank threadIdx.x in `own`; 0 past the last.
inline draw draw_among(const u64 *keys, u64 own, const weighing &weigh, float top_p, float u) {
    __shared__ u64 sums[THREADS];
    const float weight = weigh.weight(own);
    const u64 amount = weigh.fixed(own), sum = sums[threadIdx.x] = running_sum(amount);
    __syncthreads();
    const bool in_top_p =
        top_p == 0 || top_p == 1 || sum - amount < weigh.share_of(sums[THREADS - 1], top_p);
    const bool is_kept = own != 0 && in_top_p && weight >= weigh.min_p;
    const u64 total = sums[max(__syncthreads_count(is_kept), 1) - 1];
    const int rank = __syncthreads_count(sum < weigh.share_of(total, u));
    return {total ? keys[rank] : 0, is_kept ? weight / (float(total) / weigh.one) : 0};
}

inline float uniform_of(TENSOR(UNIFORM) uniform, float u, int *clamped) {
    return uniform.present ? clamp_and_flag<float>(uniform.row()[blockIdx.x], 0, 1, clamped) : u;
}

inline void write_results(const draw &result, u64 own, TENSOR(TOKEN) token, TENSOR(IDS) ids,
                          TENSOR(PROBABILITIES) probabilities, int ranks, int *clamped) {
    if (threadIdx.x == 0) {
        token.row().set(blockIdx.x, result.token ? id_of(result.token) : 0);
        if (!result.token)
            *clamped = 1;
    }
    if (ids.present && threadIdx.x < ranks)
        ids.row(0, blockIdx.x).set(threadIdx.x, own ? id_of(own) : -1);
    if (probabilities.present && threadIdx.x < ranks)
        probabilities.row(0, blockIdx.x).set(threadIdx.x, result.probability);
}
