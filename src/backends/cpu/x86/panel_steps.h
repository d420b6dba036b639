// Decoding a step of packed weights in AVX2 or AVX-512.
#pragma once

#include "backends/cpu/matmul/steps.h"

enum { VECTOR_BYTES = 4 * LANES };

SPECIALISED integers step_line(packed_step step, int line, int half) {
    return integers_load(step.lines + line * PANEL_LINE + half * VECTOR_BYTES);
}

// Of each byte, `count` bits from bit `from` on, moved to bit `to`.
SPECIALISED integers move_field(integers bytes, int count, int from, int to) {
    bytes = to > from   ? MM(slli_epi16)(bytes, (uint8_t)(to - from))
            : to < from ? MM(srli_epi16)(bytes, (uint8_t)(from - to))
                        : bytes;
    return bytes & MM(set1_epi8)((char)(((1 << count) - 1) << to));
}

// A byte for each integer, of panel_width bits.
SPECIALISED integers step_quad(panel_type type, packed_step step, int quad, int half) {
    if (type.bits == 8)
        return step_line(step, quad, half);
    int low_bits = panel_low_bits(type.bits), top_bits = type.bits - low_bits;
    integers low =
        move_field(step_line(step, quad * low_bits / 8, half), low_bits, quad * low_bits % 8, 0);
    if (type.levels)
        return MM(shuffle_epi8)(integers_repeat((__m128i)unpacked_levels(type)), low);
    if (top_bits == 0)
        return low;
    integers top = step_line(step, low_bits + quad * top_bits / 8, half);
    return low | move_field(top, top_bits, quad * top_bits % 8, low_bits);
}

// What a group multiplies its block's scale by, or with `which` of 1 its minimum.
SPECIALISED integers step_multiples(panel_type type, packed_step step, int which, int group,
                                    int half) {
    if (!type.has_minimum || !type.has_two_groups)
        return integers_from_int8(step_scale_bytes(type, step, which + group, half));
    integers both = integers_from_uint8(step_scale_bytes(type, step, group, half));
    return move_field(both, 4, 4 * which, 0);
}

// With two groups, these are still to be multiplied for each.
SPECIALISED floats step_scales(panel_type type, packed_step step, int half) {
    if (type.levels == LEVELS_FP4) { // as block_scale_of_exponent
        integers exponents = integers_from_uint8(step_scale_bytes(type, step, 0, half));
        integers one = MM(set1_epi32)(1);
        return (floats)MM(max_epi32)(MM(slli_epi32)(MM(sub_epi32)(exponents, one), 23),
                                     MM(slli_epi32)(MM(add_epi32)(exponents, one), 21));
    }
    floats scales = load_f16(step_halves(type, step, 0, half));
    if (type.has_multiples && !type.has_two_groups)
        scales *= MM(cvtepi32_ps)(step_multiples(type, step, 0, 0, half));
    return scales;
}

SPECIALISED floats step_minima(panel_type type, packed_step step, int group, int half) {
    floats minima = load_f16(step_halves(type, step, 1, half));
    if (type.has_multiples)
        minima *= MM(cvtepi32_ps)(step_multiples(type, step, 1, group, half));
    return minima;
}

// The four columns of a quad, as the very floats that the formats give. The compiler computes what
// the quads of a step have in common once.
SPECIALISED void step_floats(panel_type type, packed_step step, int quad, int half,
                             floats columns[4]) {
    int group = type.has_two_groups ? quad / 4 : 0;
    floats scale = step_scales(type, step, half);
    if (type.has_two_groups)
        scale *= MM(cvtepi32_ps)(step_multiples(type, step, 0, group, half));
    floats minimum = scale * (float)-panel_lowest(type);
    if (type.has_minimum)
        minimum = step_minima(type, step, group, half);
    integers bytes = step_quad(type, step, quad, half);
    if (panel_width(type) == 8)
        bytes ^= MM(set1_epi8)(-128);
    UNROLLED
    for (int i = 0; i < 4; i++) {
        int pick = i - 256; // byte i, then three zeros
        integers picks = integers_repeat(_mm_setr_epi32(pick, pick + 4, pick + 8, pick + 12));
        columns[i] = MM(fmsub_ps)(MM(cvtepi32_ps)(MM(shuffle_epi8)(bytes, picks)), scale, minimum);
    }
}
