#include "backends/cpu/probes.h"

#include "backends/cpu/avx2.h"

// As for weights of 4 bits, the fastest: 32 products, added up in 16 bits.
void probe_int8_rate_simd(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    __m256i chains[RATE_CHAINS], x = _mm256_set1_epi8(-3), total = x;
    for (int i = 0; i < RATE_CHAINS; i++)
        chains[i] = _mm256_set1_epi16((int16_t)i);
    for (int64_t step = begin * RATE_STEPS; step < end * RATE_STEPS; step++) {
        UNROLLED
        for (int i = 0; i < RATE_CHAINS; i++)
            chains[i] = _mm256_add_epi16(_mm256_maddubs_epi16(chains[i], x), x);
    }
    UNROLLED
    for (int i = 0; i < RATE_CHAINS; i++)
        total ^= chains[i];
    keep_result(&(__m256i[]){total});
}
