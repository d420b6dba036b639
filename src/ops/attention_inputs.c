// Inputs for attention under which a single lost key shows. Among 32,768 random keys it would not:
// each carries too little of the result.
#include <string.h>

#include "base/hash.h"
#include "ops/attention.h"

// One sequence of a case's inputs.
typedef struct sequence {
    const problem *problem;
    float *const *values;
    uint64_t seed;
    int64_t batch, earlier;
    key_range seen; // by any of its rows
} sequence;

typedef void key_visitor(const sequence *self, int64_t position, float *key, float *value,
                         uint64_t seed);

static void for_each_key(const sequence *self, key_visitor *visit) {
    for (int64_t position = self->seen.begin; position < self->seen.end; position++) {
        for (int64_t head = 0; head < self->problem->axes[ATTENTION_KV_HEADS]; head++) {
            key_place at =
                attention_locate(self->problem, self->batch, self->earlier, position, head);
            visit(self, position, self->values[at.keys] + at.offset,
                  self->values[at.values] + at.offset,
                  random_at(self->seed, (uint64_t)(at.offset + at.keys)));
        }
    }
}

// Wild keys would make ties between huge scores, which float32 may break either way.
static void make_key_normal(const sequence *self, int64_t position, float *key, float *value,
                            uint64_t seed) {
    (void)position, (void)value;
    for (int64_t i = 0; i < self->problem->axes[ATTENTION_HEAD_DIM]; i++)
        key[i] = random_normal(random_at(seed, (uint64_t)i));
}

// Keeps scores near 10 although a query has a value of 1e5. The bound is linear in the error of a
// score, which holds only while that is well below 1: a score of 1e4 rounded to 8 bits is off
// by 40.
static void make_key_faint(const sequence *self, int64_t position, float *key, float *value,
                           uint64_t seed) {
    make_key_normal(self, position, key, value, seed);
    float factor = fminf(0x1p-14F / fabsf(attention_scale(self->problem)), 1);
    for (int64_t i = 0; i < self->problem->axes[ATTENTION_HEAD_DIM]; i++)
        key[i] *= factor;
}

// With the queries of the same pattern, every score is near −6e4.
static void make_key_sunken(const sequence *self, int64_t position, float *key, float *value,
                            uint64_t seed) {
    make_key_normal(self, position, key, value, seed);
    key[0] = 256;
}

// Each value is a single ±1, so that a result counts the keys that went into it. They mostly
// cancel, which leaves too little to round for one more or less to hide in.
static void make_key_countable(const sequence *self, int64_t position, float *key, float *value,
                               uint64_t seed) {
    int64_t dim = self->problem->axes[ATTENTION_HEAD_DIM];
    for (int64_t i = 0; i < dim; i++) {
        key[i] = random_at(seed, (uint64_t)i) & 1 ? 1 : -1;
        value[i] = 0;
    }
    value[position % dim] = seed & 1 ? 1 : -1;
}

// A position at an edge: of what the row sees (on either side of it), of the new rows, of the wrap,
// or of any tile or split whose size is a power of two.
static int64_t choose_edge(const sequence *self, int64_t row, uint64_t bits) {
    key_range own = attention_keys(self->problem, self->earlier, row);
    int64_t capacity = self->problem->axes[ATTENTION_CAPACITY], tile = 8 << (bits >> 8) % 8;
    int64_t inside = own.begin + (int64_t)(bits >> 16) % (own.end - own.begin);
    const int64_t edges[] = {own.begin,
                             own.end,
                             self->earlier,
                             (own.end - 1) / capacity * capacity,
                             inside / tile * tile,
                             inside / tile * tile};
    return clamp_i64(edges[(bits >> 1 & 127) % COUNT_OF(edges)] - (int64_t)(bits & 1),
                     self->seen.begin, self->seen.end - 1);
}

