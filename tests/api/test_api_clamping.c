// A value in a buffer that is out of range acts as the nearest one in range, and the batch says so.
// The checker gives kernels only valid ids and positions, so each variant is tried here.
#include <float.h>
#include <math.h>

#include "runtime/backend.h"
#include "support/devices.h"

enum { MAX_VALUES = 4096, DIM = 64, LAST_POSITION = 1 << 30 };

// An op, its input of one value, and the output that this decides.
typedef struct experiment {
    assay_op *op;
    assay_tensor input, output;
} experiment;

// Whether the batch clamped. Reading that clears it.
static bool submit(testbed *bed, assay_batch *batch) {
    bool clamped, again;
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    ASSERT_OK(assay_batch_read_clamped(batch, &clamped, &bed->error), &bed->error);
    ASSERT_OK(assay_batch_read_clamped(batch, &again, &bed->error), &bed->error);
    assert_false(again);
    return clamped;
}

static void set(testbed *bed, assay_tensor input, double value) {
    union {
        int32_t integer;
        float real;
    } stored = {.real = (float)value};
    if (input.type == ASSAY_I32)
        stored.integer = (int32_t)value;
    ASSERT_OK(assay_buffer_write(input.buffer, 0, &stored, sizeof stored, &bed->error),
              &bed->error);
}

static bool run_with(testbed *bed, assay_batch *batch, const experiment *self, double value,
                     float *results) {
    for (int i = 0; i < MAX_VALUES; i++)
        results[i] = -7;
    tensor_write(self->output, results);
    set(bed, self->input, value);
    bool clamped = submit(bed, batch);
    tensor_read(self->output, results);
    return clamped;
}

static void assert_acts_as(testbed *bed, const experiment *self, double wrong, double nearest) {
    const variant *variants = backend_variants(bed->device->backend, op_of((int)self->op->kind));
    assert_non_null(variants->name);
    self->op->math = ASSAY_MATH_FAST; // which every variant takes
    FOR_EACH (i, variants) {
        self->op->variant = variants[i].name;
        assay_batch *batch = testbed_batch(bed);
        if (assay_batch_add(batch, self->op) == ASSAY_ERROR_UNSUPPORTED && variants[i + 1].name)
            continue;
        float results[MAX_VALUES], expected[MAX_VALUES];
        REQUIRE(run_with(bed, batch, self, wrong, results), "%s did not report %.10g",
                variants[i].name, wrong);
        REQUIRE(!run_with(bed, batch, self, nearest, expected), "%s reported %.10g",
                variants[i].name, nearest);
        for (int64_t j = 0; j < tensor_count(self->output); j++)
            REQUIRE(results[j] == expected[j], "%s did not take %.10g for %.10g", variants[i].name,
                    wrong, nearest);
    }
}

// For an i32 input whose range is [first, last].
static void assert_range(testbed *bed, experiment self, int64_t first, int64_t last) {
    assert_acts_as(bed, &self, (double)first - 1, (double)first);
    assert_acts_as(bed, &self, INT32_MIN, (double)first);
    assert_acts_as(bed, &self, (double)last + 1, (double)last);
    assert_acts_as(bed, &self, INT32_MAX, (double)last);
}

DEVICE_TEST(embedding_clamps_ids) {
    assay_tensor plain = RANDOM_TENSOR(bed, ASSAY_Q8_0, 50, DIM), ids = VECTOR(bed, ASSAY_I32, 0);
    assay_tensor out = RANDOM_TENSOR(bed, ASSAY_F32, DIM);
    const assay_tensor tables[] = {plain, testbed_pack(bed, plain)};
    for (int i = 0; i < COUNT_OF(tables); i++) {
        assay_op *op = ASSAY_EMBEDDING(.table = tables[i], .ids = ids, .out = out);
        assert_range(bed, (experiment){op, ids, out}, 0, 49);
    }
}

