// Tiles in AVX2 or NEON. Each step is twelve fused multiply-adds for eight loads.
enum { TILE_ROWS = 6, TILE_VECTORS = 2 };

#include "backends/cpu/matmul/tiled_loops.h"

void matmul_tiled_simd(const host_task *task, int64_t begin, int64_t end) {
    tiled_multiply(task, begin, end, &kernels);
}
