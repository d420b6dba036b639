// The blocking of the tiled kernels, which differ only in their innermost loop. See tiled.c.
#pragma once

#include "backends/cpu/matmul/matmul.h"

// A block of out is built from slices of k, and each slice from tiles that fit in registers.
#define TILED_BLOCK ((block_shape){TILED_ROWS, TILED_COLUMNS})
enum { TILED_ROWS = 192, TILED_COLUMNS = 128, TILED_DEPTH = 256 };
enum { TILE_ROWS = 6, TILE_COLUMNS = 16 };

typedef struct tiled_workspace {
    float x[TILED_ROWS][TILED_DEPTH];
    float panels[TILED_COLUMNS / TILE_COLUMNS][TILED_DEPTH][TILE_COLUMNS]; // of w
    float sums[TILED_ROWS][TILED_COLUMNS];
} tiled_workspace;

// Adds `depth` products to each sum of the tile whose corner is at [row, column] of the block.
typedef void tile_kernel(tiled_workspace *space, int64_t row, int64_t column, int64_t depth);

void tiled_multiply(const host_task *task, int64_t group, tile_kernel *multiply_tile);

host_kernel matmul_tiled, matmul_tiled_avx2;
