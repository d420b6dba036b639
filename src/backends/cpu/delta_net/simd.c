#include "backends/cpu/delta_net/conv.h"
#include "backends/cpu/delta_net/norm.h"
#include "backends/cpu/delta_net/sweep.h"

void conv_simd(const host_task *task, int64_t begin, int64_t end) {
    convolve(task, begin, end, run_decode_simd, run_write_simd);
}

void gated_norm_simd(const host_task *task, int64_t begin, int64_t end) {
    gate_rows(task->problem, begin, end, run_decode_simd, run_write_simd);
}

void delta_simd(const host_task *task, int64_t begin, int64_t end) {
    step_slices(task, begin, end, sweep, run_decode_simd, run_write_simd);
}
