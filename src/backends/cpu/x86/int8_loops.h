// matmul/int8.c's loops in AVX2 and AVX-512. A step is summed in one run of quads, or two. The
// header for the level's multiplying instruction defines:
//
//     run_quads             how many quads a run has
//     starts_from_offsets   whether a run's sums start from x's offsets, or from 0
//     add_products          adds a quad of weights times a broadcast quad of x to those sums
//     spread_multiples      puts a group's multiples in the form that end_run takes
//     end_run               a run's total in 32 bits, with two groups times its multiples
#pragma once

#include "backends/cpu/matmul/int8.h"
#ifdef LEVEL_VNNI
#include "backends/cpu/x86/int8_dpbusd.h"
#else
#include "backends/cpu/x86/int8_maddubs.h"
#endif

// The size of a tile whose sums take half of the registers.
enum { MOST_SLOTS = 8 / HALVES };

// How far ahead of a row's streams to fetch. That gains 9% on Skylake, which has AVX-512, while Zen
// 3 follows the streams best by itself.
enum { STREAM_AHEAD_BYTES = LANES == 16 ? 1024 : 0 };

_Static_assert((int)INT8_STREAMS <= MOST_SLOTS, "each stream needs a slot");

// ---- Weights, from either form ----

SPECIALISED void unpack_steps(panel_type type, const void *context) {
    const int8_tile tile = *((const int8_unpacking *)context)->tile;
    unpacked_step *out = ((const int8_unpacking *)context)->out;
    for (int64_t index = 0; index < tile.steps; index++, out++) {
        packed_step step = packed_step_at(type, tile.weights, index);
        prefetch_step(type, step, panel_bytes(type, tile.steps));
        UNROLLED
        for (int half = 0; half < HALVES; half++) {
            UNROLLED
            for (int quad = 0; quad < PANEL_QUADS; quad++)
                ((integers *)out->lines[quad])[half] = step_quad(type, step, quad, half);
            floats_store(out->scales + half * LANES, step_scales(type, step, half));
            for (int group = 0; group < panel_groups(type) && type.has_minimum; group++)
                floats_store(out->minima[group] + half * LANES,
                             step_minima(type, step, group, half));
            for (int group = 0; group < 2 && type.has_two_groups; group++)
                ((integers *)out->multiples[group])[half] =
                    spread_multiples(step_multiples(type, step, 0, group, half));
        }
    }
}

static bool unpack(const int8_tile *tile, unpacked_step *out) {
    if (panel_type_of(tile->type).bits == 8)
        return false;
    specialise_on_type(tile->type, unpack_steps, &(int8_unpacking){tile, out});
    return true;
}

typedef struct source {
    panel_type type;
    bool is_unpacked;
    packed_step packed;
    const unpacked_step *unpacked;
} source;

SPECIALISED integers quad_of(source w, int quad, int half) {
    return w.is_unpacked ? ((const integers *)w.unpacked->lines[quad])[half]
                         : step_quad(w.type, w.packed, quad, half);
}

SPECIALISED floats scales_of(source w, int half) {
    return w.is_unpacked ? floats_load(w.unpacked->scales + half * LANES)
                         : step_scales(w.type, w.packed, half);
}

SPECIALISED floats minima_of(source w, int group, int half) {
    return w.is_unpacked ? floats_load(w.unpacked->minima[group] + half * LANES)
                         : step_minima(w.type, w.packed, group, half);
}

SPECIALISED integers multiples_of(source w, int group, int half) {
    if (panel_groups(w.type) == 1)
        return MM(set1_epi32)(0); // unused
    return w.is_unpacked ? ((const integers *)w.unpacked->multiples[group])[half]
                         : spread_multiples(step_multiples(w.type, w.packed, 0, group, half));
}

// ---- Products ----

static inline integers broadcast_4_bytes(const void *data) {
    float word;
    memcpy(&word, data, sizeof word);
    return (integers)floats_all(word);
}

// A tile in registers is a few slots, each one row times one panel. Either all have the same panel,
// or all the same row. The stride of that is a constant 0, so the compiler loads it only once.
typedef struct slots {
    int count;
    bool share_a_panel;
    int64_t w_stride, x_stride, sums_stride;
} slots;

// Adds one run of a step to its 32-bit sums.
SPECIALISED void add_run(slots all, const source *w, const rounded_step *x, int run,
                         integers dots[MOST_SLOTS][HALVES]) {
    panel_type type = w->type;
    integers sums[MOST_SLOTS][HALVES];
    UNROLLED
    for (int i = 0; i < all.count * HALVES; i++)
        sums[i / HALVES][i % HALVES] =
            starts_from_offsets(type) ? broadcast_4_bytes(x[i / HALVES * all.x_stride].offsets[run])
                                      : MM(set1_epi32)(0);
    UNROLLED
    for (int quad = run * run_quads(type); quad < (run + 1) * run_quads(type); quad++) {
        UNROLLED
        for (int slot = 0; slot < all.count; slot++) {
            integers four = broadcast_4_bytes(x[slot * all.x_stride].integers + 4 * quad);
            UNROLLED
            for (int half = 0; half < HALVES; half++)
                sums[slot][half] =
                    add_products(type, sums[slot][half], quad_of(w[slot], quad, half), four);
        }
    }
    UNROLLED
    for (int i = 0; i < all.count * HALVES; i++) {
        int slot = i / HALVES, half = i % HALVES;
        integers total = end_run(type, sums[slot][half], multiples_of(w[slot], run, half));
        dots[slot][half] = run ? MM(add_epi32)(dots[slot][half], total) : total;
    }
}

