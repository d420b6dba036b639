// Decoding a step of packed weights in NEON. A register has 4 of its 16 rows: one `quarter`.
#pragma once

#include "backends/cpu/matmul/steps.h"

enum { QUARTERS = PANEL_ROWS / 4 };

SPECIALISED uint8x16_t step_line(packed_step step, int line, int quarter) {
    return vld1q_u8(step.lines + line * PANEL_LINE + quarter * 16);
}

// A byte for each integer, of panel_width bits.
SPECIALISED int8x16_t step_quad(panel_type type, packed_step step, int quad, int quarter) {
    if (type.bits == 8)
        return (int8x16_t)step_line(step, quad, quarter);
    if (type.bits < 4) {
        uint8x16_t low = step_line(step, quad / 4, quarter) >> 2 * (quad % 4);
        if (type.bits == 2)
            return (int8x16_t)(low & 3);
        uint8x16_t top = step_line(step, 2, quarter);
        top = quad < 2 ? top << (2 - quad) : top >> (quad - 2);
        return (int8x16_t)(vbslq_u8(vdupq_n_u8(3), low, top) & 7);
    }
    uint8x16_t line = step_line(step, quad / 2, quarter);
    uint8x16_t nibbles = quad % 2 ? line >> 4 : line & 15;
    if (type.bits == 4)
        return type.levels ? vqtbl1q_s8((int8x16_t)unpacked_levels(type), nibbles)
                           : (int8x16_t)nibbles;
    int field = quad * (type.bits - 4), shift = 4 - field % 8;
    uint8x16_t top = step_line(step, 4 + field / 8, quarter);
    top = shift > 0 ? top << shift : top >> -shift;
    uint8x16_t both = quad % 2 ? vsriq_n_u8(top, line, 4) : vbslq_u8(vdupq_n_u8(15), line, top);
    return (int8x16_t)vandq_u8(both, vdupq_n_u8(type.bits == 5 ? 31 : 63));
}

// What a group multiplies its block's scale by, or with `which` of 1 its minimum.
SPECIALISED int8x8_t step_multiples(panel_type type, packed_step step, int which, int group,
                                    int half) {
    if (!type.has_minimum || !type.has_two_groups)
        return (int8x8_t)vld1_u8(step_scale_bytes(type, step, which + group, half));
    uint8x8_t both = vld1_u8(step_scale_bytes(type, step, group, half));
    return (int8x8_t)(which ? both >> 4 : both & 15);
}

// As block_scale_of_exponent, by way of bf16.
SPECIALISED floats scales_of_exponents(uint8x8_t bytes) {
    int16x8_t exponents = (int16x8_t)vmovl_u8(bytes);
    uint16x8_t halves = (uint16x8_t)vmaxq_s16((exponents - 1) * 128, (exponents + 1) * 32);
    return (floats){(float32x4_t)vshll_n_u16(vget_low_u16(halves), 16),
                    (float32x4_t)vshll_high_n_u16(halves, 16)};
}

// With two groups, these are still to be multiplied for each.
SPECIALISED floats step_scales(panel_type type, packed_step step, int half) {
    if (type.levels == LEVELS_FP4)
        return scales_of_exponents(vld1_u8(step_scale_bytes(type, step, 0, half)));
    floats scales = load_f16(step_halves(type, step, 0, half));
    if (type.has_multiples && !type.has_two_groups)
        return floats_multiply(scales, floats_of_int8(step_multiples(type, step, 0, 0, half)));
    return scales;
}

SPECIALISED floats step_minima(panel_type type, packed_step step, int group, int half) {
    floats minima = load_f16(step_halves(type, step, 1, half));
    if (type.has_multiples)
        return floats_multiply(minima, floats_of_int8(step_multiples(type, step, 1, group, half)));
    return minima;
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
    int group = type.has_two_groups ? quad / 4 : 0;
    floats scale = step_scales(type, step, half);
    if (type.has_two_groups)
        scale = floats_multiply(scale, floats_of_int8(step_multiples(type, step, 0, group, half)));
    int8x16_t lowest = vdupq_n_s8((int8_t)(panel_width(type) < 8 ? panel_lowest(type) : 0));
    int8x16_t low = step_quad(type, step, quad, 2 * half) + lowest;
    int8x16_t high = step_quad(type, step, quad, 2 * half + 1) + lowest;
    UNROLLED
    for (int i = 0; i < 4; i++) {
        columns[i] = floats_multiply((floats){column_of(low, i), column_of(high, i)}, scale);
        if (type.has_minimum)
            columns[i] = floats_subtract(columns[i], step_minima(type, step, group, half));
    }
}
