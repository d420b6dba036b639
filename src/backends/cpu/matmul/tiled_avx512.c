// Tiles in AVX-512.
enum { TILE_ROWS = 12, TILE_VECTORS = 2 };

#include "backends/cpu/matmul/tiled_loops.h"

void matmul_tiled_avx512(const host_task *task, int64_t begin, int64_t end) {
    tiled_multiply(task, begin, end, &kernels);
}
