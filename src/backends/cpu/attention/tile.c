// A block's attention over one span, a tile at a time. A query goes through the very keys that it
// sees: giving the others a weight of 0 would not do, since they may be NaN.
#include "backends/cpu/attention/spans.h"
#include "backends/cpu/exponential.h"

enum { QUADS = HEAD_STEP / 4 };

typedef uint32_t key_set; // a bit for each key of a tile

// NOLINTBEGIN(bugprone-macro-parentheses): `key` is being declared
#define FOR_EACH_KEY(key, set)                                                                     \
    for (int key = 0; key < TILE_KEYS; key++)                                                      \
        if ((set) >> key & 1)
// NOLINTEND(bugprone-macro-parentheses)

typedef struct tile {
    const float *keys[TILE_KEYS], *values[TILE_KEYS];
} tile;

static key_set keys_before(int64_t end) {
    return (key_set)(((uint64_t)1 << clamp_i64(end, 0, TILE_KEYS)) - 1);
}

static key_set keys_seen(const memory *keys, int64_t row, int64_t start) {
    key_range range = attention_keys(keys->problem, keys->earlier, row);
    key_set seen = keys_before(range.end - start) & ~keys_before(range.begin - start);
    if (keys->problem->views[ATTENTION_MASK].rank)
        FOR_EACH_KEY (key, seen)
            seen ^= (key_set)mask_hides(keys, row, start + key) << key;
    return seen;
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

// Turns scores into weights, and returns the factor by which the earlier sums must shrink.
static float weigh(partial *self, float *scores, int count, float cap) {
    if (cap > 0)
        for (int i = 0; i < count; i++)
            scores[i] = soft_cap(scores[i], cap);
    float largest = self->largest, total = 0;
    for (int i = 0; i < count; i++)
        largest = scores[i] > largest ? scores[i] : largest;
    for (int i = 0; i < count; i++)
        scores[i] = exp_of_negative(scores[i] - largest);
    for (int i = 0; i < count; i++)
        total += scores[i];
    float shrink = exp_of_negative(self->largest - largest);
    self->largest = largest;
    self->total = self->total * shrink + total;
    return shrink;
}

static void mix(partial *self, float shrink, const float *weights, const float *const *values,
                int count, int64_t dim) {
    for (int64_t first = 0; first < dim; first += HEAD_STEP) {
        quad sums[QUADS] = {{0}}, *earlier = (quad *)(self->sums + first);
        for (int key = 0; key < count; key++) {
            UNROLLED
            for (int i = 0; i < QUADS; i++)
                sums[i] += weights[key] * ((const quad *)(values[key] + first))[i];
        }
        UNROLLED
        for (int i = 0; i < QUADS; i++)
            earlier[i] = earlier[i] * shrink + sums[i];
    }
}

static void absorb(partial *self, const problem *problem, const float *q, const tile *decoded,
                   key_set seen) {
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    float scale = attention_scale(problem), weights[TILE_KEYS];
    const float *values[TILE_KEYS];
    int count = 0;
    FOR_EACH_KEY (key, seen) {
        weights[count] = dot(q, decoded->keys[key], dim) * scale;
        values[count++] = decoded->values[key];
    }
    float shrink = weigh(self, weights, count, (float)problem->parameters[ATTENTION_SOFTCAP]);
    mix(self, shrink, weights, values, count, dim);
}

// Contiguous f32 is copied too: where it lies, a tile's rows are so far apart that they would
// compete for a few sets of the cache.
static const float *gathered(const float *row, float *place, int64_t dim) {
    return row == place ? row : memcpy(place, row, (size_t)dim * sizeof(float));
}

void query_block_attend(const query_block *self, int64_t span, span_workspace *workspace,
                        void *partials) {
    const problem *problem = self->keys.problem;
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    for (int64_t query = 0; query < self->count; query++)
        partial_clear(partial_at(problem, partials, query), dim);
    for (int64_t start = span * SPAN_KEYS; start < (span + 1) * SPAN_KEYS; start += TILE_KEYS) {
        key_set seen[BLOCK_QUERIES], needed = 0;
        for (int64_t query = 0; query < self->count; query++)
            needed |= seen[query] = keys_seen(&self->keys, query_block_row(self, query), start);
        tile decoded;
        FOR_EACH_KEY (i, needed) {
            float *key = workspace->keys + i * dim, *value = workspace->values + i * dim;
            decoded.keys[i] = gathered(memory_key(&self->keys, start + i, 0, dim, key), key, dim);
            decoded.values[i] =
                gathered(memory_value(&self->keys, start + i, 0, dim, value), value, dim);
        }
        for (int64_t query = 0; query < self->count; query++)
            if (seen[query])
                absorb(partial_at(problem, partials, query), problem,
                       workspace->queries + query * dim, &decoded, seen[query]);
    }
}
