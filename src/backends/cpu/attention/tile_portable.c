// tile.h's loops in the vectors that every compiler has. Their rows are always f32.
#include "backends/cpu/attention/tile.h"

enum { QUADS = HEAD_STEP / 4 };

static void widen(assay_type type, const void *halves, int64_t count, float *values) {
    format_of(type)->decode(halves, (value_range){0, count, count}, values);
}

static float dot(const float *q, const float *key, int64_t dim) {
    quad sums[QUADS] = {{0}};
    for (int64_t first = 0; first < dim; first += HEAD_STEP) {
        UNROLLED
        for (int i = 0; i < QUADS; i++)
            sums[i] += ((const quad *)(q + first))[i] * ((const quad *)(key + first))[i];
    }
    quad sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
}

static void score(const tile_rows *keys, const float *queries, int64_t count, tile_weights *out) {
    for (int64_t query = 0; query < count; query++)
        for (int key = 0; key < TILE_KEYS; key++)
            out[query].of_key[key] = dot(queries + query * keys->dim, keys->rows[key], keys->dim);
}

static void weigh(const problem *problem, tile_weights *weights, int64_t count, void *partials) {
    weigh_scores(problem, weights, count, partials);
}

static void mix(const tile_rows *values, const tile_weights *weights, int64_t count,
                void *partials) {
    for (int64_t query = 0; query < count; query++, weights++) {
        for (int64_t first = 0; first < values->dim; first += HEAD_STEP) {
            quad sums[QUADS] = {{0}};
            for (int key = 0; key < TILE_KEYS; key++) {
                const quad *value = (const quad *)((const float *)values->rows[key] + first);
                UNROLLED
                for (int i = 0; i < QUADS; i++)
                    sums[i] += weights->of_key[key] * value[i];
            }
            quad *earlier = (quad *)(partial_among(partials, values->dim, query)->sums + first);
            UNROLLED
            for (int i = 0; i < QUADS; i++)
                earlier[i] = earlier[i] * weights->shrink + sums[i];
        }
    }
}

static const tile_kernels kernels = {
    .widen = widen,
    .score = score,
    .weigh = weigh,
    .mix = mix,
};

void attention_fused_portable(const host_task *task, int64_t begin, int64_t end) {
    attention_fused(task, begin, end, &kernels);
}

void attention_split_portable(const host_task *task, int64_t begin, int64_t end) {
    attention_split(task, begin, end, &kernels);
}
