#include "backends/cpu/probes.h"

#include "backends/cpu/avx2.h"

// One stream does not keep enough cache misses in flight, so each range is read as several.
void probe_read_avx2(const host_task *task, int64_t begin, int64_t end) {
    enum { STREAMS = 4, AHEAD_BYTES = 1024 };
    uint64_t start =
        task->problem->views[PROBE_SOURCE].address + (uint64_t)begin * READ_GROUP_BYTES;
    uint64_t stream_bytes = (uint64_t)(end - begin) * READ_GROUP_BYTES / STREAMS;
    __m256i seen = _mm256_setzero_si256();
    for (uint64_t offset = 0; offset < stream_bytes; offset += CACHE_LINE_BYTES) {
        __m256i lines = _mm256_setzero_si256();
        UNROLLED
        for (uint64_t stream = 0; stream < STREAMS; stream++) {
            uint64_t line = start + stream * stream_bytes + offset;
            prefetch(line + AHEAD_BYTES, CACHE_LINE_BYTES);
            lines |= _mm256_loadu_si256(host_pointer(line)) |
                     _mm256_loadu_si256(host_pointer(line + CACHE_LINE_BYTES / 2));
        }
        seen |= lines;
    }
    keep_result(&(__m256i[]){seen});
}

void probe_rate_avx2(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    __m256 chains[RATE_CHAINS];
    for (int i = 0; i < RATE_CHAINS; i++)
        chains[i] = _mm256_set1_ps((float)i);
    for (int64_t step = begin * RATE_STEPS; step < end * RATE_STEPS; step++) {
        UNROLLED
        for (int i = 0; i < RATE_CHAINS; i++)
            chains[i] = _mm256_fmadd_ps(chains[i], _mm256_set1_ps(-0.999F), _mm256_set1_ps(0.7F));
    }
    __m256 total = _mm256_setzero_ps();
    UNROLLED
    for (int i = 0; i < RATE_CHAINS; i++)
        total += chains[i];
    keep_result(&(__m256[]){total});
}

// As for weights of 4 bits, the fastest: 32 products, added up in 16 bits.
void probe_int8_rate_avx2(const host_task *task, int64_t begin, int64_t end) {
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
