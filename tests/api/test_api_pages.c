// kv_store and attention over a cache in pages, as an engine for many sequences uses them. The
// harness checks their values; these are the promises that no single case can show.
#include <math.h>
#include <string.h>

#include "base/hash.h"
#include "support/devices.h"

enum { HEADS = 2, DIM = 64, ROW_VALUES = HEADS * DIM, PAGE = 16, PAGES = 96 };
enum { TEXTS = 4, LONGEST = 1200, MOST_PAGES = LONGEST / PAGE, SHARED_PAGES = 2 };
enum { NEW_ROWS = 20, STEP_ROWS = TEXTS * NEW_ROWS + 3 }; // the last of each text are attended to
enum { POOL_VALUES = PAGES * PAGE * DIM };

// The first text crosses the widest cut of any kernel, and the second begins as it does.
static const int text_lengths[TEXTS] = {1035, 60, NEW_ROWS, 140};

typedef struct setting {
    assay_type cache;
    assay_math math;
    bool invariant;
    int64_t window;
} setting;

typedef struct server {
    testbed *bed;
    setting setting;
    assay_tensor caches[2], q, keys, values, out;
    float (
        *texts)[LONGEST][ROW_VALUES]; // a position's q, whose two heads are its key and value too
    int32_t table[TEXTS][MOST_PAGES], lengths[TEXTS], ends[TEXTS];
    int table_width;
    float results[TEXTS][NEW_ROWS][ROW_VALUES], padding[ROW_VALUES];
} server;

static assay_tensor integers(int32_t *values, int64_t count) {
    return (assay_tensor){.host = values, .type = ASSAY_I32, .shape = {count}};
}

static assay_tensor shaped(assay_tensor tensor, int64_t batch, int64_t rows) {
    tensor.shape[0] = batch;
    tensor.shape[1] = rows;
    return tensor;
}

static void fill_with_nans(assay_tensor tensor) {
    static float nans[POOL_VALUES];
    for (int i = 0; i < POOL_VALUES; i++)
        nans[i] = NAN;
    tensor_write(tensor, nans);
}

typedef struct step {
    int first_text, texts;
    int counts[TEXTS]; // of new rows
    bool has_ends, only_stores;
    int false_length, false_end; // given for the first text, if not 0
} step;

// Returns whether the flag was raised.
static bool run_step(server *self, step next) {
    static float q[LONGEST][ROW_VALUES], sides[2][LONGEST][DIM];
    int32_t lengths[TEXTS] = {0};
    int rows = 0;
    for (int i = 0; i < next.texts; i++) {
        int text = next.first_text + i;
        for (int row = 0; row < next.counts[i]; row++, rows++) {
            const float *own = self->texts[text][self->lengths[text]++];
            memcpy(q[rows], own, sizeof *q);
            memcpy(sides[0][rows], own, sizeof **sides);
            memcpy(sides[1][rows], own + DIM, sizeof **sides);
        }
        lengths[i] = self->lengths[text];
        self->ends[i] = rows;
    }
    lengths[0] = next.false_length ? next.false_length : lengths[0];
    self->ends[0] = next.false_end ? next.false_end : self->ends[0];
    int64_t batch = next.has_ends ? 1 : next.texts, each = next.has_ends ? STEP_ROWS : rows / batch;
    assay_tensor keys = shaped(self->keys, batch, each), values = shaped(self->values, batch, each);
    assay_tensor queries = shaped(self->q, batch, each), out = shaped(self->out, batch, each);
    tensor_write(keys, sides[0][0]);
    tensor_write(values, sides[1][0]);

    assay_tensor table = {.host = self->table[next.first_text],
                          .type = ASSAY_I32,
                          .shape = {next.texts, self->table_width},
                          .strides = {MOST_PAGES, 1}};
    assay_tensor ends = next.has_ends ? integers(self->ends, next.texts) : (assay_tensor){0};
    assay_batch *ops = assay_batch_new(self->bed->device);
    assay_batch_add(ops,
                    ASSAY_KV_STORE(.keys = keys, .values = values, .key_cache = self->caches[0],
                                   .value_cache = self->caches[1], .ends = ends,
                                   .lengths = integers(lengths, next.texts), .page_table = table));
    if (!next.only_stores) {
        tensor_write(queries, q[0]);
        fill_with_nans(out);
        assay_batch_add(
            ops, ASSAY_ATTENTION(.q = queries, .key_cache = self->caches[0], .out = out,
                                 .value_cache = self->caches[1], .ends = ends, .page_table = table,
                                 .lengths = integers(lengths, next.texts), .causal = true,
                                 .window = self->setting.window, .op.math = self->setting.math,
                                 .op.invariant = self->setting.invariant));
    }
    bool clamped;
    assay_error *error = &self->bed->error;
    ASSERT_OK(assay_batch_submit(ops, error), error);
    ASSERT_OK(assay_batch_read_clamped(ops, &clamped, error), error);
    assay_batch_free(ops);
    if (next.only_stores)
        return clamped;

    tensor_read(out, q[0]);
    memcpy(self->padding, q[batch * each - 1], sizeof self->padding);
    for (int i = 0, row = 0; i < next.texts; row += next.counts[i++]) {
        int text = next.first_text + i;
        int first = self->lengths[text] - next.counts[i] - (text_lengths[text] - NEW_ROWS);
        memcpy(self->results[text] + first, q[row], (size_t)next.counts[i] * sizeof *q);
    }
    return clamped;
}

