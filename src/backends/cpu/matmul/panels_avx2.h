// Decoding a step of packed weights in AVX2.
#pragma once

#include "backends/cpu/matmul/steps.h"

enum { VECTOR_BYTES = 4 * LANES };

SPECIALISED __m256i step_line(packed_step step, int line, int half) {
    return load_32_bytes(step.lines + line * PANEL_LINE + half * VECTOR_BYTES);
}

// A byte for each integer, as it is stored.
SPECIALISED __m256i step_quad(panel_type type, packed_step step, int quad, int half) {
    if (type.bits == 8)
        return step_line(step, quad, half);
    __m256i line = step_line(step, quad / 2, half);
    __m256i low = (quad % 2 ? _mm256_srli_epi16(line, 4) : line) & _mm256_set1_epi8(15);
    if (type.bits == 4)
        return low;
    int field = quad * (type.bits - 4), shift = 4 - field % 8;
    __m256i top = step_line(step, 4 + field / 8, half);
    top = shift > 0 ? _mm256_slli_epi16(top, shift) : _mm256_srli_epi16(top, -shift);
    return low | (top & _mm256_set1_epi8(type.bits == 5 ? 0x10 : 0x30));
}

// The K types' bytes. `which` is 1 for the minima, or for Q6_K's second group.
SPECIALISED __m256i step_multiples(panel_type type, packed_step step, int which, int half) {
    return _mm256_cvtepi8_epi32(
        load_8_bytes(step.lines + type.bits * PANEL_LINE + which * PANEL_ROWS + half * LANES));
}

// The scales, or with `which` of 1 the minima. Q6_K's are still to be multiplied for each group.
SPECIALISED __m256 step_factors(panel_type type, packed_step step, int which, int half) {
    __m256 factors = load_f16(step_halves(type, step, which, half));
    if (type.has_multiples && type.has_minimum)
        factors *= _mm256_cvtepi32_ps(step_multiples(type, step, which, half));
    return factors;
}

// The four columns of a quad, as the very floats that the formats give. The compiler computes what
// the quads of a step have in common once.
SPECIALISED void step_floats(panel_type type, packed_step step, int quad, int half,
                             __m256 columns[4]) {
    __m256 scale = step_factors(type, step, 0, half);
    if (panel_groups(type) == 2)
        scale *= _mm256_cvtepi32_ps(step_multiples(type, step, quad / 4, half));
    __m256 minimum = scale * (float)-panel_lowest(type);
    if (type.has_minimum)
        minimum = step_factors(type, step, 1, half);
    __m256i bytes = step_quad(type, step, quad, half);
    if (type.bits == 8)
        bytes ^= _mm256_set1_epi8(-128);
    UNROLLED
    for (int i = 0; i < 4; i++) {
        int pick = i - 256; // byte i, then three zeros
        __m256i picks =
            _mm256_broadcastsi128_si256(_mm_setr_epi32(pick, pick + 4, pick + 8, pick + 12));
        columns[i] =
            _mm256_fmsub_ps(_mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, picks)), scale, minimum);
    }
}
