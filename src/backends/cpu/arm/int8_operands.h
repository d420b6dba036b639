// What NEON's two levels of int8 products share, apart from their loops.
#pragma once

#include "backends/cpu/arm/panel_steps.h"
#include "backends/cpu/matmul/int8.h"

// Whether a type's integers are stored plus a zero point, which x's `wide_offsets` cancel.
SPECIALISED bool has_zero_point(panel_type type) {
    return panel_width(type) < 8 && !type.has_minimum;
}

SPECIALISED float32x4_t quarter_scales(panel_type type, packed_step step, int quarter) {
    floats half = step_scales(type, step, quarter / 2);
    return quarter % 2 ? half.high : half.low;
}

SPECIALISED float32x4_t quarter_minima(panel_type type, packed_step step, int group, int quarter) {
    floats half = step_minima(type, step, group, quarter / 2);
    return quarter % 2 ? half.high : half.low;
}

SPECIALISED int32x4_t quarter_multiples(panel_type type, packed_step step, int group, int quarter) {
    int16x8_t half = vmovl_s8(step_multiples(type, step, 0, group, quarter / 2));
    return quarter % 2 ? vmovl_high_s16(half) : vmovl_s16(vget_low_s16(half));
}

bool int8_unpack_neon(const int8_tile *tile, unpacked_step *out);
