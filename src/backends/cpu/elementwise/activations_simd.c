#include "backends/cpu/elementwise/activations.h"

void activation_simd(const host_task *task, int64_t begin, int64_t end) {
    activate_pieces(task->problem, begin, end, run_decode_simd, run_write_simd);
}

void softcap_simd(const host_task *task, int64_t begin, int64_t end) {
    cap_pieces(task->problem, begin, end, run_decode_simd, run_write_simd);
}