DEVICE_TEST(rope_clamps_positions) {
    assay_tensor x = RANDOM_TENSOR(bed, ASSAY_F32, 2, DIM), added = VECTOR(bed, ASSAY_I32, 0);
    assay_tensor out = RANDOM_TENSOR(bed, ASSAY_F32, 2, DIM);
    assay_op *op = ASSAY_ROPE(.x = x, .positions = added, .out = out, .position = 5);
    assert_range(bed, (experiment){op, added, out}, -5, INT32_MAX - 5);

    op = ASSAY_ROPE(.x = x, .cos = RANDOM_TENSOR(bed, ASSAY_F32, 20, DIM / 2),
                    .sin = RANDOM_TENSOR(bed, ASSAY_F32, 20, DIM / 2), .positions = added,
                    .out = out, .position = 5);
    assert_range(bed, (experiment){op, added, out}, -5, 14);
}

DEVICE_TEST(kv_store_clamps_positions) {
    assay_tensor rows = RANDOM_TENSOR(bed, ASSAY_F32, 3, 1, DIM), added = VECTOR(bed, ASSAY_I32, 0);
    assay_tensor cache = RANDOM_TENSOR(bed, ASSAY_F16, 11, 1, DIM);
    assay_op *op = ASSAY_KV_STORE(.keys = rows, .values = rows, .positions = added, .position = 5,
                                  .key_cache = RANDOM_TENSOR(bed, ASSAY_F16, 11, 1, DIM),
                                  .value_cache = cache);
    assert_range(bed, (experiment){op, added, cache}, -5, LAST_POSITION - 5);

    op = ASSAY_ROPE_STORE(.q = rows, .keys = rows, .values = rows, .positions = added,
                          .position = 5, .out = RANDOM_TENSOR(bed, ASSAY_F32, 3, 1, DIM),
                          .key_cache = RANDOM_TENSOR(bed, ASSAY_F16, 11, 1, DIM),
                          .value_cache = cache);
    assert_range(bed, (experiment){op, added, cache}, -5, LAST_POSITION - 5);
}

// ---- Values that do not fit the cache ----

static void assert_reports(testbed *bed, assay_batch *batch, assay_tensor input, int64_t index,
                           float value, bool is_reported, const char *variant) {
    float values[MAX_VALUES] = {0};
    values[index] = value;
    tensor_write(input, values);
    REQUIRE(submit(bed, batch) == is_reported, "%s %s %.9g at %d", variant,
            is_reported ? "did not report" : "reported", value, (int)index);
    values[index] = 0;
    tensor_write(input, values);
}

// One value at a time, of the keys and then of the values. Position 0 is not rotated.
static void assert_reports_overflow(testbed *bed, assay_op *op, const assay_tensor *inputs,
                                    float largest) {
    const variant *variants = backend_variants(bed->device->backend, op_of((int)op->kind));
    op->math = ASSAY_MATH_FAST;
    int tried = 0;
    FOR_EACH (i, variants) {
        op->variant = variants[i].name;
        assay_batch *batch = testbed_batch(bed);
        if (assay_batch_add(batch, op) == ASSAY_ERROR_UNSUPPORTED)
            continue;
        tried++;
        for (const assay_tensor *input = inputs; input < inputs + 2; input++) {
            assert_reports(bed, batch, *input, 0, nextafterf(largest, INFINITY), true, op->variant);
            assert_reports(bed, batch, *input, tensor_count(*input) - 1, -FLT_MAX, true,
                           op->variant);
            assert_reports(bed, batch, *input, 1, 0.99F * largest, false, op->variant);
        }
        assert_reports(bed, batch, inputs[1], 2, -largest, false, op->variant);
        assert_reports(bed, batch, inputs[1], 3, INFINITY, true, op->variant);
    }
    assert_true(tried > 0);
}

