#include "backends/cpu/probes/probes.h"

#include "backends/cpu/simd.h"

// As for weights of 4 bits, the fastest: a chain is two registers, each with 8 sums of 16 bits.
void probe_int8_rate_simd(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    int16x8_t chains[2 * RATE_CHAINS], total = vdupq_n_s16(0);
    int8x8_t x = vdup_n_s8(-3);
    for (int i = 0; i < 2 * RATE_CHAINS; i++)
        chains[i] = vdupq_n_s16((int16_t)i);
    for (int64_t step = begin * RATE_STEPS; step < end * RATE_STEPS; step++) {
        UNROLLED
        for (int i = 0; i < 2 * RATE_CHAINS; i++) {
            __asm__ volatile("" : "+w"(x)); // or the product would be taken once
            chains[i] = vmlal_s8(chains[i], x, x);
        }
    }
    UNROLLED
    for (int i = 0; i < 2 * RATE_CHAINS; i++)
        total ^= chains[i];
    keep_result(&(int16x8_t[]){total});
}
