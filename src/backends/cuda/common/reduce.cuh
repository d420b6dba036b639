// Reductions over threads, each in one fixed order.
#pragma once

#include "common/launch.cuh"

constexpr u32 ALL_LANES = 0xffffffff;

struct add_values {
    template <class T>
    T operator()(T a, T b) const {
        return a + b;
    }
};

struct larger_value {
    template <class T>
    T operator()(T a, T b) const {
        return max(a, b);
    }
};

// Over each run of WIDTH threads, a power of two; all of them get the result. Every thread of the
// warp must call it, and of the block if WIDTH is more than a warp.
template <int WIDTH, class T, class operation>
T reduce(T value, operation combine) {
    UNROLL
    for (int distance = (WIDTH < WARP ? WIDTH : WARP) / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    if constexpr (WIDTH > WARP) {
        constexpr int WARPS = WIDTH / WARP;
        __shared__ T of_warp[THREADS / WARP];
        __syncthreads(); // an earlier call may still be reading
        if (threadIdx.x % WARP == 0)
            of_warp[threadIdx.x / WARP] = value;
        __syncthreads();
        value = reduce<WARPS>(of_warp[threadIdx.x / WIDTH * WARPS + threadIdx.x % WARPS], combine);
    }
    return value;
}

template <int WIDTH, class T>
T sum_over(T value) {
    return reduce<WIDTH>(value, add_values());
}

template <int WIDTH, class T>
T max_over(T value) {
    return reduce<WIDTH>(value, larger_value());
}

// Sums COUNT values over a warp at once: lane l returns the sum of values[l × COUNT / 32]. At each
// step a lane passes on half of its values and keeps the others, so this takes about COUNT shuffles
// where sum_over would take 5 × COUNT. The bits are the same.
template <int COUNT, int DISTANCE = WARP / 2>
float sum_each_over_warp(float *values) {
    if constexpr (COUNT == 1) {
        return sum_over<(DISTANCE ? 2 * DISTANCE : 1)>(values[0]);
    } else {
        bool upper = threadIdx.x & DISTANCE;
        UNROLL
        for (int i = 0; i < COUNT / 2; i++) {
            float low = values[i], high = values[i + COUNT / 2];
            values[i] =
                (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, DISTANCE);
        }
        return sum_each_over_warp<COUNT / 2, DISTANCE / 2>(values);
    }
}

// What a norm scales a row by.
inline float inverse_deviation(float sum_of_squares, float count, float eps) {
    return rsqrtf(sum_of_squares / count + eps);
}
