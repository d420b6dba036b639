// Ranking and weighing tokens, by one block of 1,024 threads. Weights are added in fixed
// point, so their sums are exact and do not depend on the order in which threads arrive.
#pragma once

#include "sample/keys.cuh"

static_assert(THREADS == 1024, "a thread for each rank");

// In three parts, which the hardware sums over a warp faster than shuffles would the whole.
inline u64 sum_over_warp(u64 value) {
    constexpr u32 PART = (1 << 22) - 1;
    return __reduce_add_sync(ALL_LANES, u32(value) & PART) +
           (u64(__reduce_add_sync(ALL_LANES, u32(value >> 22) & PART)) << 22) +
           (u64(__reduce_add_sync(ALL_LANES, u32(value >> 44))) << 44);
}

inline u32 sum_over_warp(u32 value) {
    return __reduce_add_sync(ALL_LANES, value);
}

// Gives lane w of every warp the value of warp w.
template <class T>
T from_each_warp(T value) {
    __shared__ T of_warp[WARP];
    __syncthreads(); // an earlier call may still be reading
    if (threadIdx.x % WARP == WARP - 1)
        of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    return of_warp[threadIdx.x % WARP];
}

template <class T>
T sum_of_earlier_warps(T of_each_warp) {
    return sum_over_warp(threadIdx.x % WARP < threadIdx.x / WARP ? of_each_warp : 0);
}

// The sum of `value` over this lane and all before it.
template <class T>
T running_sum_in_warp(T value) {
    UNROLL
    for (int distance = 1; distance < WARP; distance *= 2) {
        const T before = __shfl_up_sync(ALL_LANES, value, distance);
        value += threadIdx.x % WARP >= distance ? before : 0;
    }
    return value;
}

// Likewise over the block.
template <class T>
T running_sum(T value) {
    value = running_sum_in_warp(value);
    return value + sum_of_earlier_warps(from_each_warp(value));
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
        // Sorted runs are merged two at a time, and each key finds its own place.
        constexpr int OWN = ceil_div(CAPACITY, THREADS);
#pragma unroll 1
        for (int run = 1; run < length; run *= 2) {
            u64 held[OWN];
            int places[OWN];
            UNROLL
            for (int i = 0; i < OWN; i++) {
                const int own = threadIdx.x + i * THREADS;
                if (own < length) {
                    held[i] = keys[own];
                    places[i] = (own & ~run) + count_ahead(own, run, length);
                }
            }
            __syncthreads();
            UNROLL
            for (int i = 0; i < OWN; i++)
                if (threadIdx.x + i * THREADS < length)
                    keys[places[i]] = held[i];
            __syncthreads();
        }
    }

  private:
    // How many keys of the neighbouring run go before key `own`. Ties go to the earlier run.
    int count_ahead(int own, int run, int length) const {
        const int first = (own ^ run) & -run, size = min(length - first, run);
        const u64 least = keys[own] + (first > own);
        int ahead = 0;
#pragma unroll 1
        for (int stride = run; stride > 0; stride /= 2)
            if (ahead + stride <= size && keys[first + ahead + stride - 1] >= least)
                ahead += stride;
        return ahead;
    }
};

struct cut {
    u64 key; // the least that is kept
    u64 sum; // of the measures of those that are
};

constexpr int BINS = 2 * THREADS;

// In shared memory, and in two words each, because 64-bit atomics would be loops there.
struct bin_sums {
    u32 low_words[BINS], high_words[BINS];

    // A barrier must follow.
    void clear() {
        for (int bin = threadIdx.x; bin < BINS; bin += THREADS)
            low_words[bin] = high_words[bin] = 0;
    }

    void add(int bin, u64 amount) {
        const u32 carry = atomicAdd(&low_words[bin], u32(amount)) > ~u32(amount);
        if (u32(amount >> 32) + carry)
            atomicAdd(&high_words[bin], u32(amount >> 32) + carry);
    }

    u64 operator[](int bin) const {
        return u64(high_words[bin]) << 32 | low_words[bin];
    }
};

// A kernel may declare only 48 KiB, so every kind of search uses these bins.
inline bin_sums &common_bins() {
    __shared__ bin_sums sums;
    return sums;
}

