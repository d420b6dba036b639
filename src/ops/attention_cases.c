// Cases for attention, and inputs under which a single lost key shows. Among 32,768 random keys it
// would not: each carries too little of the result.
#include <string.h>

#include "base/hash.h"
#include "ops/attention.h"

assay_status attention_complete_case(int64_t *axes, double *parameters, const bool *present,
                                     assay_error *error) {
    int64_t earlier = axes[ATTENTION_CTX] - axes[ATTENTION_ROWS];
    int64_t window = (int64_t)parameters[ATTENTION_WINDOW];
    if (earlier < 0 || earlier > 1 << 24)
        return REFUSE(error, "ctx counts the new rows: it must be from rows to rows + 2^24");
    if (parameters[ATTENTION_POSITION] != 0)
        return REFUSE(error, "a case sets the position through ctx");
    if (axes[ATTENTION_CAPACITY] == 0)
        axes[ATTENTION_CAPACITY] =
            max_i64(axes[ATTENTION_CTX],
                    window > axes[ATTENTION_CTX] ? 0 : window + axes[ATTENTION_ROWS] - 1);
    int64_t needed = (window ? min_i64(earlier, window - 1) : earlier) +
                     (present[ATTENTION_NEW_KEYS] ? 0 : axes[ATTENTION_ROWS]);
    if (!present[ATTENTION_POSITIONS] || axes[ATTENTION_CAPACITY] < needed) // so that it is refused
        parameters[ATTENTION_POSITION] = (double)earlier;
    return ASSAY_OK;
}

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

const char *const attention_quick_cases[] = {
    "rows=1 ctx=150 capacity=200 heads=4 kv_heads=2 head_dim=64,128,256 kv=f16",
    ("batch=2 rows=5 ctx=300 capacity=104 heads=4 kv_heads=1 head_dim=64 kv=f32,f16 causal=1 "
     "window=100"),
    "rows=7 ctx=40 heads=2 kv_heads=2 head_dim=64 kv=f16 new=f32 mask=i32 softcap=5",
    "rows=70 ctx=100 heads=2 kv_heads=1 head_dim=40 causal=1",
    "rows=70 ctx=300 heads=2 kv_heads=1 head_dim=64 kv=f16 causal=1",
    "rows=2,20 ctx=70 heads=2 kv_heads=1 head_dim=64 kv=bf16 causal=1",
    "rows=9 ctx=1100 heads=1 kv_heads=1 head_dim=64 kv=f16 causal=1",
    NULL,
};