// All but the new rows are in the cache, and the rest of it is NaNs. A `stride` of 1 keeps the
// pages in order and unshared.
static server *start_server(testbed *bed, setting setting, int stride) {
    server *self = testbed_memory(bed, 1, sizeof *self);
    self->bed = bed;
    self->setting = setting;
    self->table_width = stride == 1 ? (int)ceil_div(text_lengths[0], PAGE) : MOST_PAGES;
    self->texts = testbed_memory(bed, TEXTS, sizeof *self->texts);
    for (int i = 0; i < 2; i++) {
        assay_buffer *pool = testbed_buffer(bed, assay_type_bytes(setting.cache, POOL_VALUES));
        fill_with_nans(self->caches[i] = ASSAY_TENSOR(pool, setting.cache, PAGES, PAGE, 1, DIM));
    }
    assay_tensor *rows[] = {&self->keys, &self->values, &self->q, &self->out};
    for (int i = 0; i < COUNT_OF(rows); i++)
        *rows[i] = ASSAY_TENSOR(testbed_buffer(bed, sizeof *self->texts), ASSAY_F32, 1, LONGEST,
                                i < 2 ? 1 : HEADS, DIM);
    memset(self->table, 0xff, sizeof self->table);
    for (int text = 0, used = 1; text < TEXTS; text++) {
        for (int i = 0; i < text_lengths[text] * ROW_VALUES; i++) {
            uint64_t source =
                text == 1 && i < SHARED_PAGES * PAGE * ROW_VALUES ? 0 : (uint64_t)text;
            self->texts[text][i / ROW_VALUES][i % ROW_VALUES] =
                0.5F * random_normal(random_at(source, (uint64_t)i));
        }
        int shared = text == 1 && stride > 1 ? SHARED_PAGES : 0;
        for (int i = 0; i * PAGE < text_lengths[text]; i++)
            self->table[text][i] = i < shared ? self->table[0][i] : used++ * stride % PAGES;
        self->lengths[text] = shared * PAGE;
        int count = text_lengths[text] - NEW_ROWS - self->lengths[text];
        if (count > 0)
            assert_false(run_step(self, (step){text, 1, {count}, .only_stores = true}));
    }
    return self;
}

static void assert_same_results(const server *self, const server *other, int text, int rows) {
    for (int i = 0; i < rows * ROW_VALUES; i++) {
        float own = self->results[text][i / ROW_VALUES][i % ROW_VALUES];
        float theirs = other->results[text][i / ROW_VALUES][i % ROW_VALUES];
        REQUIRE(own == theirs && signbit(own) == signbit(theirs),
                "%s cache, text %d, value %d: %.9g, and %.9g", assay_type_name(self->setting.cache),
                text, i, (double)own, (double)theirs);
    }
}

static const setting usual = {ASSAY_BF16, ASSAY_MATH_FAST};

// A prompt beside decoding rows; a few rows of each; and one of each.
static const step steps[] = {{0, TEXTS, {1, 12, 1, 3}, .has_ends = true},
                             {0, TEXTS, {2, 2, 2, 2}},
                             {0, TEXTS, {1, 1, 1, 1}}};

