// Sums of whole numbers over a block of 1,024 threads. They are exact, and so do not depend on the
// order in which threads arrive.
#pragma once

#include "common/reduce.cuh"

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

inline u64 sum_over_block(u64 value) {
    return sum_over_warp(from_each_warp(sum_over_warp(value)));
}

inline u64 max_over_warp(u64 value) {
    const u32 high = __reduce_max_sync(ALL_LANES, u32(value >> 32));
    return u64(high) << 32 | __reduce_max_sync(ALL_LANES, value >> 32 == high ? u32(value) : 0);
}

inline u64 max_over_block(u64 value) {
    return max_over_warp(from_each_warp(max_over_warp(value)));
}

constexpr int BINS = 2 * THREADS;

// In shared memory, and in two words each, because 64-bit atomics would be loops there.
struct bin_sums {
    u32 low_words[BINS + WARP], high_words[BINS + WARP]; // with a bin of waste for each lane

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

    // The same, with no branch, and one wait for all the carries.
    void add_four(const int (&bins)[4], const u64 (&amounts)[4]) {
        u32 before[4];
        UNROLL
        for (int i = 0; i < 4; i++)
            before[i] = atomicAdd(&low_words[bins[i]], u32(amounts[i]));
        UNROLL
        for (int i = 0; i < 4; i++)
            atomicAdd(&high_words[bins[i]], u32((amounts[i] + before[i]) >> 32));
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

    // By the whole block.
    u64 before(int bin) const {
        const int own = 2 * threadIdx.x;
        return sum_over_block((own < bin ? first : 0) + (own + 1 < bin ? second : 0));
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
