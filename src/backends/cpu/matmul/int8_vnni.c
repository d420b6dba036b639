// Int8 products with AVX-512 VNNI, whose vpdpbusd adds four products into each row's 32 bits. It
// takes unsigned weights, so those of 8 bits are raised here as the others were when packed, and
// the sums of every signed type start from x's `wide_offsets`.
#include "backends/cpu/matmul/panels_x86.h"

enum { MOST_SLOTS = 8, STREAM_AHEAD_BYTES = 1024 };

SPECIALISED int run_quads(panel_type type) {
    return PANEL_QUADS / panel_groups(type);
}

SPECIALISED bool starts_from_offsets(panel_type type) {
    return !type.has_minimum;
}

SPECIALISED integers add_products(panel_type type, integers sums, integers w, integers x) {
    if (type.bits == 8)
        w ^= MM(set1_epi8)(-128);
    return MM(dpbusd_epi32)(sums, w, x);
}

SPECIALISED integers spread_multiples(integers words) {
    return words;
}

SPECIALISED integers end_run(panel_type type, integers sums, integers multiples) {
    return panel_groups(type) == 2 ? MM(mullo_epi32)(sums, multiples) : sums;
}

#include "backends/cpu/matmul/int8_loops_x86.h"

void matmul_int8_vnni(const host_task *task, int64_t begin, int64_t end) {
    static const int8_kernels kernels = {NULL, unpack, multiply, block_finish_simd,
                                         multiply_streams};
    int8_multiply(task, begin, end, &kernels);
}
