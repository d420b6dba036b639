// tiled.c's loops in the vectors of simd.h. A whole tile is in twelve of them, so each step is
// twelve fused multiply-adds for eight loads.
#include "backends/cpu/matmul/panels_simd.h"
#include "backends/cpu/matmul/tiled.h"

static void transpose(const float *const rows[TILE_COLUMNS], int64_t depth, float_panel out) {
    int64_t whole = depth - depth % 4;
    for (int top = 0; top < TILE_COLUMNS; top += LANES) {
        for (int64_t first = 0; first < whole; first += 4) {
            floats columns[4];
            load_transposed(rows + top, first, columns);
            UNROLLED
            for (int i = 0; i < 4; i++)
                floats_store(&out[first + i][top], columns[i]);
        }
    }
    for (int64_t i = whole; i < depth; i++)
        for (int row = 0; row < TILE_COLUMNS; row++)
            out[i][row] = rows[row][i];
}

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

static void multiply(const float *x, const float *panel, int64_t depth, float *sums,
                     run_extent ahead) {
    floats left[TILE_ROWS], right[TILE_ROWS];
    UNROLLED
    for (int i = 0; i < TILE_ROWS; i++) {
        left[i] = floats_load(sums + i * TILED_SUMS_PITCH);
        right[i] = floats_load(sums + i * TILED_SUMS_PITCH + LANES);
        __builtin_prefetch(sums + (TILE_ROWS + i) * TILED_SUMS_PITCH);
    }
    // A little at each step. All at once, the loads of x would queue behind it.
    int64_t pace = ceil_div(ahead.bytes, TILED_DEPTH);
#pragma GCC unroll 4
    for (int64_t step = 0; step < depth; step++) {
        __builtin_prefetch(host_pointer(ahead.address + (uint64_t)(step * pace)), 0, 2);
        const float *w = panel + step * TILE_COLUMNS;
        UNROLLED
        for (int i = 0; i < TILE_ROWS; i++) {
            floats value = floats_all(x[i * TILED_X_PITCH + step]);
            left[i] = floats_fma(value, floats_load(w), left[i]);
            right[i] = floats_fma(value, floats_load(w + LANES), right[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < TILE_ROWS; i++) {
        floats_store(sums + i * TILED_SUMS_PITCH, left[i]);
        floats_store(sums + i * TILED_SUMS_PITCH + LANES, right[i]);
    }
}

void matmul_tiled_simd(const host_task *task, int64_t begin, int64_t end) {
    static const tiled_kernels kernels = {run_decode_simd, transpose, unpack, multiply,
                                          block_finish_simd};
    tiled_multiply(task, begin, end, &kernels);
}
