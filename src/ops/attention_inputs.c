// Inputs for attention under which a single lost key shows. Among 32,768 random keys it would not:
// each carries too little of the result.
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "ops/attention.h"

// A part is one sequence's head of keys and values, with the queries that read it.
int64_t attention_part_of_row(const problem *problem, int operand, int64_t row) {
    const view *tensor = &problem->views[operand];
    if (tensor->rank < 4)
        return 0;
    int64_t heads = tensor->shape[2], kv_heads = problem->axes[ATTENTION_KV_HEADS];
    int64_t outer = row / heads / tensor->shape[1];
    if (is_ragged(problem)) // whose a row is varies, so a KV head of all sequences is one part
        outer = 0;
    else if (is_paged(problem) && operand_is(problem->op, operand, OPERAND_PAGED))
        outer = paging_owner(problem, attention_case_sequences(problem->axes), outer);
    return outer * kv_heads + row % heads / (heads / kv_heads);
}

// One sequence of a case's inputs.
typedef struct sequence {
    const problem *problem;
    float *const *values;
    pattern pattern;
    uint64_t seed;
    index_reader indices;
    sequence_rows own;
    key_range seen; // by any of its rows
} sequence;

typedef void key_visitor(const sequence *self, int64_t position, float *key, float *value,
                         uint64_t seed);

