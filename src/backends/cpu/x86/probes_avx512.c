#include "backends/cpu/probes/loops.h"

void probe_rate_avx512(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    multiply_floats((end - begin) * RATE_STEPS);
}

void probe_int8_rate_avx512(const host_task *task, int64_t begin, int64_t end) {
    (void)task;
    multiply_integers((end - begin) * RATE_STEPS);
}
