#include "backends/cpu/probes/probes.h"

#include "backends/cpu/simd.h"

void probe_int8_rate_vnni(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    integers chains[RATE_CHAINS], x = MM(set1_epi8)(-3), total = x;
    for (int i = 0; i < RATE_CHAINS; i++)
        chains[i] = MM(set1_epi32)(i);
    for (int64_t step = begin * RATE_STEPS; step < end * RATE_STEPS; step++) {
        UNROLLED
        for (int i = 0; i < RATE_CHAINS; i++)
            chains[i] = settled(MM(dpbusd_epi32)(chains[i], x, x));
    }
    UNROLLED
    for (int i = 0; i < RATE_CHAINS; i++)
        total ^= chains[i];
    keep_result(&(integers[]){total});
}