static pattern pattern_of_head(const sequence *self, int64_t kv_head) {
    return pattern_of_part(self->pattern,
                           self->own.batch * self->problem->axes[ATTENTION_KV_HEADS] + kv_head);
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

// With the queries of the same pattern, every score is far below zero.
static void make_key_sunken(const sequence *self, int64_t position, float *key, float *value,
                            uint64_t seed) {
    make_key_normal(self, position, key, value, seed);
    key[0] = 256;
}

// Each value is a single ±1, so that a result counts the keys that went into it. They mostly
// cancel, which leaves too little to round for one more or less to hide in.
static void make_key_countable(const sequence *self, int64_t position, float *key, float *value,
                               uint64_t seed) {
    for (int64_t i = 0; i < self->problem->axes[ATTENTION_HEAD_DIM]; i++)
        key[i] = random_at(seed, (uint64_t)i) & 1 ? 1 : -1;
    int64_t dim = self->problem->axes[ATTENTION_VALUE_DIM];
    memset(value, 0, (size_t)dim * sizeof *value);
    value[position % dim] = seed & 1 ? 1 : -1;
}

static key_visitor *const key_visitors[PATTERN_COUNT] = {
    [PATTERN_INTEGERS] = make_key_countable, [PATTERN_OFFSET] = make_key_sunken,
    [PATTERN_WIDE] = make_key_normal,        [PATTERN_OUTLIERS] = make_key_faint,
    [PATTERN_NEGATIVE] = make_key_sunken,    [PATTERN_VERY_NEGATIVE] = make_key_sunken,
    [PATTERN_PEAK_FIRST] = make_key_normal,  [PATTERN_PEAK_LAST] = make_key_normal,
    [PATTERN_TIES] = make_key_normal,
};

static void shape_keys(const sequence *self) {
    for (int64_t position = self->seen.begin; position < self->seen.end; position++) {
        for (int64_t head = 0; head < self->problem->axes[ATTENTION_KV_HEADS]; head++) {
            key_visitor *visit = key_visitors[pattern_of_head(self, head)];
            if (!visit)
                continue;
            key_place at = attention_locate(&self->indices, &self->own, position, head);
            visit(self, position, self->values[at.keys] + at.key_offset,
                  self->values[at.values] + at.value_offset,
                  random_at(self->seed, (uint64_t)(at.key_offset + at.keys)));
        }
    }
}

// A position at an edge: of what the row sees (on either side of it), of the new rows, of the wrap,
// or of any tile or split whose size is a power of two.
static int64_t choose_edge(const sequence *self, int64_t row, uint64_t bits) {
    key_range own = attention_keys(self->problem, &self->own, row);
    int64_t capacity = self->problem->axes[ATTENTION_CAPACITY], tile = 8 << (bits >> 8) % 8;
    int64_t inside = own.begin + (int64_t)(bits >> 16) % max_i64(own.end - own.begin, 1);
    const int64_t edges[] = {own.begin,
                             own.end,
                             self->own.earlier,
                             (own.end - 1) / capacity * capacity,
                             inside / tile * tile,
                             inside / tile * tile};
    return clamp_i64(edges[(bits >> 1 & 127) % COUNT_OF(edges)] - (int64_t)(bits & 1),
                     self->seen.begin, self->seen.end - 1);
}

double attention_largest_score(pattern pattern) {
    return pattern == PATTERN_NORMAL          ? 8
           : pattern == PATTERN_OFFSET        ? 6e4
           : pattern == PATTERN_VERY_NEGATIVE ? 1e5
                                              : 200;
}

static void sink_query(const sequence *self, pattern pattern, float *q, uint64_t seed) {
    float score = -(float)attention_largest_score(pattern);
    make_key_normal(self, 0, q, NULL, seed);
    q[0] = fminf(fmaxf(score / 256 / attention_scale(self->problem), -6e4F), 6e4F);
}

// Makes the keys at two positions, or at one, outweigh all the others.
static void aim_query(const sequence *self, int64_t kv_head, int64_t first, int64_t second,
                      float strength, float *q) {
    key_place a = attention_locate(&self->indices, &self->own, first, kv_head);
    key_place b = attention_locate(&self->indices, &self->own, second, kv_head);
    for (int64_t i = 0; i < self->problem->axes[ATTENTION_HEAD_DIM]; i++)
        q[i] = strength / 2 *
               (self->values[a.keys][a.key_offset + i] + self->values[b.keys][b.key_offset + i]);
}

static void shape_query(const sequence *self, int64_t row, int64_t head) {
    const int64_t *axes = self->problem->axes;
    int64_t dim = axes[ATTENTION_HEAD_DIM];
    int64_t query =
        (self->own.batch * axes[ATTENTION_ROWS] + self->own.first + row) * axes[ATTENTION_HEADS] +
        head;
    int64_t kv_head = head / (axes[ATTENTION_HEADS] / axes[ATTENTION_KV_HEADS]);
    float *q = self->values[ATTENTION_Q] + query * dim;
    uint64_t seed = random_at(~self->seed, (uint64_t)query);
    key_range own = attention_keys(self->problem, &self->own, row);
    int64_t edge = choose_edge(self, row, seed), last = own.end - 1;
    // A score of 200, whose exponential overflows float32.
    float peak = fminf(fmaxf(200 / (float)dim / attention_scale(self->problem), -1e3F), 1e3F);
    pattern pattern = pattern_of_head(self, kv_head);
    switch (pattern) {
    case PATTERN_OFFSET:
    case PATTERN_NEGATIVE:
    case PATTERN_VERY_NEGATIVE: sink_query(self, pattern, q, seed); break;
    case PATTERN_INTEGERS:
        if ((uint64_t)(row + head) % 2 == self->seed % 2)
            memset(q, 0, (size_t)dim * sizeof *q); // every key weighs the same
        else
            aim_query(self, kv_head, edge, edge, 2, q);
        break;
    case PATTERN_WIDE: aim_query(self, kv_head, edge, edge, 8, q); break;
    case PATTERN_PEAK_FIRST: aim_query(self, kv_head, own.begin, own.begin, peak, q); break;
    case PATTERN_PEAK_LAST: aim_query(self, kv_head, last, last, peak, q); break;
    case PATTERN_TIES: aim_query(self, kv_head, own.begin, last, 4, q); break;
    default: break;
    }
}

// `slot` counts through the whole cache.
static void poison_slot(const problem *problem, float *const *values, int64_t slot) {
    for (int cache = ATTENTION_KEY_CACHE; cache <= ATTENTION_VALUE_CACHE; cache++) {
        int64_t width = problem->axes[ATTENTION_KV_HEADS] * problem->views[cache].shape[3];
        for (int64_t i = slot * width; i < (slot + 1) * width; i++)
            values[cache][i] = NAN;
    }
}

static void poison_unseen_slots(const sequence *self) {
    int64_t capacity = self->problem->axes[ATTENTION_CAPACITY];
    int64_t cached_end = self->values[ATTENTION_NEW_KEYS] ? self->own.earlier : self->seen.end;
    for (int64_t position = cached_end; position < self->seen.begin + capacity; position++)
        poison_slot(self->problem, self->values, self->own.batch * capacity + position % capacity);
}

// Whatever is not a slot that some sequence sees.
static void poison_pages(const problem *problem, float *const values[OP_MAX_OPERANDS]) {
    index_reader from = indices_among(problem, (const float *const *)values);
    const int64_t *shape = problem->views[ATTENTION_KEY_CACHE].shape;
    bool *is_seen = calloc((size_t)(shape[0] * shape[1]), sizeof *is_seen);
    for (int64_t i = 0; is_seen && i < count_sequences(problem); i++) {
        sequence_rows own = attention_sequence(&from, i);
        int64_t end = own.is_idle ? 0 : own.earlier + own.count;
        for (int64_t position = attention_keys(problem, &own, 0).begin; position < end;
             position++) {
            cache_slot at = slot_of_position(&from, i, position);
            is_seen[at.page * shape[1] + at.slot] = true;
        }
    }
    for (int64_t slot = 0; is_seen && slot < shape[0] * shape[1]; slot++)
        if (!is_seen[slot])
            poison_slot(problem, values, slot);
    free(is_seen);
}

// A sink tells most where it weighs about as much as all the keys. One kind is so far above the
// scores that its exponential overflows.
static float draw_sink(const problem *problem, pattern pattern, uint64_t bits) {
    sequence_rows last = {.count = problem->axes[ATTENTION_ROWS],
                          .earlier = problem->axes[ATTENTION_CTX] - 1};
    key_range seen = attention_keys(problem, &last, 0);
    float centre = logf((float)(seen.end - seen.begin));
    switch (pattern) {
    case PATTERN_NEGATIVE: centre -= 200; break;
    case PATTERN_PEAK_FIRST:
    case PATTERN_TINY: centre = 200; break;
    default: break;
    }
    return centre + random_normal(bits);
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
        bool hides_all =
            (pattern == PATTERN_ZEROS || pattern_is_mixture(pattern)) && i < axes[ATTENTION_ROWS];
        values[ATTENTION_MASK][i] = hides_all ? 0 : (float)(random_at(seed + 1, (uint64_t)i) % 3);
    }
    for (int64_t head = 0; head < view_count(&problem->views[ATTENTION_SINKS]); head++) {
        int64_t part = attention_part_of_row(problem, ATTENTION_Q, head);
        values[ATTENTION_SINKS][head] =
            draw_sink(problem, pattern_of_part(pattern, part), random_at(seed + 2, (uint64_t)head));
    }

    case_sequences shape = attention_case_sequences(axes);
    if (is_paged(problem))
        paging_draw_sequences(problem, shape, pattern, seed, values);
    for (int64_t index = 0; index < count_sequences(problem); index++) {
        sequence self = {.problem = problem,
                         .values = values,
                         .pattern = pattern,
                         .seed = seed,
                         .indices = indices_among(problem, (const float *const *)values)};
        self.own = attention_sequence(&self.indices, index);
        if (self.own.is_idle)
            continue;
        self.seen = (key_range){attention_keys(problem, &self.own, 0).begin,
                                self.own.earlier + self.own.count};
        if (is_paged(problem))
            paging_give_pages(problem, shape, index, self.seen.begin, self.seen.end, values);
        shape_keys(&self);
        for (int64_t i = 0; i < self.own.count * axes[ATTENTION_HEADS]; i++)
            shape_query(&self, i / axes[ATTENTION_HEADS], i % axes[ATTENTION_HEADS]);
        if (!is_paged(problem))
            poison_unseen_slots(&self);
    }
    if (is_paged(problem))
        poison_pages(problem, values);
}