DEVICE_TEST(an_invariant_row_depends_on_nothing_but_its_own_text) {
    const setting settings[] = {{ASSAY_BF16, ASSAY_MATH_FAST, .invariant = true},
                                {ASSAY_F8_E4M3, ASSAY_MATH_FAST, .invariant = true, .window = 50},
                                {ASSAY_BF16, ASSAY_MATH_EXACT, .invariant = true}};
    for (int i = 0; i < COUNT_OF(settings); i++) {
        server *alone = start_server(bed, settings[i], 1),
               *mixed = start_server(bed, settings[i], 35);
        for (int text = 0; text < TEXTS; text++)
            for (int row = 0; row < NEW_ROWS; row += text ? NEW_ROWS : 1)
                assert_false(run_step(alone, (step){text, 1, {text ? NEW_ROWS : 1}}));
        for (int j = 0; j < COUNT_OF(steps); j++)
            assert_false(run_step(mixed, steps[j]));
        assert_false(run_step(mixed, (step){0, TEXTS, {16, 0, 16, 0}, .has_ends = true}));
        assert_false(run_step(mixed, (step){1, 3, {5, 0, 14}, .has_ends = true}));
        for (int text = 0; text < TEXTS; text++)
            assert_same_results(alone, mixed, text, NEW_ROWS);
        testbed_clear(bed);
    }
}

DEVICE_TEST(a_nan_stays_in_its_own_sequence) {
    for (int spoilt = 0; spoilt < TEXTS; spoilt += 3) {
        server *clean = start_server(bed, usual, 35), *other = start_server(bed, usual, 35);
        for (int i = 0; i < ROW_VALUES; i++)
            other->texts[spoilt][text_lengths[spoilt] - NEW_ROWS][i] = NAN;
        for (int i = 0; i < COUNT_OF(steps); i++) {
            assert_false(run_step(clean, steps[i]));
            assert_false(run_step(other, steps[i]));
        }
        for (int text = 0; text < TEXTS; text++)
            if (text != spoilt)
                assert_same_results(clean, other, text, NEW_ROWS);
        testbed_clear(bed);
    }
}

static uint64_t hash_caches(const server *self) {
    static char bytes[2 * POOL_VALUES];
    uint64_t hash = HASH_START;
    for (int i = 0; i < 2; i++) {
        assay_error *error = &self->bed->error;
        ASSERT_OK(assay_buffer_read(self->caches[i].buffer, 0, bytes, sizeof bytes, error), error);
        hash = hash_bytes(hash, bytes, sizeof bytes);
    }
    return hash;
}

DEVICE_TEST(idle_sequences_and_padding_touch_nothing_and_get_zeros) {
    server *self = start_server(bed, usual, 35);
    uint64_t before = hash_caches(self);
    assert_false(run_step(self, (step){0, TEXTS, {0}, .has_ends = true}));
    assert_true(hash_caches(self) == before);
    for (int i = 0; i < ROW_VALUES; i++)
        assert_true(self->padding[i] == 0);
}

DEVICE_TEST(a_bad_page_or_length_is_flagged_and_spoils_no_other_sequence) {
    const struct {
        int column, page, length;
    } faults[] = {{3, PAGES},
                  {63, -1},
                  {63, INT32_MAX},
                  {.length = -5},
                  {.length = INT32_MAX},
                  {.length = LONGEST + 1}};
    for (int i = 0; i < COUNT_OF(steps); i += 2) {
        server *clean = start_server(bed, usual, 35), *other = start_server(bed, usual, 35);
        server start = *other;
        assert_false(run_step(clean, steps[i]));
        for (int j = 0; j < COUNT_OF(faults); j++) {
            *other = start;
            step next = steps[i];
            next.false_length = faults[j].length;
            if (faults[j].page)
                other->table[0][faults[j].column] = faults[j].page;
            if (faults[j].length == LONGEST + 1) // a store takes that for a ring, and wraps
                other->table[0][0] = other->table[0][63];
            REQUIRE(run_step(other, next), "fault %d was not flagged in step %d", j, i);
            for (int k = ROW_VALUES; k < TEXTS * ROW_VALUES; k++) // the cuts may have moved
                assert_true(fabsf(other->results[k / ROW_VALUES][0][k % ROW_VALUES] -
                                  clean->results[k / ROW_VALUES][0][k % ROW_VALUES]) < 0.02F);
        }
        testbed_clear(bed);
    }
}

// Nothing is promised of the results, but a sanitizer would see a stray access.
DEVICE_TEST(ends_that_fall_stay_in_bounds) {
    for (int end = -3; end < 3 * STEP_ROWS; end += STEP_ROWS - 2) {
        step next = steps[0];
        next.false_end = end;
        bool clamped = run_step(start_server(bed, usual, 35), next);
        assert_true(clamped || end <= STEP_ROWS);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_invariant_row_depends_on_nothing_but_its_own_text),
        cmocka_unit_test(a_nan_stays_in_its_own_sequence),
        cmocka_unit_test(idle_sequences_and_padding_touch_nothing_and_get_zeros),
        cmocka_unit_test(a_bad_page_or_length_is_flagged_and_spoils_no_other_sequence),
        cmocka_unit_test(ends_that_fall_stay_in_bounds),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