// The bin in which a running sum reaches a target.
struct crossing {
    int bin;
    u64 before, within; // the sums of the bins ahead of it, and its own: 0 if there is no such bin
};

// Thread t has bins 2t and 2t + 1 of a running sum over all of them.
struct running_bins {
    u64 first, second, of_warp, of_each_warp, before_warp;

    running_bins(u64 first, u64 second)
        : first(first), second(second), of_warp(sum_over_warp(first + second)),
          of_each_warp(from_each_warp(of_warp)), before_warp(sum_of_earlier_warps(of_each_warp)) {}

    u64 total() const {
        return sum_over_warp(of_each_warp);
    }

    // By the whole block, of which only one warp has to look at its bins.
    crossing find(u64 target) const {
        __shared__ crossing found;
        const bool is_in_warp = before_warp < target && target <= before_warp + of_warp;
        __syncthreads(); // an earlier call may still be reading
        if (is_in_warp) {
            const int bin = 2 * threadIdx.x;
            const u64 after = before_warp + running_sum_in_warp(first + second);
            const u64 between = after - second, before = between - first;
            if (before < target && target <= after)
                found = target <= between ? crossing{bin, before, first}
                                          : crossing{bin + 1, between, second};
        }
        return __syncthreads_or(is_in_warp) ? found : crossing{};
    }
};

// The bits that are set in any of some keys, and in all of them.
struct key_bits {
    u64 in_any = ~u64(0), in_all = 0;
};

// Going from the best key down, where the sum of measure(key) first reaches `target`; if it never
// does, a cut that keeps all. A radix search: each pass over the row finds 11 more bits of the key.
// With ANY_KEY it stops at a number that cuts in the same place, but may be nobody's key. It makes
// no pass for bits that are `known` to be the same in all keys.
template <bool ANY_KEY, class tokens, class function>
cut find_cut(const tokens &row, u64 target, function measure, key_bits known = {}) {
    __shared__ u64 last_key;
    bin_sums &sums = common_bins();
    u64 prefix = 0, above = 0, within = 0; // the sums before the keys with that prefix, and of them
#pragma unroll 1
    for (int shift = 55;; shift -= 11) {
        if (shift > 0 && ((known.in_any ^ known.in_all) >> shift) % BINS == 0) {
            prefix |= (known.in_all >> shift) % BINS << shift;
            continue;
        }
        sums.clear();
        __syncthreads();
        bool is_alone = false;
        row.for_each(threadIdx.x, THREADS, [&](u64 key) {
            if (key == 0 || (key ^ prefix) >> shift >= BINS)
                return;
            const u64 amount = measure(key);
            if (amount > 0 && amount == within) {
                last_key = key;
                is_alone = true;
            }
            sums.add(BINS - 1 - (key >> shift) % BINS, amount);
        });
        if (__syncthreads_or(is_alone))
            return {last_key, above + within};

        const crossing found =
            running_bins(sums[2 * threadIdx.x], sums[2 * threadIdx.x + 1]).find(target - above);
        if (found.within == 0)
            return {1, 0};
        prefix |= u64(BINS - 1 - found.bin) << shift;
        above += found.before;
        within = found.within;
        if (shift == 0 || (ANY_KEY && above + within == target))
            return {max(prefix, u64(1)), above + within};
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

    // The logarithm of the weight, at a temperature above 0.
    float exponent(u64 key) const {
        return (logit_of(key) - logit_of(best)) / temperature;
    }

    float weight(u64 key) const {
        if (key == 0 || temperature == 0)
            return key != 0 && key == best;
        return expf(exponent(key));
    }

    u64 in_fixed_point(float weight) const {
        return __float2ull_rn(weight * one);
    }

    u64 fixed(u64 key) const {
        return in_fixed_point(weight(key));
    }

    // The least sum that reaches a share of `total`.
    static u64 share_of(u64 total, float share) {
        return max(min(__double2ull_ru(double(share) * double(total)), total), u64(1));
    }
};

// The sums of the weights in fixed point: of all tokens, and of those that min-p keeps.
struct totals {
    u64 all, heavy;
};
