// tile.h's loops in the vectors of simd.h. They run along the head, so a key needs no transposing
// and can be read where it lies. Both products keep 3 queries by 4 vectors in registers: of 4 keys
// for the scores, and of 32 columns for the values.
#include "backends/cpu/attention/tile.h"
#include "backends/cpu/simd.h"

enum { MOST_QUERIES = 3, VECTORS = 4 };

SPECIALISED floats load_row(assay_type type, const void *row, int64_t first) {
    return type == ASSAY_F16    ? load_f16((const uint16_t *)row + first)
           : type == ASSAY_BF16 ? load_bf16((const uint16_t *)row + first)
                                : floats_load((const float *)row + first);
}

static void widen(assay_type type, const void *halves, int64_t count, float *values) {
    for (int64_t i = 0; type == ASSAY_F16 && i < count; i += LANES)
        floats_store(values + i, load_row(ASSAY_F16, halves, i));
    for (int64_t i = 0; type == ASSAY_BF16 && i < count; i += LANES)
        floats_store(values + i, load_row(ASSAY_BF16, halves, i));
}

// A piece of a row, as far into it as the caller is into its own. So the fetching is spread evenly.
SPECIALISED void prefetch_piece(const tile_rows *rows, int key, int64_t first, int count) {
    int64_t value_bytes = rows->type == ASSAY_F32 ? 4 : 2;
    uint64_t address = (uintptr_t)rows->rows[key] + (uint64_t)(first * value_bytes);
    prefetch(address, 1);
    prefetch(address + (uint64_t)(count / 2 * value_bytes), 1);
}

SPECIALISED void score_some(assay_type type, int count, const tile_rows *keys, const float *queries,
                            const tile_rows *next, tile_weights *out) {
    int64_t dim = keys->dim;
    for (int left = 0; left < TILE_KEYS; left += VECTORS) {
        for (int key = left; next && key < left + VECTORS; key++)
            prefetch((uintptr_t)next->rows[key], next->dim * (next->type == ASSAY_F32 ? 4 : 2));
        floats sums[MOST_QUERIES][VECTORS];
        UNROLLED
        for (int i = 0; i < count * VECTORS; i++)
            sums[i / VECTORS][i % VECTORS] = floats_all(0);
        int64_t first = 0;
        do {
            floats q[MOST_QUERIES];
            UNROLLED
            for (int i = 0; i < count; i++)
                q[i] = floats_load(queries + i * dim + first);
            UNROLLED
            for (int j = 0; j < VECTORS; j++) {
                floats key = in_register(load_row(type, keys->rows[left + j], first));
                UNROLLED
                for (int i = 0; i < count; i++)
                    sums[i][j] = floats_fma(q[i], key, sums[i][j]);
            }
        } while ((first += LANES) < dim);
        UNROLLED
        for (int i = 0; i < count; i++)
            *(quad *)(out[i].of_key + left) = sums_of_lanes(sums[i]);
    }
}

SPECIALISED void score_all(assay_type type, const tile_rows *keys, const float *queries,
                           int64_t count, tile_weights *out) {
    for (int64_t top = 0; top < count; top += MOST_QUERIES) {
        const tile_rows *next = top ? NULL : keys->next;
        if (count - top >= 3)
            score_some(type, 3, keys, queries + top * keys->dim, next, out + top);
        else if (count - top == 2)
            score_some(type, 2, keys, queries + top * keys->dim, next, out + top);
        else
            score_some(type, 1, keys, queries + top * keys->dim, next, out + top);
    }
}

static void score(const tile_rows *keys, const float *queries, int64_t count, tile_weights *out) {
    if (keys->type == ASSAY_F16)
        score_all(ASSAY_F16, keys, queries, count, out);
    else if (keys->type == ASSAY_BF16)
        score_all(ASSAY_BF16, keys, queries, count, out);
    else
        score_all(ASSAY_F32, keys, queries, count, out);
}

static void weigh(const problem *problem, tile_weights *weights, int64_t count, void *partials) {
    weigh_scores(problem, weights, count, partials);
}

// Columns from `first` on, for `count` queries from `top` on.
SPECIALISED void mix_some(assay_type type, int count, int vectors, const tile_rows *values,
                          const tile_weights *weights, int64_t top, int64_t first, void *partials) {
    const tile_rows *next = top ? NULL : values->next;
    floats sums[MOST_QUERIES][VECTORS];
    UNROLLED
    for (int i = 0; i < count * vectors; i++)
        sums[i / vectors][i % vectors] = floats_all(0);
#pragma GCC unroll 1
    for (int key = 0; key < TILE_KEYS; key++) {
        if (next)
            prefetch_piece(next, key, first, vectors * LANES);
        floats weight[MOST_QUERIES];
        UNROLLED
        for (int i = 0; i < count; i++)
            weight[i] = floats_all(weights[top + i].of_key[key]);
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            floats value = in_register(load_row(type, values->rows[key], first + j * LANES));
            UNROLLED
            for (int i = 0; i < count; i++)
                sums[i][j] = floats_fma(weight[i], value, sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < count; i++) {
        float *earlier = partial_among(partials, values->dim, top + i)->sums + first;
        floats shrink = floats_all(weights[top + i].shrink);
        UNROLLED
        for (int j = 0; j < vectors; j++, earlier += LANES)
            floats_store(earlier, floats_fma(floats_load(earlier), shrink, sums[i][j]));
    }
}

SPECIALISED void mix_columns(assay_type type, int vectors, const tile_rows *values,
                             const tile_weights *weights, int64_t count, int64_t first,
                             void *partials) {
    int64_t top = 0;
    for (; count - top >= 3; top += 3)
        mix_some(type, 3, vectors, values, weights, top, first, partials);
    if (count - top == 2)
        mix_some(type, 2, vectors, values, weights, top, first, partials);
    if (count - top == 1)
        mix_some(type, 1, vectors, values, weights, top, first, partials);
}

SPECIALISED void mix_all(assay_type type, const tile_rows *values, const tile_weights *weights,
                         int64_t count, void *partials) {
    int64_t first = 0;
    for (; first + VECTORS * LANES <= values->dim; first += VECTORS * LANES)
        mix_columns(type, VECTORS, values, weights, count, first, partials);
    if (first < values->dim)
        mix_columns(type, HEAD_STEP / LANES, values, weights, count, first, partials);
}

static void mix(const tile_rows *values, const tile_weights *weights, int64_t count,
                void *partials) {
    if (values->type == ASSAY_F16)
        mix_all(ASSAY_F16, values, weights, count, partials);
    else if (values->type == ASSAY_BF16)
        mix_all(ASSAY_BF16, values, weights, count, partials);
    else
        mix_all(ASSAY_F32, values, weights, count, partials);
}

static const tile_kernels kernels = {
    .in_place_queries = 2 * MOST_QUERIES,
    .widen = widen,
    .score = score,
    .weigh = weigh,
    .mix = mix,
};

void attention_fused_simd(const host_task *task, int64_t begin, int64_t end) {
    attention_fused(task, begin, end, &kernels);
}

void attention_split_simd(const host_task *task, int64_t begin, int64_t end) {
    attention_split(task, begin, end, &kernels);
}
