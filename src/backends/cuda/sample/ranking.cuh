// Sorting and searching keys, by one block of 1,024 threads.
#pragma once

#include "sample/keys.cuh"
#include "sample/sums.cuh"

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

    // For up to THREADS / 8 keys: threads 8i to 8i + 7 count how many beat key i. -1 past the end.
    int count_better(u64 key, int length) const {
        const bool is_listed = threadIdx.x / 8 < length;
        int count = 0;
#pragma unroll 4
        for (int other = threadIdx.x % 8; other < length && is_listed; other += 8)
            count += keys[other] > key;
        count = sum_over<8>(count);
        return is_listed ? count : -1;
    }

    // Puts the first `length` best first. None may be there twice, but for 0 in a long list.
    // Barriers come before and after.
    void sort(int length) {
        __syncthreads();
        if (length <= THREADS / 8) {
            const u64 key = keys[threadIdx.x / 8];
            const int rank = count_better(key, length);
            __syncthreads();
            if (rank >= 0 && threadIdx.x % 8 == 0)
                keys[rank] = key;
            __syncthreads();
            return;
        }
        sort_by_bins(length);
    }

  private:
    // The range of the keys is cut into even bins. A key's rank is then the count of the bins ahead
    // of its own, and of the few in there that beat it.
    __noinline__ void sort_by_bins(int length) {
        constexpr int OWN = ceil_div(CAPACITY, THREADS);
        u32 *counts = common_bins().low_words, *starts = common_bins().high_words;
        const int pair = 2 * threadIdx.x;
        counts[pair] = counts[pair + 1] = 0;
        u64 held[OWN], most = 0, inverted_least = 0;
        UNROLL
        for (int i = 0; i < OWN; i++) {
            held[i] = threadIdx.x + i * THREADS < length ? keys[threadIdx.x + i * THREADS] : 0;
            most = max(most, held[i]);
            inverted_least = max(inverted_least, held[i] ? ~held[i] : 0);
        }
        const ulonglong2 each =
            from_each_warp(ulonglong2{max_over_warp(most), max_over_warp(inverted_least)});
        most = max_over_warp(each.x);
        const int shift = max(__clzll(BINS - 1) - __clzll(most - ~max_over_warp(each.y)), 0);

        int bins[OWN], places[OWN];
        UNROLL
        for (int i = 0; i < OWN; i++) {
            bins[i] = held[i] ? (most - held[i]) >> shift : 0;
            places[i] = held[i] ? atomicAdd(&counts[bins[i]], 1) : 0;
            if (threadIdx.x + i * THREADS < length)
                keys[threadIdx.x + i * THREADS] = 0;
        }
        __syncthreads();
        const u32 first = counts[pair], second = counts[pair + 1],
                  end = running_sum(first + second);
        starts[pair] = end - second - first;
        starts[pair + 1] = end - second;
        __syncthreads();
        UNROLL
        for (int i = 0; i < OWN; i++)
            if (held[i])
                keys[starts[bins[i]] + places[i]] = held[i];
        __syncthreads();
        UNROLL
        for (int i = 0; i < OWN; i++) {
            const int start = places[i] = starts[bins[i]], size = held[i] ? counts[bins[i]] : 0;
#pragma unroll 1
            for (int other = start; other < start + size; other++)
                places[i] += keys[other] > held[i];
        }
        __syncthreads();
        UNROLL
        for (int i = 0; i < OWN; i++)
            if (held[i])
                keys[places[i]] = held[i];
        __syncthreads();
    }
};

struct cut {
    u64 key; // the least that is kept
    u64 sum; // of the measures of those that are
};

// The bits that are set in any of some keys, and in all of them.
struct key_bits {
    u64 in_any = ~u64(0), in_all = 0;
};

template <class tokens>
key_bits bits_of(const tokens &among) {
    key_bits own = {0, ~u64(0)};
    among.for_each(threadIdx.x, THREADS, [&](u64 key) {
        own = {own.in_any | key, own.in_all & key};
    });
    auto in_warp = [](u64 bits) {
        return u64(__reduce_or_sync(ALL_LANES, u32(bits >> 32))) << 32 |
               __reduce_or_sync(ALL_LANES, u32(bits));
    };
    const ulonglong2 each = from_each_warp(ulonglong2{in_warp(own.in_any), in_warp(~own.in_all)});
    return {in_warp(each.x), ~in_warp(each.y)};
}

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
__noinline__ void collect_best(const logit_row row, int needed, list &best) {
    const u64 least = find_cut<true>(row, needed, [](u64) { return u64(1); }).key;
    best.clear();
    row.for_each(threadIdx.x, THREADS, [&](u64 key) {
        if (key >= least)
            best.add(key);
    });
    __syncthreads();
}
