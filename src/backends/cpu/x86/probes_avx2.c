#include "backends/cpu/probes/loops.h"

void probe_int8_rate_simd(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    multiply_integers((end - begin) * RATE_STEPS);
}
