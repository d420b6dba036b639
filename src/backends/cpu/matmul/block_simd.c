#include "backends/cpu/matmul/finish.h"

void block_finish_simd(const problem *problem, block self, float *sums, int64_t pitch) {
    finish_block(problem, self, sums, pitch, run_write_simd);
}
