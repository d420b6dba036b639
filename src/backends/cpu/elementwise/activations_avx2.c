#include "backends/cpu/elementwise/activations.h"

void activation_avx2(const host_task *task, int64_t begin, int64_t end) {
    activate_pieces(task->problem, begin, end, run_decode_avx2, run_write_avx2);
}

void softcap_avx2(const host_task *task, int64_t begin, int64_t end) {
    cap_pieces(task->problem, begin, end, run_decode_avx2, run_write_avx2);
}
