// One tile of keys against a block's queries. tile.c finds the keys, and an instruction set brings
// the loops that are declared here.
#pragma once

#include "backends/cpu/attention/spans.h"
#include "backends/cpu/exponential.h"

typedef uint32_t key_set; // a bit for each key of a tile

// The keys or the values of a tile. Those that no query sees may be NaN, so they are zeros here.
typedef struct tile_rows {
    assay_type type; // f32 or f16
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
    run_decoder *decode;
    int64_t in_place_queries; // up to so many read the cache where it lies, even if it is f16

    void (*score)(const tile_rows *keys, const float *queries, int64_t count, tile_weights *out);
    void (*weigh)(tile_weights *weights, float scale, float cap, partial *so_far);
    void (*mix)(const tile_rows *values, const tile_weights *weights, int64_t count,
                void *partials);
};

// A `weigh`, in loops that the compiler vectorises for whichever instruction set includes this.
SPECIALISED void weigh_scores(tile_weights *self, float scale, float cap, partial *so_far) {
    float *scores = self->of_key;
    for (int key = 0; key < TILE_KEYS; key++)
        scores[key] *= scale;
    for (int key = 0; key < TILE_KEYS && cap > 0; key++)
        scores[key] = soft_cap(scores[key], cap);
    for (key_set hidden = ~self->seen; hidden; hidden &= hidden - 1)
        scores[__builtin_ctz(hidden)] = -INFINITY;

    float largest = so_far->largest;
    int32_t exceeding = 0; // few do, after the first tiles
    for (int key = 0; key < TILE_KEYS; key++)
        exceeding |= -(scores[key] > largest);
    for (int key = 0; key < TILE_KEYS && exceeding; key++)
        largest = scores[key] > largest ? scores[key] : largest;
    for (int key = 0; key < TILE_KEYS; key++)
        scores[key] = exp_of_negative(scores[key] - largest);

    const quad *quads = (const quad *)scores;
    quad total = ((quads[0] + quads[1]) + (quads[2] + quads[3])) +
                 ((quads[4] + quads[5]) + (quads[6] + quads[7]));
    self->shrink = exceeding ? exp_of_negative(so_far->largest - largest) : 1;
    so_far->largest = largest;
    so_far->total = so_far->total * self->shrink + ((total[0] + total[2]) + (total[1] + total[3]));
}
