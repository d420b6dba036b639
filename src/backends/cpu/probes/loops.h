// The arithmetic probes' loops, in the vectors of the level that includes this.
#pragma once

#include "backends/cpu/probes/probes.h"
#include "backends/cpu/simd.h"

static inline void multiply_floats(int64_t steps) {
    floats chains[RATE_CHAINS];
    floats start =
        floats_load((const float[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
    for (int i = 0; i < RATE_CHAINS; i++) // no two registers alike, or one could stand for both
        chains[i] = floats_add(start, floats_all((float)(i * LANES)));
    for (int64_t step = 0; step < steps; step++) {
        UNROLLED
        for (int i = 0; i < RATE_CHAINS; i++)
            chains[i] = floats_fma(floats_all(-0.999F), floats_all(0.7F), chains[i]);
    }
    floats total = floats_all(0);
    UNROLLED
    for (int i = 0; i < RATE_CHAINS; i++)
        total = floats_add(total, chains[i]);
    keep_result(&(floats[]){total});
}

#ifdef __x86_64__
// As for weights of 4 bits, the fastest: a product for each byte, added up in 16 bits.
static inline void multiply_integers(int64_t steps) {
    integers chains[RATE_CHAINS], x = MM(set1_epi8)(-3), total = x;
    for (int i = 0; i < RATE_CHAINS; i++)
        chains[i] = MM(set1_epi16)((int16_t)i);
    for (int64_t step = 0; step < steps; step++) {
        UNROLLED
        for (int i = 0; i < RATE_CHAINS; i++)
            chains[i] = MM(add_epi16)(MM(maddubs_epi16)(chains[i], x), x);
    }
    UNROLLED
    for (int i = 0; i < RATE_CHAINS; i++)
        total ^= chains[i];
    keep_result(&(integers[]){total});
}
#endif
