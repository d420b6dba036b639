// matmul/int8.c's loops in NEON. A tile is a few rows by a few quarters of a panel, and both its
// integer sums and its float sums stay in registers. The header for the level's multiplying
// instruction defines:
//
//     MOST_SUMS    how many rows times quarters fit
//     dots         a register's worth of sums in the making
//     dots_start   from an even number
//     dots_add     the products of one quad of w and of a step of x
//     dots_total
#pragma once

#ifdef LEVEL_DOTPROD
#include "backends/cpu/arm/int8_sdot.h"
#else
#include "backends/cpu/arm/int8_smlal.h"
#endif

enum { MOST_ROWS = MOST_SUMS / 2 };

// Sum i of a tile belongs to row i / quarters.
typedef struct tile_shape {
    panel_type type;
    bool is_unpacked;
    int rows, quarters;
} tile_shape;

// One step of a tile's operands, from the tile's first quarter and row on.
typedef struct tile_step {
    packed_step packed;
    const unpacked_step *unpacked;
    int first;
    const rounded_step *x;
    int64_t x_pitch;
} tile_step;

SPECIALISED int8x16_t quad_of(tile_shape shape, tile_step at, int quad, int quarter) {
    if (!shape.is_unpacked)
        return step_quad(shape.type, at.packed, quad, at.first + quarter);
    return vld1q_s8((const int8_t *)at.unpacked->lines[quad] + 16 * (at.first + quarter));
}

SPECIALISED float32x4_t scales_of(tile_shape shape, tile_step at, int quarter) {
    if (!shape.is_unpacked)
        return quarter_scales(shape.type, at.packed, at.first + quarter);
    return vld1q_f32(at.unpacked->scales + 4 * (at.first + quarter));
}

SPECIALISED float32x4_t minima_of(tile_shape shape, tile_step at, int group, int quarter) {
    if (!shape.is_unpacked)
        return quarter_minima(shape.type, at.packed, group, at.first + quarter);
    return vld1q_f32(at.unpacked->minima[group] + 4 * (at.first + quarter));
}

SPECIALISED int32x4_t multiples_of(tile_shape shape, tile_step at, int group, int quarter) {
    if (!shape.is_unpacked)
        return quarter_multiples(shape.type, at.packed, group, at.first + quarter);
    return vld1q_s32(at.unpacked->wide_multiples[group] + 4 * (at.first + quarter));
}

// Adds the products of the quads that have one scale to the step's totals.
SPECIALISED void add_group(tile_shape shape, tile_step at, int group, int32x4_t totals[MOST_SUMS]) {
    int quads = PANEL_QUADS / panel_groups(shape.type), count = shape.rows * shape.quarters;
    dots sums[MOST_SUMS];
    UNROLLED
    for (int i = 0; i < count; i++) {
        const rounded_step *x = at.x + i / shape.quarters * at.x_pitch;
        sums[i] = dots_start(has_zero_point(shape.type) ? x->wide_offsets[group] : 0);
    }
    UNROLLED
    for (int quad = group * quads; quad < (group + 1) * quads; quad++) {
        UNROLLED
        for (int i = 0; i < count; i++) {
            const rounded_step *x = at.x + i / shape.quarters * at.x_pitch;
            sums[i] = dots_add(shape.type, sums[i], quad_of(shape, at, quad, i % shape.quarters),
                               x->integers, quad);
        }
    }
    UNROLLED
    for (int i = 0; i < count; i++) {
        int32x4_t total = dots_total(sums[i]);
        if (panel_groups(shape.type) == 2)
            total *= multiples_of(shape, at, group, i % shape.quarters);
        totals[i] = group ? totals[i] + total : total;
    }
}

SPECIALISED void add_step(tile_shape shape, tile_step at, float32x4_t sums[MOST_SUMS]) {
    const int groups_with_minima = shape.type.has_minimum ? panel_groups(shape.type) : 0;
    int32x4_t totals[MOST_SUMS];
    UNROLLED
    for (int group = 0; group < panel_groups(shape.type); group++)
        add_group(shape, at, group, totals);
    UNROLLED
    for (int i = 0; i < shape.rows * shape.quarters; i++) {
        const rounded_step *x = at.x + i / shape.quarters * at.x_pitch;
        float32x4_t scales = scales_of(shape, at, i % shape.quarters) * x->scale;
        sums[i] = vfmaq_f32(sums[i], vcvtq_f32_s32(totals[i]), scales);
        UNROLLED
        for (int group = 0; group < groups_with_minima; group++)
            sums[i] = vfmsq_n_f32(sums[i], minima_of(shape, at, group, i % shape.quarters),
                                  x->group_sums[group]);
    }
}

SPECIALISED void multiply_tile(tile_shape shape, int8_tile tile, int64_t top, int half) {
    float *out = tile.sums + top * INT8_COLUMNS + half * LANES;
    float32x4_t sums[MOST_SUMS];
    UNROLLED
    for (int i = 0; i < shape.rows * shape.quarters; i++)
        sums[i] = vld1q_f32(out + i / shape.quarters * INT8_COLUMNS + i % shape.quarters * 4);
    for (int64_t step = 0; step < tile.steps; step++) {
        tile_step at = {packed_step_at(shape.type, tile.weights, step),
                        shape.is_unpacked ? tile.unpacked + step : NULL, 2 * half,
                        tile.x + top * tile.x_pitch + step, tile.x_pitch};
        if (!shape.is_unpacked && top == 0 && half == 0)
            prefetch_step(shape.type, at.packed, PREFETCH_BYTES);
        add_step(shape, at, sums);
    }
    UNROLLED
    for (int i = 0; i < shape.rows * shape.quarters; i++)
        vst1q_f32(out + i / shape.quarters * INT8_COLUMNS + i % shape.quarters * 4, sums[i]);
}

// Takes rows from `top` on, `rows` at a time, and returns the first that is left.
SPECIALISED int64_t multiply_rows(panel_type type, bool is_unpacked, int rows, int8_tile tile,
                                  int64_t top) {
    tile_shape shape = {type, is_unpacked, rows, rows < MOST_ROWS ? QUARTERS : QUARTERS / 2};
    for (; top + rows <= tile.rows; top += rows) {
#pragma GCC unroll 1
        for (int half = 0; half < QUARTERS / shape.quarters; half++)
            multiply_tile(shape, tile, top, half);
    }
    return top;
}

SPECIALISED void multiply_all_rows(panel_type type, const void *context) {
    const int8_tile tile = *(const int8_tile *)context;
    int64_t top =
        type.bits < 8 && tile.unpacked ? multiply_rows(type, true, MOST_ROWS, tile, 0) : 0;
    top = multiply_rows(type, false, MOST_ROWS, tile, top);
    if (MOST_ROWS > 2)
        top = multiply_rows(type, false, 2, tile, top);
    multiply_rows(type, false, 1, tile, top);
}

static void multiply(const int8_tile *tile) {
    specialise_on_type(tile->type, multiply_all_rows, tile);
}

static const int8_kernels kernels = {
    .unpack = int8_unpack_neon, .multiply = multiply, .finish = block_finish_simd};
