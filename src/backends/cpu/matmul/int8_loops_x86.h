// int8.c's loops in AVX2 and AVX-512. The file that includes this first sets:
//
//     MOST_SLOTS           the size of a tile whose sums take half of the registers
//     STREAM_AHEAD_BYTES   how far ahead of a row's streams to fetch; 0 leaves it to the hardware
//
// vpmaddubsw multiplies unsigned weights by a broadcast quad of x, and leaves two 16-bit sums in
// each row's lane. Weights of up to 6 bits go on adding up in those 16 bits, which takes half of
// the instructions that widening each product would. For a signed type the sums start from x's
// `offsets`, and may wrap on the way to a total that fits. Weights of 8 bits must be widened at
// once, and hand their signs to x.
#pragma once

#include "backends/cpu/matmul/int8.h"
#include "backends/cpu/matmul/panels_x86.h"

_Static_assert((int)INT8_STREAMS <= MOST_SLOTS, "each stream needs a slot");

// How many quads can be added up in 16 bits. Each brings two products and x is at most 127, so the
// totals reach 8 × 2 × 16, 4 × 2 × 31 or 4 × 2 × 32 times that, all below 2^15.
SPECIALISED int run_quads(panel_type type) {
    return type.bits + type.has_minimum > 5 && type.bits < 8 ? PANEL_QUADS / 2 : PANEL_QUADS;
}

// ---- Weights, from either form ----

// Each in both halves of its lane.
SPECIALISED integers doubled_multiples(panel_type type, packed_step step, int group, int half) {
    integers words = step_multiples(type, step, group, half);
    return (words & MM(set1_epi32)(0xffff)) | MM(slli_epi32)(words, 16);
}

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
            floats_store(out->scales + half * LANES, step_factors(type, step, 0, half));
            if (type.has_minimum)
                floats_store(out->minima + half * LANES, step_factors(type, step, 1, half));
            for (int group = 0; group < 2 && panel_groups(type) == 2; group++)
                ((integers *)out->multiples[group])[half] =
                    doubled_multiples(type, step, group, half);
        }
    }
}

static bool unpack(const int8_tile *tile, unpacked_step *out) {
    if (tile->type != ASSAY_Q8_0)
        specialise_on_type(tile->type, unpack_steps, &(int8_unpacking){tile, out});
    return tile->type != ASSAY_Q8_0;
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

SPECIALISED floats factors_of(source w, int which, int half) {
    if (!w.is_unpacked)
        return step_factors(w.type, w.packed, which, half);
    return floats_load((which ? w.unpacked->minima : w.unpacked->scales) + half * LANES);
}

// What the 16-bit sums of a run are multiplied by as they are widened.
SPECIALISED integers multiples_of(source w, int group, int half) {
    if (panel_groups(w.type) == 1)
        return MM(set1_epi16)(1);
    return w.is_unpacked ? ((const integers *)w.unpacked->multiples[group])[half]
                         : doubled_multiples(w.type, w.packed, group, half);
}

// ---- Products ----

static inline integers broadcast_4_bytes(const void *data) {
    float word;
    memcpy(&word, data, sizeof word);
    return (integers)floats_all(word);
}

SPECIALISED integers add_products(panel_type type, integers sums, integers w, integers x) {
    if (type.bits < 8)
        return settled(MM(add_epi16)(sums, MM(maddubs_epi16)(w, x)));
    integers pairs = MM(maddubs_epi16)(MM(abs_epi8)(w), with_signs_of(x, w));
    return settled(MM(add_epi32)(sums, MM(madd_epi16)(pairs, MM(set1_epi16)(1))));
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
    bool is_raised = type.bits < 8 && !type.has_minimum;
    integers sums[MOST_SLOTS][HALVES];
    UNROLLED
    for (int i = 0; i < all.count * HALVES; i++)
        sums[i / HALVES][i % HALVES] =
            is_raised ? broadcast_4_bytes(x[i / HALVES * all.x_stride].offsets[run])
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
        integers wide = sums[i / HALVES][i % HALVES], *dot = &dots[i / HALVES][i % HALVES];
        if (type.bits < 8)
            wide = MM(madd_epi16)(wide, multiples_of(w[i / HALVES], run, i % HALVES));
        *dot = run ? MM(add_epi32)(*dot, wide) : wide;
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
        floats scales[HALVES], minima[HALVES];
        UNROLLED
        for (int i = 0; i < all.count * HALVES; i++) {
            int slot = i / HALVES, half = i % HALVES;
            if (slot == 0 || !all.share_a_panel) {
                scales[half] = factors_of(w[slot], 0, half);
                if (type.has_minimum)
                    minima[half] = factors_of(w[slot], 1, half);
            }
            const rounded_step *own = &x[slot * all.x_stride];
            floats *sum = (floats *)(sums + slot * all.sums_stride) + half;
            floats total =
                floats_fma(MM(cvtepi32_ps)(dots[slot][half]), scales[half] * own->scale, *sum);
            if (type.has_minimum)
                total = MM(fnmadd_ps)(minima[half], floats_all(own->sum), total);
            *sum = total;
        }
    }
}

SPECIALISED void multiply_rows(panel_type type, bool is_unpacked, int rows, int8_tile tile,
                               int64_t top) {
    multiply_slots(type, is_unpacked, (slots){rows, true, 0, tile.x_pitch, INT8_COLUMNS}, tile,
                   top);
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
    slots all = {INT8_STREAMS, false, self->apart * panel_bytes(type, self->tile->steps), 0,
                 self->apart * PANEL_ROWS};
    multiply_slots(type, false, all, *self->tile, 0);
}

static void multiply_streams(const int8_tile *tile, int64_t apart) {
    specialise_on_type(tile->type, multiply_panels, &(streams){tile, apart});
}
