// What the AVX2 kernels share. Only files whose names end in avx2.c may include this.
#pragma once

#include <immintrin.h>

#include "backends/cpu/runs.h"

enum { LANES = 8 };

static inline float sum_of_lanes(__m256 lanes) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

static inline __m128i load_8_bytes(const void *data) {
    return _mm_loadl_epi64(data);
}

static inline __m128i load_16_bytes(const void *data) {
    return _mm_loadu_si128(data);
}
