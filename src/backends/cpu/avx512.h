// What the products of many rows need of avx2.h, in vectors of twice the width.
#pragma once

#include <immintrin.h>
#include <string.h>

#include "backends/cpu/runs.h"

enum { LANES = 16 };

typedef __m512 floats;
typedef __m512i integers;

#define MM(name) _mm512_##name

static inline floats floats_all(float value) {
    return _mm512_set1_ps(value);
}

static inline floats floats_load(const float *values) {
    return _mm512_loadu_ps(values);
}

static inline void floats_store(float *values, floats self) {
    _mm512_storeu_ps(values, self);
}

static inline floats floats_add(floats a, floats b) {
    return a + b;
}

static inline floats floats_fma(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

static inline floats load_f16(const void *halves) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(halves));
}

static inline integers integers_load(const void *data) {
    return _mm512_loadu_si512(data);
}

static inline integers integers_from_int8(const void *data) {
    return _mm512_cvtepi8_epi32(_mm_loadu_si128(data));
}

static inline integers integers_repeat(__m128i part) {
    return _mm512_broadcast_i32x4(part);
}

static inline integers with_signs_of(integers bytes, integers signs) {
    return _mm512_mask_sub_epi8(bytes, _mm512_movepi8_mask(signs), _mm512_setzero_si512(), bytes);
}

static inline void load_transposed(const float *const rows[LANES], int64_t first,
                                   floats columns[4]) {
    floats fours[4];
    UNROLLED
    for (int i = 0; i < 4; i++)
        fours[i] = _mm512_insertf32x8(
            _mm512_castps256_ps512(_mm256_loadu2_m128(rows[i + 4] + first, rows[i] + first)),
            _mm256_loadu2_m128(rows[i + 12] + first, rows[i + 8] + first), 1);
    floats early[2] = {_mm512_unpacklo_ps(fours[0], fours[1]),
                       _mm512_unpacklo_ps(fours[2], fours[3])};
    floats late[2] = {_mm512_unpackhi_ps(fours[0], fours[1]),
                      _mm512_unpackhi_ps(fours[2], fours[3])};
    columns[0] = _mm512_shuffle_ps(early[0], early[1], 0x44);
    columns[1] = _mm512_shuffle_ps(early[0], early[1], 0xee);
    columns[2] = _mm512_shuffle_ps(late[0], late[1], 0x44);
    columns[3] = _mm512_shuffle_ps(late[0], late[1], 0xee);
}

static inline integers settled(integers sums) {
    __asm__("" : "+v"(sums));
    return sums;
}
