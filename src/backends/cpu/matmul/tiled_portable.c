// tiled.c's loops in the vectors that every compiler has.
#include <string.h>

#include "backends/cpu/matmul/tiled.h"

// Four rows at a time, which turns four stores into one.
static void transpose(const float *const rows[PANEL_ROWS], int64_t depth, float_panel out) {
    for (int top = 0; top < PANEL_ROWS; top += 4)
        for (int64_t i = 0; i < depth; i++)
            *(quad *)&out[i][top] =
                (quad){rows[top][i], rows[top + 1][i], rows[top + 2][i], rows[top + 3][i]};
}

// In bands of two rows: without a fused multiply-add, the products need registers too.
static void multiply(const float *x, const float *panel, int64_t depth, float *sums,
                     run_extent ahead) {
    enum { BAND = 2, QUADS = PANEL_ROWS / 4 };
    int64_t pace = ceil_div(ahead.bytes, TILE_ROWS / BAND * TILED_DEPTH);
    for (int top = 0; top < TILE_ROWS; top += BAND) {
        quad band[BAND][QUADS];
        for (int i = 0; i < BAND; i++)
            memcpy(band[i], sums + (top + i) * TILED_SUMS_PITCH, sizeof band[i]);
        for (int64_t step = 0; step < depth; step++) {
            prefetch(ahead.address += (uint64_t)pace, 1);
            const quad *w = (const quad *)(panel + step * PANEL_ROWS);
            UNROLLED
            for (int i = 0; i < BAND * QUADS; i++)
                band[i / QUADS][i % QUADS] +=
                    x[(top + i / QUADS) * TILED_X_PITCH + step] * w[i % QUADS];
        }
        for (int i = 0; i < BAND; i++)
            memcpy(sums + (top + i) * TILED_SUMS_PITCH, band[i], sizeof band[i]);
    }
}

void matmul_tiled(const host_task *task, int64_t begin, int64_t end) {
    static const tiled_kernels kernels = {
        .tile_columns = PANEL_ROWS,
        .decode = run_decode,
        .transpose = transpose,
        .multiply = multiply,
        .finish = block_finish,
    };
    tiled_multiply(task, begin, end, &kernels);
}
