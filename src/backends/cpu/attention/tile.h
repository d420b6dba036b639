// One tile of keys against a block's queries. tile.c finds the keys, and an instruction set brings
// the loops that are declared here.
#pragma once

#include "backends/cpu/attention/spans.h"
#include "backends/cpu/exponential.h"

typedef uint32_t key_set; // a bit for each key of a tile

// The keys or the values of a tile. Those that no query sees may be NaN, so they are zeros here.
typedef struct tile_rows {
    assay_type type;
    int64_t dim;
    const void *rows[TILE_KEYS];
    const struct tile_rows *next; // if not NULL, to be prefetched row by row
} tile_rows;

// A query's weights in a tile, and the factor by which its earlier sums must shrink.
typedef struct tile_weights {
    _Alignas(32) float of_key[TILE_KEYS];
    float shrink;
    key_set seen;
} tile_weights;

// A query's results must not depend on how many queries there are, nor on the rows' type.
struct tile_kernels {
    int64_t in_place_queries; // up to so many read the cache where it lies, whatever its type

    void (*widen)(assay_type type, const void *halves, int64_t count, float *values);
    void (*score)(const tile_rows *keys, const float *queries, int64_t count, tile_weights *out);
    void (*weigh)(const problem *problem, tile_weights *weights, int64_t count, void *partials);
    void (*mix)(const tile_rows *values, const tile_weights *weights, int64_t count,
                void *partials);
};

static inline float larger(float a, float b) {
    return a > b ? a : b;
}

// Scales, caps and masks a query's scores, and returns the largest.
SPECIALISED float prepare_scores(tile_weights *self, float scale, float cap) {
    float *scores = self->of_key, lanes[TILE_KEYS / 4];
    for (int key = 0; key < TILE_KEYS; key++)
        scores[key] *= scale;
    if (cap > 0)
        for (int key = 0; key < TILE_KEYS; key++)
            scores[key] = soft_cap(scores[key], cap);
    for (key_set hidden = ~self->seen; hidden; hidden &= hidden - 1)
        scores[__builtin_ctz(hidden)] = -INFINITY;
    for (int i = 0; i < TILE_KEYS / 4; i++)
        lanes[i] = larger(larger(scores[i], scores[i + 8]), larger(scores[i + 16], scores[i + 24]));
    return larger(larger(larger(lanes[0], lanes[4]), larger(lanes[1], lanes[5])),
                  larger(larger(lanes[2], lanes[6]), larger(lanes[3], lanes[7])));
}

// A `weigh`, in loops that the compiler vectorises for whichever instruction set includes this.
// Each step is a long chain, so it is taken for all queries before the next is.
SPECIALISED void weigh_scores(const problem *problem, tile_weights *weights, int64_t count,
                              void *partials) {
    float scale = attention_scale(problem), cap = (float)problem->parameters[ATTENTION_SOFTCAP];
    float largest[BLOCK_QUERIES], shrinks[BLOCK_QUERIES];
    for (int64_t i = 0; i < count; i++) {
        partial *so_far = partial_at(problem, partials, i);
        largest[i] = larger(prepare_scores(&weights[i], scale, cap), so_far->largest);
        shrinks[i] = so_far->largest - largest[i];
        so_far->largest = largest[i];
    }
    for (int64_t i = 0; i < count; i++)
        shrinks[i] = exp_of_negative(shrinks[i]);
    for (int64_t i = 0; i < count; i++)
        for (int key = 0; key < TILE_KEYS; key++)
            weights[i].of_key[key] = exp_of_negative(weights[i].of_key[key] - largest[i]);
    for (int64_t i = 0; i < count; i++) {
        const quad *fours = (const quad *)weights[i].of_key;
        quad sum = ((fours[0] + fours[1]) + (fours[2] + fours[3])) +
                   ((fours[4] + fours[5]) + (fours[6] + fours[7]));
        partial *so_far = partial_at(problem, partials, i);
        so_far->total = so_far->total * shrinks[i] + ((sum[0] + sum[2]) + (sum[1] + sum[3]));
        weights[i].shrink = shrinks[i];
    }
}
