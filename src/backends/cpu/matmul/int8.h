// Packed weights times x rounded to int8. int8.c has the blocking, and an instruction set brings
// the loops that are declared here.
#pragma once

#include "backends/cpu/matmul/matmul.h"
#include "formats/panels.h"

// 32 values of a row of x.
typedef struct rounded_step {
    int8_t integers[PANEL_STEP];
    float scale;
    union { // −(the weights' zero point) × Σ integers, for each half of the step or for all
        int16_t offsets[2][2];
        int32_t wide_offsets[2];
        float group_sums[2]; // or, with a minimum, the sum of each group's rounded values
    };
} rounded_step;

// A step of a panel with a byte for each integer.
typedef struct unpacked_step {
    _Alignas(64) uint8_t lines[PANEL_QUADS][PANEL_LINE];
    float scales[PANEL_ROWS];
    float minima[2][PANEL_ROWS]; // of each group
    union {
        int16_t multiples[2][PANEL_ROWS][2];   // of two groups, each twice
        int32_t wide_multiples[2][PANEL_ROWS]; // or once
    };
} unpacked_step;

// Some rows of x times a slice of one panel, to be added to `sums`.
typedef struct int8_tile {
    assay_type type;
    const uint8_t *weights;        // from the start of a block
    const unpacked_step *unpacked; // the same, or NULL
    const rounded_step *x;
    int64_t steps, rows, x_pitch;
    float *sums; // [rows][INT8_COLUMNS]
} int8_tile;

// The arguments of `unpack`, as one.
typedef struct int8_unpacking {
    const int8_tile *tile;
    unpacked_step *out;
} int8_unpacking;

typedef struct int8_kernels {
    void (*round)(const float *values, int64_t steps, panel_type weights, rounded_step *out);

    // False for a type that gains nothing by it.
    bool (*unpack)(const int8_tile *tile, unpacked_step *out);

    void (*multiply)(const int8_tile *tile);
    block_finisher *finish;

    // Optional: a tile of one row, and at once those `apart` panels on, INT8_STREAMS in all.
    void (*multiply_streams)(const int8_tile *tile, int64_t apart);
} int8_kernels;

enum { INT8_ROWS = 192, INT8_COLUMNS = 64, INT8_SLICE_STEPS = 32, INT8_STREAMS = 4 };

typedef struct int8_workspace {
    unpacked_step unpacked[INT8_SLICE_STEPS];
    float sums[INT8_ROWS][INT8_COLUMNS];
} int8_workspace;

static inline block_shape int8_block(const problem *problem) {
    return (block_shape){INT8_ROWS, (problem->axes[MATMUL_M] == 1 ? INT8_STREAMS : 1) * PANEL_ROWS};
}

void int8_round(const host_task *task, int64_t begin, int64_t end, const int8_kernels *kernels);
void int8_multiply(const host_task *task, int64_t begin, int64_t end, const int8_kernels *kernels);

host_kernel matmul_int8_round_simd, matmul_int8_simd, matmul_int8_avx512, matmul_int8_dotprod;
host_kernel matmul_int8_round_wide, matmul_int8_vnni;
