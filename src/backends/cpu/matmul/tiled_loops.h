// tiled.c's loops in the vectors of simd.h.
#pragma once

#include "backends/cpu/matmul/panels_simd.h"
#include "backends/cpu/matmul/tiled.h"

// The width of a tile that takes three quarters of the registers. No width changes a bit.
enum { TILE_VECTORS = LANES == 16 ? 4 : 2, TILE_COLUMNS = TILE_VECTORS * LANES };

typedef struct unpacking {
    const uint8_t *weights;
    int64_t steps;
    float *out;
} unpacking;

SPECIALISED void unpack_steps(panel_type type, const void *context) {
    const unpacking self = *(const unpacking *)context;
    for (int64_t i = 0; i < self.steps * HALVES; i++) {
        packed_step step = packed_step_at(type, self.weights, i / HALVES);
        float *out = self.out + i / HALVES * PANEL_STEP * PANEL_ROWS + i % HALVES * LANES;
        UNROLLED
        for (int quad = 0; quad < PANEL_QUADS; quad++) {
            floats columns[4];
            step_floats(type, step, quad, (int)(i % HALVES), columns);
            UNROLLED
            for (int j = 0; j < 4; j++)
                floats_store(out + (4 * quad + j) * PANEL_ROWS, columns[j]);
        }
    }
}

static void unpack(assay_type type, const uint8_t *weights, int64_t depth, float_panel out) {
    specialise_on_type(type, unpack_steps, &(unpacking){weights, depth / PANEL_STEP, out[0]});
}

static void multiply(const float *x, const float *panels, int64_t depth, float *sums,
                     run_extent ahead) {
    enum { PANEL_FLOATS = sizeof(float_panel) / sizeof(float) };
    floats tile[TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int i = 0; i < TILE_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < TILE_VECTORS; j++)
            tile[i][j] = floats_load(sums + i * TILED_SUMS_PITCH + j * LANES);
        prefetch((uintptr_t)(sums + (TILE_ROWS + i) * TILED_SUMS_PITCH), sizeof tile[i]);
    }
    // A little at each step. All at once, the loads of x would queue behind it.
    int64_t pace = ceil_div(ahead.bytes, TILED_DEPTH);
#pragma GCC unroll 4
    for (int64_t step = 0; step < depth; step++) {
        __builtin_prefetch(host_pointer(ahead.address + (uint64_t)(step * pace)), 0, 2);
        const float *w = panels + step * PANEL_ROWS;
        UNROLLED
        for (int i = 0; i < TILE_ROWS; i++) {
            floats value = floats_all(x[i * TILED_X_PITCH + step]);
            UNROLLED
            for (int j = 0; j < TILE_VECTORS; j++) {
                floats weights = floats_load(w + j / HALVES * PANEL_FLOATS + j % HALVES * LANES);
                tile[i][j] = floats_fma(value, weights, tile[i][j]);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < TILE_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < TILE_VECTORS; j++)
            floats_store(sums + i * TILED_SUMS_PITCH + j * LANES, tile[i][j]);
    }
}

static const tiled_kernels kernels = {
    .tile_columns = TILE_COLUMNS,
    .decode = run_decode_simd,
    .transpose = tiled_transpose_simd,
    .unpack = unpack,
    .multiply = multiply,
    .finish = block_finish_simd,
};