static void assert_every_op_reports_overflow(testbed *bed, assay_type type, float largest,
                                             int64_t rows) {
    assay_tensor q = RANDOM_TENSOR(bed, ASSAY_F32, rows, 2, DIM);
    assay_tensor out = RANDOM_TENSOR(bed, ASSAY_F32, rows, 2, DIM);
    assay_tensor fresh[2], caches[2];
    for (int i = 0; i < 2; i++) {
        fresh[i] = RANDOM_TENSOR(bed, ASSAY_F32, rows, 2, DIM);
        caches[i] = RANDOM_TENSOR(bed, type, 16, 2, DIM);
    }
#define CACHES .key_cache = caches[0], .value_cache = caches[1]
    assay_op *const ops[] = {
        ASSAY_KV_STORE(CACHES, .keys = fresh[0], .values = fresh[1]),
        ASSAY_ROPE_STORE(CACHES, .keys = fresh[0], .values = fresh[1], .q = q, .out = out,
                         .rotary_dim = DIM / 2),
        ASSAY_ATTENTION(CACHES, .new_keys = fresh[0], .new_values = fresh[1], .q = q, .out = out,
                        .causal = true),
    };
    for (int i = 0; i < COUNT_OF(ops); i++)
        assert_reports_overflow(bed, ops[i], fresh, largest);
}

DEVICE_TEST(a_value_beyond_the_range_of_the_cache_is_reported) {
    assert_every_op_reports_overflow(bed, ASSAY_F16, 65504, 1);
    assert_every_op_reports_overflow(bed, ASSAY_F16, 65504, 9);
    assert_every_op_reports_overflow(bed, ASSAY_BF16, 0x1.fep127F, 2);
}

DEVICE_TEST(attention_clamps_positions_to_what_the_cache_can_hold) {
    enum { CAPACITY = 300 };
    assay_tensor cache = RANDOM_TENSOR(bed, ASSAY_F16, CAPACITY, 1, DIM);
    assay_tensor added = VECTOR(bed, ASSAY_I32, 0);
    for (int64_t rows = 1; rows <= 20; rows += 19) {
        assay_tensor q = RANDOM_TENSOR(bed, ASSAY_F32, rows, 2, DIM);
        assay_tensor fresh = RANDOM_TENSOR(bed, ASSAY_F32, rows, 1, DIM);
        assay_tensor out = RANDOM_TENSOR(bed, ASSAY_F32, rows, 2, DIM);
#define ATTENTION(...)                                                                             \
    (experiment){ASSAY_ATTENTION(.q = q, .key_cache = cache, .value_cache = cache, .out = out,     \
                                 .positions = added, .position = 5, __VA_ARGS__),                  \
                 added, out}
        assert_range(bed, ATTENTION(.causal = true), -5, CAPACITY - rows - 5);
        assert_range(bed, ATTENTION(.new_keys = fresh, .new_values = fresh), -5, CAPACITY - 5);
        assert_range(bed, ATTENTION(.window = 100), -5, LAST_POSITION - 5);
    }
}

DEVICE_TEST(sample_clamps_uniform_numbers) {
    assay_tensor logits = RANDOM_TENSOR(bed, ASSAY_F32, 3000), u = VECTOR(bed, ASSAY_F32, 0);
    assay_tensor token = VECTOR(bed, ASSAY_I32, 0);
    for (int64_t top_k = 0; top_k <= 40; top_k += 40) {
        experiment self = {ASSAY_SAMPLE(.logits = logits, .uniform = u, .token = token,
                                        .top_k = top_k, .temperature = 1),
                           u, token};
        assert_acts_as(bed, &self, -0.5, 0);
        assert_acts_as(bed, &self, NAN, 0);
        assert_acts_as(bed, &self, 1.001, 1);
        assert_acts_as(bed, &self, INFINITY, 1);
    }
}

