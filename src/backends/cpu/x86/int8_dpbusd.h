// How int8_loops.h adds up its products with AVX-512 VNNI.
//
// vpdpbusd adds four products into each row's 32 bits. It takes unsigned weights, so those of 8
// bits get their zero point here, as the others did when packed, and the sums of every signed type
// start from x's `wide_offsets`.
#pragma once

#include "backends/cpu/x86/panel_steps.h"

SPECIALISED int run_quads(panel_type type) {
    return PANEL_QUADS / panel_groups(type);
}

SPECIALISED bool starts_from_offsets(panel_type type) {
    return !type.has_minimum;
}

SPECIALISED integers add_products(panel_type type, integers sums, integers w, integers x) {
    if (panel_width(type) == 8)
        w ^= MM(set1_epi8)(-128);
    return MM(dpbusd_epi32)(sums, w, x);
}

SPECIALISED integers spread_multiples(integers words) {
    return words;
}

SPECIALISED integers end_run(panel_type type, integers sums, integers multiples) {
    return panel_groups(type) == 2 ? MM(mullo_epi32)(sums, multiples) : sums;
}
