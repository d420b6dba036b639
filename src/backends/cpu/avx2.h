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

static inline __m256i load_32_bytes(const void *data) {
    return _mm256_loadu_si256(data);
}

static inline __m256 load_f16(const void *halves) {
    return _mm256_cvtph_ps(load_16_bytes(halves));
}

static inline __m256 load_bf16(const void *halves) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_16_bytes(halves)), 16));
}

// Four columns of eight rows, from `first` on.
static inline void load_transposed(const float *const rows[LANES], int64_t first,
                                   __m256 columns[4]) {
    __m256 pairs[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        pairs[i] = _mm256_loadu2_m128(rows[i + 4] + first, rows[i] + first);
    __m256 early[2] = {_mm256_unpacklo_ps(pairs[0], pairs[1]),
                       _mm256_unpacklo_ps(pairs[2], pairs[3])};
    __m256 late[2] = {_mm256_unpackhi_ps(pairs[0], pairs[1]),
                      _mm256_unpackhi_ps(pairs[2], pairs[3])};
    columns[0] = _mm256_shuffle_ps(early[0], early[1], 0x44);
    columns[1] = _mm256_shuffle_ps(early[0], early[1], 0xee);
    columns[2] = _mm256_shuffle_ps(late[0], late[1], 0x44);
    columns[3] = _mm256_shuffle_ps(late[0], late[1], 0xee);
}

// Keeps a running sum of integers in order. GCC would otherwise turn it into a tree, whose branches
// do not fit in the registers.
static inline __m256i settled(__m256i sums) {
    __asm__("" : "+x"(sums));
    return sums;
}

// Keeps a loaded vector from being loaded again by each instruction that uses it.
static inline __m256 in_register(__m256 values) {
    __asm__("" : "+x"(values));
    return values;
}
