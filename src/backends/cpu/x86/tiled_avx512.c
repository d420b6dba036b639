// Tiles in AVX-512. A whole strip is one tile wide, and streams from the second cache: 24 fused
// multiply-adds for ten loads, which is faster than 12 rows of two vectors.
#include "backends/cpu/matmul/tiled_loops.h"

void matmul_tiled_avx512(const host_task *task, int64_t begin, int64_t end) {
    tiled_multiply(task, begin, end, &kernels);
}
