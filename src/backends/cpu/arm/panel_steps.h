// Decoding a step of packed weights in NEON. A register has 4 of its 16 rows: one `quarter`.
#pragma once

#include "backends/cpu/matmul/steps.h"

enum { QUARTERS = PANEL_ROWS / 4 };

SPECIALISED uint8x16_t step_line(packed_step step, int line, int quarter) {
    return vld1q_u8(step.lines + line * PANEL_LINE + quarter * 16);
}

// A byte for each integer, as it is stored.
SPECIALISED int8x16_t step_quad(panel_type type, packed_step step, int quad, int quarter) {
    if (type.bits == 8)
        return (int8x16_t)step_line(step, quad, quarter);
    uint8x16_t line = step_line(step, quad / 2, quarter);
    if (type.bits == 4)
        return (int8x16_t)(quad % 2 ? line >> 4 : line & 15);
    int field = quad * (type.bits - 4), shift = 4 - field % 8;
    uint8x16_t top = step_line(step, 4 + field / 8, quarter);
    top = shift > 0 ? top << shift : top >> -shift;
    uint8x16_t both = quad % 2 ? vsriq_n_u8(top, line, 4) : vbslq_u8(vdupq_n_u8(15), line, top);
    return (int8x16_t)vandq_u8(both, vdupq_n_u8(type.bits == 5 ? 31 : 63));
}

// The K types' bytes. `which` is 1 for the minima, or for Q6_K's second group.
SPECIALISED int8x8_t step_multiples(panel_type type, packed_step step, int which, int half) {
    return vld1_s8((const int8_t *)step.lines + type.bits * PANEL_LINE + which * PANEL_ROWS +
                   half * LANES);
}

// The scales, or with `which` of 1 the minima. Q6_K's are still to be multiplied for each group.
SPECIALISED floats step_factors(panel_type type, packed_step step, int which, int half) {
    floats factors = load_f16(step_halves(type, step, which, half));
    if (type.has_multiples && type.has_minimum)
        return floats_multiply(factors, floats_of_int8(step_multiples(type, step, which, half)));
    return factors;
}

// Byte `column` of each lane. It goes to the top, and is converted as a number with 24 binary
// places.
SPECIALISED float32x4_t column_of(int8x16_t integers, int column) {
    uint32x4_t picks = ((uint32x4_t){0, 4, 8, 12} + (uint32_t)column) << 24 | 0xffffff;
    return vcvtq_n_f32_s32((int32x4_t)vqtbl1q_s8(integers, (uint8x16_t)picks), 24);
}

// The four columns of a quad, as the very floats that the formats give. The compiler computes what
// the quads of a step have in common once.
SPECIALISED void step_floats(panel_type type, packed_step step, int quad, int half,
                             floats columns[4]) {
    floats scale = step_factors(type, step, 0, half);
    if (panel_groups(type) == 2)
        scale = floats_multiply(scale, floats_of_int8(step_multiples(type, step, quad / 4, half)));
    int8x16_t lowest = vdupq_n_s8((int8_t)(type.bits < 8 ? panel_lowest(type) : 0));
    int8x16_t low = step_quad(type, step, quad, 2 * half) + lowest;
    int8x16_t high = step_quad(type, step, quad, 2 * half + 1) + lowest;
    UNROLLED
    for (int i = 0; i < 4; i++) {
        columns[i] = floats_multiply((floats){column_of(low, i), column_of(high, i)}, scale);
        if (type.has_minimum)
            columns[i] = floats_subtract(columns[i], step_factors(type, step, 1, half));
    }
}
