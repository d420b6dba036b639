// Decoding a step of packed weights in AVX2 or AVX-512.
#pragma once

#include "backends/cpu/matmul/steps.h"

enum { VECTOR_BYTES = 4 * LANES };

SPECIALISED integers step_line(packed_step step, int line, int half) {
    return integers_load(step.lines + line * PANEL_LINE + half * VECTOR_BYTES);
}

// A byte for each integer, as it is stored.
SPECIALISED integers step_quad(panel_type type, packed_step step, int quad, int half) {
    if (type.bits == 8)
        return step_line(step, quad, half);
    integers line = step_line(step, quad / 2, half);
    integers low = (quad % 2 ? MM(srli_epi16)(line, 4) : line) & MM(set1_epi8)(15);
    if (type.bits == 4)
        return low;
    int field = quad * (type.bits - 4), shift = 4 - field % 8;
    integers top = step_line(step, 4 + field / 8, half);
    top = shift > 0 ? MM(slli_epi16)(top, (uint8_t)shift) : MM(srli_epi16)(top, (uint8_t)-shift);
    return low | (top & MM(set1_epi8)(type.bits == 5 ? 0x10 : 0x30));
}

// The K types' bytes. `which` is 1 for the minima, or for Q6_K's second group.
SPECIALISED integers step_multiples(panel_type type, packed_step step, int which, int half) {
    return integers_from_int8(step.lines + type.bits * PANEL_LINE + which * PANEL_ROWS +
                              half * LANES);
}

// The scales, or with `which` of 1 the minima. Q6_K's are still to be multiplied for each group.
SPECIALISED floats step_factors(panel_type type, packed_step step, int which, int half) {
    floats factors = load_f16(step_halves(type, step, which, half));
    if (type.has_multiples && type.has_minimum)
        factors *= MM(cvtepi32_ps)(step_multiples(type, step, which, half));
    return factors;
}

// The four columns of a quad, as the very floats that the formats give. The compiler computes what
// the quads of a step have in common once.
SPECIALISED void step_floats(panel_type type, packed_step step, int quad, int half,
                             floats columns[4]) {
    floats scale = step_factors(type, step, 0, half);
    if (panel_groups(type) == 2)
        scale *= MM(cvtepi32_ps)(step_multiples(type, step, quad / 4, half));
    floats minimum = scale * (float)-panel_lowest(type);
    if (type.has_minimum)
        minimum = step_factors(type, step, 1, half);
    integers bytes = step_quad(type, step, quad, half);
    if (type.bits == 8)
        bytes ^= MM(set1_epi8)(-128);
    UNROLLED
    for (int i = 0; i < 4; i++) {
        int pick = i - 256; // byte i, then three zeros
        integers picks = integers_repeat(_mm_setr_epi32(pick, pick + 4, pick + 8, pick + 12));
        columns[i] = MM(fmsub_ps)(MM(cvtepi32_ps)(MM(shuffle_epi8)(bytes, picks)), scale, minimum);
    }
}
