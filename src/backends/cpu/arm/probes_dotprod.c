#include "backends/cpu/probes/probes.h"

#include "backends/cpu/simd.h"

// A chain is two registers, and each takes 16 products at once.
void probe_int8_rate_dotprod(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    int32x4_t chains[2 * RATE_CHAINS], total = vdupq_n_s32(0);
    int8x16_t x = vdupq_n_s8(-3);
    for (int i = 0; i < 2 * RATE_CHAINS; i++)
        chains[i] = vdupq_n_s32(i);
    for (int64_t step = begin * RATE_STEPS; step < end * RATE_STEPS; step++) {
        UNROLLED
        for (int i = 0; i < 2 * RATE_CHAINS; i++)
            chains[i] = vdotq_s32(chains[i], x, x);
    }
    UNROLLED
    for (int i = 0; i < 2 * RATE_CHAINS; i++)
        total ^= chains[i];
    keep_result(&(int32x4_t[]){total});
}
