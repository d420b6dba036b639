// Int8 products with NEON's dot-product extension.
#include "backends/cpu/arm/int8_loops.h"

void matmul_int8_dotprod(const host_task *task, int64_t begin, int64_t end) {
    int8_multiply(task, begin, end, &kernels);
}
