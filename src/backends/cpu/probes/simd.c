#include "backends/cpu/probes/loops.h"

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
    multiply_floats((end - begin) * RATE_STEPS);
}