DEVICE_TEST(a_row_with_every_logit_masked_gives_token_zero) {
    const float values[2][3] = {{-INFINITY, NAN, -INFINITY}, {-INFINITY, NAN, 2}};
    assay_tensor logits = testbed_matrix(bed, ASSAY_F32, 2, 3, values[0]);
    for (int i = 0; i < 4; i++) {
        assay_tensor token = VECTOR(bed, ASSAY_I32, 9, 9), ids = VECTOR(bed, ASSAY_I32, 9, 9, 9, 9);
        assay_tensor shares = RANDOM_TENSOR(bed, ASSAY_F32, 2, 2);
        assay_batch *batch = testbed_batch(bed);
        assay_batch_add(batch, ASSAY_SAMPLE(.logits = logits, .token = token, .u = 1,
                                            .ids = ASSAY_TENSOR(ids.buffer, ASSAY_I32, 2, 2),
                                            .probabilities = shares, .top_k = i & 2,
                                            .temperature = (float)(i & 1)));
        assert_true(submit(bed, batch));
        ASSERT_TENSOR(token, ((const float[]){0, 2}), 0);
        ASSERT_TENSOR(ids, ((const float[]){-1, -1, 2, -1}), 0);
        ASSERT_TENSOR(shares, ((const float[]){0, 0, 1, 0}), 2e-6);
    }
}

// The three best tie, so u = 0.5 draws the second of them, and u = 1 the third.
DEVICE_TEST(an_infinite_logit_counts_as_the_largest_float) {
    enum { VOCAB = 5000 };
    static float values[VOCAB];
    testbed_random(bed, values, VOCAB);
    values[7] = FLT_MAX;
    values[2000] = values[VOCAB - 1] = INFINITY;
    assay_tensor logits = testbed_vector(bed, ASSAY_F32, values, VOCAB);
    for (int i = 0; i < 4; i++) {
        assay_tensor token = VECTOR(bed, ASSAY_I32, 0), shares = RANDOM_TENSOR(bed, ASSAY_F32, 4);
        RUN(bed, ASSAY_SAMPLE(.logits = logits, .token = token, .probabilities = shares,
                              .top_k = i & 2 ? 40 : 0, .temperature = 1, .u = i & 1 ? 1 : 0.5F));
        ASSERT_TENSOR(token, ((const float[]){i & 1 ? VOCAB - 1 : 2000}), 0);
        ASSERT_TENSOR(shares, ((const float[]){1 / 3.0F, 1 / 3.0F, 1 / 3.0F, 0}), 2e-6);
    }
}

DEVICE_TEST(a_report_lasts_until_it_is_read) {
    assay_tensor ids = VECTOR(bed, ASSAY_I32, 4), out = RANDOM_TENSOR(bed, ASSAY_F32, DIM);
    const assay_op *op =
        ASSAY_EMBEDDING(.table = RANDOM_TENSOR(bed, ASSAY_F32, 4, DIM), .ids = ids, .out = out);
    ASSERT_FAILS(assay_run(bed->device, op, &bed->error), &bed->error, ASSAY_ERROR_ARGUMENT,
                 "embedding met a value that was out of range");

    assay_batch *batch = testbed_batch(bed), *other = testbed_batch(bed);
    assay_batch_add(batch, op);
    assay_batch_add(other, op);
    ASSERT_OK(assay_batch_submit(batch, &bed->error), &bed->error);
    set(bed, ids, 3);
    assert_false(submit(bed, other));
    assert_true(submit(bed, batch));
    assert_false(submit(bed, batch));
    ASSERT_FAILS(assay_batch_read_clamped(batch, NULL, &bed->error), &bed->error,
                 ASSAY_ERROR_ARGUMENT, "clamped is NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(embedding_clamps_ids),
        cmocka_unit_test(rope_clamps_positions),
        cmocka_unit_test(kv_store_clamps_positions),
        cmocka_unit_test(a_value_beyond_the_range_of_the_cache_is_reported),
        cmocka_unit_test(attention_clamps_positions_to_what_the_cache_can_hold),
        cmocka_unit_test(sample_clamps_uniform_numbers),
        cmocka_unit_test(a_row_with_every_logit_masked_gives_token_zero),
        cmocka_unit_test(an_infinite_logit_counts_as_the_largest_float),
        cmocka_unit_test(a_report_lasts_until_it_is_read),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