SPECIALISED void multiply_slots(panel_type type, bool is_unpacked, slots all, int8_tile tile,
                                int64_t top) {
    float *sums = tile.sums + top * INT8_COLUMNS;
    for (int64_t step = 0; step < tile.steps; step++) {
        source w[MOST_SLOTS];
        UNROLLED
        for (int slot = 0; slot < all.count; slot++)
            w[slot] = (source){type, is_unpacked,
                               packed_step_at(type, tile.weights + slot * all.w_stride, step),
                               is_unpacked ? tile.unpacked + step : NULL};
        const rounded_step *x = tile.x + top * all.x_stride + step;
        if (!is_unpacked && top == 0 && all.share_a_panel)
            prefetch_step(type, w->packed, PREFETCH_BYTES);
        UNROLLED
        for (int slot = 0; slot < all.count; slot++)
            if (STREAM_AHEAD_BYTES > 0 && !all.share_a_panel)
                prefetch_step(type, w[slot].packed, STREAM_AHEAD_BYTES);
        for (int row = MOST_SLOTS; row < 2 * all.count && all.share_a_panel; row++)
            prefetch((uintptr_t)x + (uint64_t)(row * all.x_stride) * sizeof *x, 1);
        integers dots[MOST_SLOTS][HALVES];
        UNROLLED
        for (int run = 0; run < PANEL_QUADS / run_quads(type); run++)
            add_run(all, w, x, run, dots);
        floats scales[HALVES], minima[2][HALVES];
        const int groups_with_minima = type.has_minimum ? panel_groups(type) : 0;
        UNROLLED
        for (int i = 0; i < all.count * HALVES; i++) {
            int slot = i / HALVES, half = i % HALVES;
            if (slot == 0 || !all.share_a_panel) {
                scales[half] = scales_of(w[slot], half);
                UNROLLED
                for (int group = 0; group < groups_with_minima; group++)
                    minima[group][half] = minima_of(w[slot], group, half);
            }
            const rounded_step *own = &x[slot * all.x_stride];
            floats *sum = (floats *)(sums + slot * all.sums_stride) + half;
            floats total =
                floats_fma(MM(cvtepi32_ps)(dots[slot][half]), scales[half] * own->scale, *sum);
            UNROLLED
            for (int group = 0; group < groups_with_minima; group++)
                total =
                    MM(fnmadd_ps)(minima[group][half], floats_all(own->group_sums[group]), total);
            *sum = total;
        }
    }
}

SPECIALISED void multiply_rows(panel_type type, bool is_unpacked, int rows, int8_tile tile,
                               int64_t top) {
    slots all = {
        .count = rows,
        .share_a_panel = true,
        .x_stride = tile.x_pitch,
        .sums_stride = INT8_COLUMNS,
    };
    multiply_slots(type, is_unpacked, all, tile, top);
}

SPECIALISED void multiply_all_rows(panel_type type, const void *context) {
    const int8_tile tile = *(const int8_tile *)context;
    int64_t top = 0;
    for (; type.bits < 8 && tile.unpacked && top + MOST_SLOTS <= tile.rows; top += MOST_SLOTS)
        multiply_rows(type, true, MOST_SLOTS, tile, top);
    for (; top + MOST_SLOTS <= tile.rows; top += MOST_SLOTS)
        multiply_rows(type, false, MOST_SLOTS, tile, top);
    for (; MOST_SLOTS > 4 && top + 4 <= tile.rows; top += 4)
        multiply_rows(type, false, 4, tile, top);
    for (; top + 2 <= tile.rows; top += 2)
        multiply_rows(type, false, 2, tile, top);
    if (top < tile.rows)
        multiply_rows(type, false, 1, tile, top);
}

static void multiply(const int8_tile *tile) {
    specialise_on_type(tile->type, multiply_all_rows, tile);
}

typedef struct streams {
    const int8_tile *tile;
    int64_t apart;
} streams;

SPECIALISED void multiply_panels(panel_type type, const void *context) {
    const streams *self = context;
    slots all = {
        .count = INT8_STREAMS,
        .w_stride = self->apart * panel_bytes(type, self->tile->steps),
        .sums_stride = self->apart * PANEL_ROWS,
    };
    multiply_slots(type, false, all, *self->tile, 0);
}

static void multiply_streams(const int8_tile *tile, int64_t apart) {
    specialise_on_type(tile->type, multiply_panels, &(streams){tile, apart});
}
