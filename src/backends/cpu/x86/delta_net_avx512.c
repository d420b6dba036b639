#include "backends/cpu/delta_net/conv.h"
#include "backends/cpu/delta_net/sweep.h"

void conv_avx512(const host_task *task, int64_t begin, int64_t end) {
    convolve(task, begin, end, run_decode_simd, run_write_simd);
}

void delta_avx512(const host_task *task, int64_t begin, int64_t end) {
    step_slices(task, begin, end, sweep, run_decode_simd, run_write_simd);
}
