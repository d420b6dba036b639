#include "backends/cpu/probes.h"

#include "backends/cpu/simd.h"

// One stream does not keep enough cache misses in flight, so each range is read as several.
void probe_read_simd(const host_task *task, int64_t begin, int64_t end) {
    enum { STREAMS = 4, AHEAD_BYTES = 1024 };
    uint64_t start =
        task->problem->views[PROBE_SOURCE].address + (uint64_t)begin * READ_GROUP_BYTES;
    uint64_t stream_bytes = (uint64_t)(end - begin) * READ_GROUP_BYTES / STREAMS;
    floats seen = floats_all(0);
    for (uint64_t offset = 0; offset < stream_bytes; offset += CACHE_LINE_BYTES) {
        floats lines = floats_all(0);
        UNROLLED
        for (uint64_t stream = 0; stream < STREAMS; stream++) {
            uint64_t line = start + stream * stream_bytes + offset;
            prefetch(line + AHEAD_BYTES, CACHE_LINE_BYTES);
            const float *values = host_pointer(line);
            lines = floats_or(lines, floats_or(floats_load(values), floats_load(values + LANES)));
        }
        seen = floats_or(seen, lines);
    }
    keep_result(&(floats[]){seen});
}

void probe_rate_simd(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    floats chains[RATE_CHAINS];
    floats start = floats_load((const float[]){0, 1, 2, 3, 4, 5, 6, 7});
    for (int i = 0; i < RATE_CHAINS; i++) // no two registers alike, or one could stand for both
        chains[i] = floats_add(start, floats_all((float)(i * LANES)));
    for (int64_t step = begin * RATE_STEPS; step < end * RATE_STEPS; step++) {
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
