// Many rows.
//
// Idea:   tiled.c, with a whole tile in twelve registers: each step is twelve fused multiply-adds
//         for eight loads.
// Split:  a group is a block of 192 rows and 128 columns.
// Limits: none, but with few rows the decoding takes most of the time.
#include "backends/cpu/avx2.h"
#include "backends/cpu/matmul/tiled.h"

static void multiply_tile(tiled_workspace *space, int64_t row, int64_t column, int64_t depth) {
    __m256 left[TILE_ROWS], right[TILE_ROWS];
    UNROLLED
    for (int i = 0; i < TILE_ROWS; i++) {
        left[i] = _mm256_load_ps(&space->sums[row + i][column]);
        right[i] = _mm256_load_ps(&space->sums[row + i][column + LANES]);
    }
    for (int64_t step = 0; step < depth; step++) {
        const float *w = space->panels[column / TILE_COLUMNS][step];
        UNROLLED
        for (int i = 0; i < TILE_ROWS; i++) {
            __m256 x = _mm256_set1_ps(space->x[row + i][step]);
            left[i] = _mm256_fmadd_ps(x, _mm256_load_ps(w), left[i]);
            right[i] = _mm256_fmadd_ps(x, _mm256_load_ps(w + LANES), right[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < TILE_ROWS; i++) {
        _mm256_store_ps(&space->sums[row + i][column], left[i]);
        _mm256_store_ps(&space->sums[row + i][column + LANES], right[i]);
    }
}

void matmul_tiled_avx2(const host_task *task, int64_t begin, int64_t end) {
    for (int64_t group = begin; group < end; group++)
        tiled_multiply(task, group, multiply_tile);
}
