// The blocking of the tiled kernels, which differ only in their innermost loops. See tiled.c.
#pragma once

#include "backends/cpu/matmul/matmul.h"

// A block of out is built from slices of k, a slice from strips of columns, and a strip from tiles
// that fit in registers.
#define TILED_BLOCK ((block_shape){TILED_ROWS, STRIP_COLUMNS})
enum { TILED_ROWS = 384, TILED_COLUMNS = 512, TILED_DEPTH = 256, STRIP_COLUMNS = 64 };
enum { TILE_ROWS = 6 };

// Rows and panels are longer than they need be, to spread them over the cache's sets.
enum { TILED_X_PITCH = TILED_DEPTH + 16, TILED_SUMS_PITCH = TILED_COLUMNS + 16 };

typedef float float_panel[TILED_DEPTH + 17][PANEL_ROWS];

typedef struct tiled_workspace {
    _Alignas(64) float x[TILED_ROWS][TILED_X_PITCH];
    float_panel panels[STRIP_COLUMNS / PANEL_ROWS];
    float sums[TILED_ROWS + TILE_ROWS][TILED_SUMS_PITCH]; // a tile prefetches the one below it
    float rows[PANEL_ROWS][TILED_X_PITCH];                // of w, on their way into a panel
} tiled_workspace;

typedef struct tiled_kernels {
    int64_t tile_columns; // whole panels, which divide a strip

    run_decoder *decode;
    void (*transpose)(const float *const rows[PANEL_ROWS], int64_t depth, float_panel out);

    // Optional: `depth` columns of packed weights, from the start of a block.
    void (*unpack)(assay_type type, const uint8_t *weights, int64_t depth, float_panel out);

    // Adds `depth` products to each sum of a tile, and fetches `ahead` meanwhile.
    void (*multiply)(const float *x, const float *panels, int64_t depth, float *sums,
                     run_extent ahead);

    block_finisher *finish;
} tiled_kernels;

void tiled_multiply(const host_task *task, int64_t begin, int64_t end,
                    const tiled_kernels *kernels);

void tiled_transpose_simd(const float *const rows[PANEL_ROWS], int64_t depth, float_panel out);

host_kernel matmul_tiled, matmul_tiled_simd, matmul_tiled_avx512;
