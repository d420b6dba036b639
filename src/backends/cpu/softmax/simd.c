#include "backends/cpu/softmax/rows.h"

void softmax_simd(const host_task *task, int64_t begin, int64_t end) {
    softmax_rows(task->problem, begin, end, run_decode_simd, run_write_simd);
}
