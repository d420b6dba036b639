// Tiles in AVX2 or NEON. Each step is twelve fused multiply-adds for eight loads.
#include "backends/cpu/matmul/tiled_loops.h"

// AVX-512 uses it too. Its 16 rows at once could fall in one set of the first cache, which holds 8.
void tiled_transpose_simd(const float *const rows[PANEL_ROWS], int64_t depth, float_panel out) {
    int64_t whole = depth - depth % 4;
    for (int top = 0; top < PANEL_ROWS; top += LANES) {
        for (int64_t first = 0; first < whole; first += 4) {
            floats columns[4];
            load_transposed(rows + top, first, columns);
            UNROLLED
            for (int i = 0; i < 4; i++)
                floats_store(&out[first + i][top], columns[i]);
        }
    }
    for (int64_t i = whole; i < depth; i++)
        for (int row = 0; row < PANEL_ROWS; row++)
            out[i][row] = rows[row][i];
}

void matmul_tiled_simd(const host_task *task, int64_t begin, int64_t end) {
    tiled_multiply(task, begin, end, &kernels);
}
