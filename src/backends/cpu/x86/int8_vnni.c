// Int8 products with AVX-512 VNNI.
#include "backends/cpu/x86/int8_loops.h"

void matmul_int8_vnni(const host_task *task, int64_t begin, int64_t end) {
    static const int8_kernels kernels = {
        .unpack = unpack,
        .multiply = multiply,
        .finish = block_finish_simd,
        .multiply_streams = multiply_streams,
    };
    int8_multiply(task, begin, end, &kernels);
}
