// Reading a step of formats/panels.h. A vector has 8 of its 16 rows: the upper or the lower `half`.
#pragma once

#include "backends/cpu/avx2.h"
#include "formats/panels.h"

enum { HALVES = PANEL_ROWS / LANES, VECTOR_BYTES = 4 * LANES };

// Far enough to hide the memory's latency, and near enough to stay in the first cache.
enum { PREFETCH_BYTES = 2048 };

#define PANEL_Q4_0 ((panel_type){4})
#define PANEL_Q4_1 ((panel_type){4, .has_minimum = true})
#define PANEL_Q5_0 ((panel_type){5})
#define PANEL_Q5_1 ((panel_type){5, .has_minimum = true})
#define PANEL_Q8_0 ((panel_type){8})
#define PANEL_Q4_K ((panel_type){4, .has_minimum = true, .has_multiples = true})
#define PANEL_Q5_K ((panel_type){5, .has_minimum = true, .has_multiples = true})
#define PANEL_Q6_K ((panel_type){6, .has_multiples = true})

// Calls `kernel`, which must be SPECIALISED, with the type as a constant.
typedef void panel_kernel(panel_type type, const void *context);

SPECIALISED void specialise_on_type(assay_type type, panel_kernel *kernel, const void *context) {
    switch (type) {
    case ASSAY_Q4_0: kernel(PANEL_Q4_0, context); break;
    case ASSAY_Q4_1: kernel(PANEL_Q4_1, context); break;
    case ASSAY_Q5_0: kernel(PANEL_Q5_0, context); break;
    case ASSAY_Q5_1: kernel(PANEL_Q5_1, context); break;
    case ASSAY_Q8_0: kernel(PANEL_Q8_0, context); break;
    case ASSAY_Q4_K: kernel(PANEL_Q4_K, context); break;
    case ASSAY_Q5_K: kernel(PANEL_Q5_K, context); break;
    default: kernel(PANEL_Q6_K, context);
    }
}

typedef struct packed_step {
    const uint8_t *lines, *header;
} packed_step;

SPECIALISED packed_step packed_step_at(panel_type type, const uint8_t *panel, int64_t step) {
    if (step < 0)
        __builtin_unreachable(); // which turns the divisions into shifts
    return (packed_step){panel + panel_step_at(type, step), panel + panel_header_at(type, step)};
}

SPECIALISED void prefetch_step(panel_type type, packed_step step, int64_t distance) {
    prefetch((uintptr_t)step.lines + (uint64_t)distance, panel_step_bytes(type));
}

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
    const uint8_t *halves = type.has_multiples ? step.header : step.lines + type.bits * PANEL_LINE;
    __m256 factors = load_f16(halves + which * PANEL_HALVES_BYTES + 2 * half * LANES);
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