static void shape_query(const sequence *self, pattern pattern, int64_t row, int64_t head) {
    const int64_t *axes = self->problem->axes;
    int64_t dim = axes[ATTENTION_HEAD_DIM];
    int64_t query = (self->batch * axes[ATTENTION_ROWS] + row) * axes[ATTENTION_HEADS] + head;
    float *q = self->values[ATTENTION_Q] + query * dim;
    uint64_t seed = random_at(~self->seed, (uint64_t)query);
    if (pattern == PATTERN_OFFSET) {
        make_key_normal(self, 0, q, NULL, seed);
        q[0] = fminf(fmaxf(-6e4F / 256 / attention_scale(self->problem), -6e4F), 6e4F);
    } else if (pattern == PATTERN_INTEGERS && (uint64_t)(row + head) % 2 == self->seed % 2) {
        memset(q, 0, (size_t)dim * sizeof *q); // every key weighs the same
    } else if (pattern == PATTERN_INTEGERS || pattern == PATTERN_WIDE) {
        int64_t kv_head = head / (axes[ATTENTION_HEADS] / axes[ATTENTION_KV_HEADS]);
        key_place at = attention_locate(self->problem, self->batch, self->earlier,
                                        choose_edge(self, row, seed), kv_head);
        // That key outweighs all the others; at 8 times, its exponential also overflows float32.
        for (int64_t i = 0; i < dim; i++)
            q[i] = (pattern == PATTERN_WIDE ? 8.0F : 2.0F) * self->values[at.keys][at.offset + i];
    }
}

static void poison_unseen_slots(const sequence *self) {
    const int64_t *axes = self->problem->axes;
    int64_t capacity = axes[ATTENTION_CAPACITY],
            width = axes[ATTENTION_KV_HEADS] * axes[ATTENTION_HEAD_DIM];
    int64_t cached_end = self->values[ATTENTION_NEW_KEYS] ? self->earlier : self->seen.end;
    for (int64_t position = cached_end; position < self->seen.begin + capacity; position++) {
        int64_t start = (self->batch * capacity + position % capacity) * width;
        for (int64_t i = start; i < start + width; i++)
            self->values[ATTENTION_KEY_CACHE][i] = self->values[ATTENTION_VALUE_CACHE][i] = NAN;
    }
}

void attention_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                            float *const values[OP_MAX_OPERANDS]) {
    const int64_t *axes = problem->axes;
    // The pattern that is timed keeps every sequence at ctx; in the others each has its own length.
    uint64_t longest = (uint64_t)(axes[ATTENTION_CTX] - axes[ATTENTION_ROWS]);
    for (int64_t i = 0; i < view_count(&problem->views[ATTENTION_POSITIONS]); i++)
        values[ATTENTION_POSITIONS][i] =
            (float)(i == 0 || pattern == PATTERN_NORMAL
                        ? longest
                        : random_at(seed, (uint64_t)i) % (longest + 1));
    for (int64_t i = 0; i < view_count(&problem->views[ATTENTION_MASK]); i++) {
        bool hides_all = pattern == PATTERN_ZEROS && i < axes[ATTENTION_ROWS];
        values[ATTENTION_MASK][i] = hides_all ? 0 : (float)(random_at(seed + 1, (uint64_t)i) % 3);
    }

    for (int64_t batch = 0; batch < axes[ATTENTION_BATCH]; batch++) {
        int64_t earlier = attention_earlier(problem, values[ATTENTION_POSITIONS], batch);
        sequence self = {
            problem, values,
            seed,    batch,
            earlier, {attention_keys(problem, earlier, 0).begin, earlier + axes[ATTENTION_ROWS]}};
        if (pattern == PATTERN_INTEGERS)
            for_each_key(&self, make_key_countable);
        else if (pattern == PATTERN_OFFSET)
            for_each_key(&self, make_key_sunken);
        else if (pattern == PATTERN_OUTLIERS)
            for_each_key(&self, make_key_faint);
        else if (pattern == PATTERN_WIDE)
            for_each_key(&self, make_key_normal);
        for (int64_t i = 0; i < axes[ATTENTION_ROWS] * axes[ATTENTION_HEADS]; i++)
            shape_query(&self, pattern, i / axes[ATTENTION_HEADS], i % axes[ATTENTION_HEADS]);
        poison_unseen_slots(&self);
    }
}
