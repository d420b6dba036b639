// How int8_loops.h sums in plain NEON. smlal leaves each of a quad's 16 products in 16 bits of its
// own, where they go on adding up over as many quads as cannot overflow. Only then are they
// widened.
#pragma once

#include "backends/cpu/arm/int8_operands.h"

enum { MOST_SUMS = 4 };

// The first of each has two of the four rows, and the second the others.
typedef struct dots {
    int16x8_t narrow[2];
    int32x4_t wide[2]; // two lanes for each row
} dots;

// x is at most 127, so 8 × 31, 4 × 63 and 2 × 128 times that are below 2^15.
SPECIALISED int run_quads(panel_type type) {
    return panel_width(type) == 8 ? 2 : panel_width(type) == 6 || type.has_two_groups ? 4 : 8;
}

SPECIALISED dots dots_start(int32_t offset) {
    int32x4_t shares = vdupq_n_s32(offset) >> 1;
    return (dots){.wide = {shares, shares}};
}

SPECIALISED dots dots_add(panel_type type, dots self, int8x16_t w, const int8_t *step, int quad) {
    int32_t word;
    memcpy(&word, step + 4 * quad, sizeof word);
    int8x16_t four = (int8x16_t)vdupq_n_s32(word);
    if (quad % run_quads(type) == 0) {
        self.narrow[0] = vmull_s8(vget_low_s8(w), vget_low_s8(four));
        self.narrow[1] = vmull_high_s8(w, four);
    } else {
        self.narrow[0] = vmlal_s8(self.narrow[0], vget_low_s8(w), vget_low_s8(four));
        self.narrow[1] = vmlal_high_s8(self.narrow[1], w, four);
    }
    if ((quad + 1) % run_quads(type) == 0) {
        self.wide[0] = vpadalq_s16(self.wide[0], self.narrow[0]);
        self.wide[1] = vpadalq_s16(self.wide[1], self.narrow[1]);
    }
    return self;
}

SPECIALISED int32x4_t dots_total(dots self) {
    return vpaddq_s32(self.wide[0], self.wide[1]);
}
