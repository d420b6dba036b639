// How int8_loops.h adds up its products without VNNI.
//
// vpmaddubsw multiplies unsigned weights by a broadcast quad of x, and leaves two 16-bit sums in
// each row's lane. Weights of up to 6 bits go on adding up in those 16 bits, which takes half of
// the instructions that widening each product would. For a signed type the sums start from x's
// `offsets`, and may wrap on the way to a total that fits. Weights of 8 bits must be widened at
// once, and hand their signs to x.
#pragma once

#include "backends/cpu/x86/panel_steps.h"

// Each quad brings two products and x is at most 127, so the totals reach 8 × 2 × 16, 4 × 2 × 31 or
// 4 × 2 × 32 times that, all below 2^15.
SPECIALISED int run_quads(panel_type type) {
    bool is_wide = panel_width(type) + type.has_minimum > 5 && panel_width(type) < 8;
    return is_wide || type.has_two_groups ? PANEL_QUADS / 2 : PANEL_QUADS;
}

SPECIALISED bool starts_from_offsets(panel_type type) {
    return panel_width(type) < 8 && !type.has_minimum;
}

SPECIALISED integers add_products(panel_type type, integers sums, integers w, integers x) {
    if (panel_width(type) < 8)
        return settled(MM(add_epi16)(sums, MM(maddubs_epi16)(w, x)));
    integers pairs = MM(maddubs_epi16)(MM(abs_epi8)(w), with_signs_of(x, w));
    return settled(MM(add_epi32)(sums, MM(madd_epi16)(pairs, MM(set1_epi16)(1))));
}

// Each in both halves of its lane.
SPECIALISED integers spread_multiples(integers words) {
    return (words & MM(set1_epi32)(0xffff)) | MM(slli_epi32)(words, 16);
}

SPECIALISED integers end_run(panel_type type, integers sums, integers multiples) {
    if (panel_width(type) == 8)
        return sums;
    return MM(madd_epi16)(sums, panel_groups(type) == 2 ? multiples : MM(set1_epi16)(1));
}
