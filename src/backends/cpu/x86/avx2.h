// simd.h in AVX2, and what the kernels that are written for x86 alone share.
#pragma once

#include <immintrin.h>
#include <string.h>

#include "backends/cpu/runs.h"

enum { LANES = 8, FMA_READS_MEMORY = true };

typedef __m256 floats;
typedef __m256i integers;

// An intrinsic for vectors of this width.
#define MM(name) _mm256_##name

static inline floats floats_all(float value) {
    return _mm256_set1_ps(value);
}

static inline floats floats_load(const float *values) {
    return _mm256_loadu_ps(values);
}

static inline void floats_store(float *values, floats self) {
    _mm256_storeu_ps(values, self);
}

static inline floats floats_add(floats a, floats b) {
    return a + b;
}

static inline floats floats_subtract(floats a, floats b) {
    return a - b;
}

static inline floats floats_multiply(floats a, floats b) {
    return a * b;
}

// a × b + c, rounded once.
static inline floats floats_fma(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

// Of their bits.
static inline floats floats_or(floats a, floats b) {
    return _mm256_or_ps(a, b);
}

static inline float sum_of_lanes(__m256 lanes) {
    __m128 four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
    __m128 two = _mm_add_ps(four, _mm_movehl_ps(four, four));
    return _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)));
}

// The sums of neighbouring lanes, within each half: a's, then b's.
static inline __m256 add_neighbours(__m256 a, __m256 b) {
    return _mm256_shuffle_ps(a, b, 0x88) + _mm256_shuffle_ps(a, b, 0xdd);
}

// The sum of the lanes of each of four vectors.
static inline quad sums_of_lanes(const __m256 four[4]) {
    __m256 halves =
        add_neighbours(add_neighbours(four[0], four[1]), add_neighbours(four[2], four[3]));
    return _mm256_castps256_ps128(halves) + _mm256_extractf128_ps(halves, 1);
}

static inline __m128i load_8_bytes(const void *data) {
    return _mm_loadl_epi64(data);
}

static inline __m128i load_16_bytes(const void *data) {
    return _mm_loadu_si128(data);
}

static inline integers integers_load(const void *data) {
    return _mm256_loadu_si256(data);
}

// Of 32 bits each.
static inline integers integers_from_int8(const void *data) {
    return _mm256_cvtepi8_epi32(load_8_bytes(data));
}

static inline integers integers_from_uint8(const void *data) {
    return _mm256_cvtepu8_epi32(load_8_bytes(data));
}

static inline integers integers_repeat(__m128i part) {
    return _mm256_broadcastsi128_si256(part);
}

// Negates each byte whose sign's is negative. Where that is 0, the result is of no use.
static inline integers with_signs_of(integers bytes, integers signs) {
    return _mm256_sign_epi8(bytes, signs);
}

static inline __m256 load_f16(const void *halves) {
    return _mm256_cvtph_ps(load_16_bytes(halves));
}

// Moved down by a bit, an f8_e4m3 is an f16 of 2^-8 of its value. A NaN's bits carry into the gap.
static inline __m256 load_e4m3(const void *bytes) {
    __m128i moved = _mm_slli_epi16(_mm_cvtepi8_epi16(load_8_bytes(bytes)), 7);
    __m128i carried = _mm_add_epi16(moved, _mm_set1_epi16(0x80));
    return _mm256_cvtph_ps(moved ^ (carried & _mm_set1_epi16(0x4000))) * floats_all(256);
}

// The load fills both sides by itself, which leaves one shuffle: two zeros, then a value's bytes.
static inline __m256 load_bf16(const void *halves) {
    __m256i picks = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, //
                                      -1, 0x908, -1, 0xb0a, -1, 0xd0c, -1, 0xf0e);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(integers_repeat(load_16_bytes(halves)), picks));
}

static inline void store_f16(void *halves, __m256 values) {
    _mm_storeu_si128(halves, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

static inline __m256 broadcast_f16(const void *data) {
    int16_t half;
    memcpy(&half, data, sizeof half);
    return _mm256_cvtph_ps(_mm_set1_epi16(half));
}

static inline __m256 load_int8(const void *data) {
    return _mm256_cvtepi32_ps(integers_from_int8(data));
}

// The low or the high four bits of eight bytes.
SPECIALISED __m256 load_nibbles(const void *data, bool high) {
    __m256i bytes = _mm256_cvtepu8_epi32(load_8_bytes(data));
    return _mm256_cvtepi32_ps(high ? _mm256_srli_epi32(bytes, 4)
                                   : _mm256_and_si256(bytes, _mm256_set1_epi32(15)));
}

// Two floats, then zeros.
static inline quad load_pair(const float values[2]) {
    return _mm_castsi128_ps(load_8_bytes(values));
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
