// How int8_loops.h sums with NEON's dot-product extension. sdot adds the four products of a quad to
// each row's lane, and picks the quad of x from a register by itself.
#pragma once

#include "backends/cpu/arm/int8_operands.h"

enum { MOST_SUMS = 8 };

typedef int32x4_t dots;

SPECIALISED dots dots_start(int32_t offset) {
    return vdupq_n_s32(offset);
}

SPECIALISED dots dots_add(panel_type type, dots self, int8x16_t w, const int8_t *step, int quad) {
    (void)type;
    int8x16_t x = vld1q_s8(step + quad / 4 * 16);
    switch (quad % 4) { // a lane must be a literal
    case 0: return vdotq_laneq_s32(self, w, x, 0);
    case 1: return vdotq_laneq_s32(self, w, x, 1);
    case 2: return vdotq_laneq_s32(self, w, x, 2);
    default: return vdotq_laneq_s32(self, w, x, 3);
    }
}

SPECIALISED int32x4_t dots_total(dots self) {
    return self;
}
