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

static inline floats floats_multiply(floats a, floats b) {
    return a * b;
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

static inline integers integers_from_uint8(const void *data) {
    return _mm512_cvtepu8_epi32(_mm_loadu_si128(data));
}

static inline integers integers_repeat(__m128i part) {
    return _mm512_broadcast_i32x4(part);
}

static inline integers with_signs_of(integers bytes, integers signs) {
    return _mm512_mask_sub_epi8(bytes, _mm512_movepi8_mask(signs), _mm512_setzero_si512(), bytes);
}

static inline integers settled(integers sums) {
    __asm__("" : "+v"(sums));
    return sums;
}
