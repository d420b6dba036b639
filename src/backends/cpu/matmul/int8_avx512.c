// Int8 products in AVX-512, where a line of a panel is one register.
#include "backends/cpu/matmul/int8_pairs_x86.h"

enum { MOST_SLOTS = 8, STREAM_AHEAD_BYTES = 1024 }; // which gains 9% on Skylake

#include "backends/cpu/matmul/int8_loops_x86.h"

void matmul_int8_avx512(const host_task *task, int64_t begin, int64_t end) {
    static const int8_kernels kernels = {NULL, unpack, multiply, block_finish_simd,
                                         multiply_streams};
    int8_multiply(task, begin, end, &kernels);
}