const char *const attention_check_cases[] = {
    // Decode: lengths about each tile, groups of every kind, and a cache that is nearly empty
    "rows=1 ctx=1,15,17,64,65,129,1000 heads=4 kv_heads=2 head_dim=128 kv=f32,f16",
    "rows=1 ctx=333 heads=3,6,15,21,51 kv_heads=3 head_dim=64 kv=f16",
    "rows=1 ctx=5000 heads=4 kv_heads=1 head_dim=64,256 kv=f32,f16",
    "rows=1 ctx=3 capacity=4096 heads=8 kv_heads=4 head_dim=128 kv=f16",
    // Other head sizes
    "rows=1,33 ctx=70 heads=2 kv_heads=1 head_dim=1,33,80,300 kv=f16 causal=1",
    "rows=2 ctx=40 heads=2 kv_heads=1 head_dim=512,576 kv=f16 causal=1",
    // Prefill, from the start and after earlier positions, in the cache and beside it
    "rows=33,129 ctx=129,260 heads=4 kv_heads=2 head_dim=64 causal=0,1",
    "rows=65 ctx=65,200 heads=2 kv_heads=1 head_dim=128,256 kv=f16 causal=1 new=none,f32",
    "rows=3 ctx=3,90 heads=4 kv_heads=2 head_dim=128 kv=f32,f16 causal=1 new=f32,bf16",
    // Windows: a ring that has wrapped, one that wraps inside the new rows, a longer prompt
    "rows=1 ctx=100,1001 capacity=64 heads=4 kv_heads=2 head_dim=64 kv=f32,f16 window=1,50,64",
    "rows=8 ctx=131,135 capacity=67 heads=4 kv_heads=2 head_dim=128 kv=f16 window=60 causal=0,1",
    "rows=100 ctx=100,500 capacity=139 heads=2 kv_heads=1 head_dim=64 kv=f16 window=40 causal=1",
    ("rows=5,100 ctx=230 capacity=39 heads=2 kv_heads=1 head_dim=64 kv=f16 new=f32 window=40 "
     "causal=1"),
    "rows=2 ctx=100000 capacity=513 heads=4 kv_heads=1 head_dim=256 kv=f16 window=512 causal=1",
    // Token trees, in which a row may see nothing at all
    "batch=2 rows=6,40 ctx=40,170 heads=4 kv_heads=2 head_dim=64 kv=f16 mask=i32 causal=0,1",
    "batch=2 rows=4 ctx=4 heads=2 kv_heads=2 head_dim=64 kv=f32,f16 mask=i32 mask.batch=1",
    "rows=9 ctx=1030 heads=1 kv_heads=1 head_dim=64 kv=f16 new=f16 mask=i32 softcap=5 data=normal",
    // Several sequences; a position that is not in a buffer; scale and soft cap
    "batch=5 rows=1,12 ctx=400 heads=4 kv_heads=2 head_dim=64 kv=f16 causal=1",
    "batch=2 rows=2,12 ctx=77 heads=2 kv_heads=2 head_dim=64 kv=f16 causal=1 positions=none",
    "rows=1,20 ctx=140 heads=4 kv_heads=2 head_dim=128 kv=f16 causal=1 scale=0.5 softcap=2,50",
    "rows=1,20 ctx=140 heads=4 kv_heads=2 head_dim=64 kv=f16 q=f32,f16 causal=1 scale=-0.2",
    // Types and strides
    "rows=2,20 ctx=90 heads=4 kv_heads=2 head_dim=64 kv=f16 q=f16,bf16 out=f16 causal=1",
    ("rows=2,20 ctx=90 heads=4 kv_heads=2 head_dim=64 kv=f16 kv.layout=padded,unaligned "
     "q.layout=unaligned out.layout=padded"),
    // A bf16 cache
    "rows=1,65 ctx=1100 heads=4 kv_heads=2 head_dim=64,128,256 kv=bf16 causal=1",
    "rows=3,33 ctx=90 heads=4 kv_heads=2 head_dim=128 kv=bf16 q=f16,bf16 new=f32 causal=1",
    "rows=2,20 ctx=90 heads=4 kv_heads=2 head_dim=72 kv=bf16 kv.layout=unaligned softcap=5",
    ("rows=8,21 ctx=260 capacity=128 heads=4 kv_heads=2 head_dim=64 kv=bf16 window=100 causal=1 "
     "invariant=1"),
    // The same bits as one row at a time
    "rows=8 ctx=308,1032 heads=4 kv_heads=2 head_dim=128 kv=f32,f16 causal=1 invariant=1",
    ("rows=8,21 ctx=260 capacity=128 heads=4 kv_heads=2 head_dim=64 kv=f32,f16 window=100 causal=1 "
     "invariant=1"),
    "rows=3,20 ctx=1030 heads=2 kv_heads=1 head_dim=64,128,256 kv=f16 causal=1 invariant=1",
    ("rows=30 ctx=2070 capacity=700 heads=2 kv_heads=1 head_dim=128 kv=f16 window=600 causal=1 "
     "invariant=1"),
    "rows=12 ctx=70 heads=2 kv_heads=1 head_dim=64 kv=f16 causal=1 invariant=1",
    // More tiles of queries than a GPU takes at once, and so many that their keys are not split
    ("batch=2 rows=290 ctx=300 heads=16,88 kv_heads=8 head_dim=64 kv=f16 q=f16 causal=1 window=20 "
     "data=normal"),
    ("rows=70 ctx=1060 capacity=300 heads=128 kv_heads=128 head_dim=128,256 kv=f16 causal=1 "
     "window=24 invariant=1 data=normal"),
    // A cache that fewer rows could wrap, and these cannot
    ("rows=300 ctx=300 capacity=300 heads=2 kv_heads=1 head_dim=64 kv=f16 window=100 causal=1 "
     "positions=none invariant=1"),
    // More queries than a grid's second axis can count
    "batch=70000 rows=1 ctx=2 heads=1 kv_heads=1 head_dim=4",
    "rows=1 ctx=32768 heads=8 kv_heads=2 head_dim=128 kv=f16",
    NULL,
};

const char *const attention_bench_cases[] = {
    "rows=1 ctx=4096 heads=16 kv_heads=8 head_dim=128 kv=f16 math=fast",
    "rows=512 ctx=512 heads=4 kv_heads=2 head_dim=128 kv=f16 causal=1 math=exact,fast",
    NULL,
};
