// kv_store and attention together, as an engine uses them: however a sequence is cut into calls,
// and however its cache is laid out, each row gets the same result.
#include <math.h>

#include "support/devices.h"

enum {
    HEADS = 4,
    KV_HEADS = 2,
    DIM = 64,
    ROW_VALUES = HEADS * DIM,
    LENGTH = 1050,
    MOST_ROWS = 100
};

// Queries, keys and values for every position, and how they are attended to.
typedef struct sequence {
    testbed *bed;
    assay_tensor q, keys, values, out;
    assay_tensor key_cache, value_cache;
    int64_t window, max_capacity;
    bool mostly_short;
    assay_math math;
    bool invariant;
    bool beside; // the new rows are passed to attention, and stored after it
} sequence;

static sequence random_sequence(testbed *bed) {
    return (sequence){bed, RANDOM_TENSOR(bed, ASSAY_F32, LENGTH, HEADS, DIM),
                      RANDOM_TENSOR(bed, ASSAY_F32, LENGTH, KV_HEADS, DIM),
                      RANDOM_TENSOR(bed, ASSAY_F32, LENGTH, KV_HEADS, DIM),
                      RANDOM_TENSOR(bed, ASSAY_F32, MOST_ROWS, HEADS, DIM)};
}

static assay_tensor rows_of(assay_tensor tensor, int64_t first, int64_t count) {
    tensor.offset = assay_type_bytes(tensor.type, (size_t)(first * tensor.shape[1] * DIM));
    tensor.shape[0] = count;
    return tensor;
}

static assay_tensor poisoned(assay_tensor tensor) {
    static float nans[LENGTH * ROW_VALUES];
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        nans[i] = NAN;
    tensor_write(tensor, nans);
    return tensor;
}

static assay_tensor empty_cache(testbed *bed, assay_type type, int64_t capacity, int64_t heads) {
    size_t bytes = assay_type_bytes(type, (size_t)(capacity * heads * DIM));
    return poisoned(ASSAY_TENSOR(testbed_buffer(bed, bytes), type, capacity, heads, DIM));
}

static sequence with_cache(sequence self, assay_type type, int64_t capacity) {
    self.key_cache = empty_cache(self.bed, type, capacity, KV_HEADS);
    self.value_cache = empty_cache(self.bed, type, capacity, KV_HEADS);
    return self;
}

static void store(const sequence *self, int64_t first, int64_t count) {
    RUN(self->bed,
        ASSAY_KV_STORE(.keys = rows_of(self->keys, first, count),
                       .values = rows_of(self->values, first, count), .key_cache = self->key_cache,
                       .value_cache = self->value_cache, .position = first));
}

// Stores what the cache would hold after `length` positions.
static void store_up_to(const sequence *self, int64_t length) {
    int64_t count = min_i64(length, self->key_cache.shape[0]);
    store(self, length - count, count);
}

// Takes rows [first, first + count) in one call, and leaves their results in `self->out`.
static assay_tensor advance(const sequence *self, int64_t first, int64_t count) {
    assay_tensor out = poisoned(rows_of(self->out, 0, count)), none = {0};
    if (!self->beside)
        store(self, first, count);
    RUN(self->bed,
        ASSAY_ATTENTION(.q = rows_of(self->q, first, count), .key_cache = self->key_cache,
                        .value_cache = self->value_cache,
                        .new_keys = self->beside ? rows_of(self->keys, first, count) : none,
                        .new_values = self->beside ? rows_of(self->values, first, count) : none,
                        .positions = HOST_INTEGERS((int32_t)first), .out = out,
                        .window = self->window, .causal = true, .max_capacity = self->max_capacity,
                        .mostly_short = self->mostly_short, .op.math = self->math,
                        .op.invariant = self->invariant));
    int64_t kept = min_i64(count, self->key_cache.shape[0]);
    if (self->beside)
        store(self, first + count - kept, kept);
    return out;
}

// ---- Same bits ----

static void assert_same_bits(const sequence *self, const float *first, const float *second,
                             int64_t rows, int64_t earlier) {
    for (int64_t i = 0; i < rows * ROW_VALUES; i++)
        REQUIRE(first[i] == second[i] && signbit(first[i]) == signbit(second[i]),
                "%d rows after %d, %s cache, math %d, beside %d: value %d is %.9g, then %.9g",
                (int)rows, (int)earlier, assay_type_name(self->key_cache.type), self->math,
                self->beside, (int)i, (double)first[i], (double)second[i]);
}

// The single rows always find their keys in the cache, as a decode step does.
static void assert_same_as_alone(sequence self, int64_t earlier, int64_t rows) {
    static float alone[MOST_ROWS * ROW_VALUES], together[MOST_ROWS * ROW_VALUES];
    store_up_to(&self, earlier);
    for (int64_t row = 0; row < rows; row++)
        tensor_read(advance(&self, earlier + row, 1), alone + row * ROW_VALUES);
    for (int beside = 0; beside < 2; beside++) {
        self = with_cache(self, self.key_cache.type, self.key_cache.shape[0]);
        self.beside = beside;
        store_up_to(&self, earlier);
        tensor_read(advance(&self, earlier, rows), together);
        assert_same_bits(&self, alone, together, rows, earlier);
    }
}

static void assert_rows_are_independent(sequence self, int64_t rows) {
    for (assay_type type = ASSAY_F32; type <= ASSAY_F16; type++) {
        for (self.math = ASSAY_MATH_EXACT; self.math <= ASSAY_MATH_FAST; self.math++) {
            self.window = 0;
            assert_same_as_alone(with_cache(self, type, LENGTH), 300, rows);
            assert_same_as_alone(with_cache(self, type, LENGTH), 1024, rows);
            self.window = 300; // the rows wrap, and cross a multiple of any likely tile
            assert_same_as_alone(with_cache(self, type, 341), 1020, rows);
        }
    }
}

DEVICE_TEST(invariant_rows_have_the_bits_of_single_ones) {
    sequence self = random_sequence(bed);
    self.invariant = true;
    assert_rows_are_independent(self, 8);
    assert_rows_are_independent(self, 21);
}

DEVICE_TEST(so_have_up_to_eight_that_are_not_invariant) {
    assert_rows_are_independent(random_sequence(bed), 8);
}

DEVICE_TEST(a_small_cache_has_the_bits_of_the_one_that_it_may_grow_to) {
    enum { LIMIT = 16384, EARLIER = 300, ROWS = 21 };
    static float whole[ROWS * ROW_VALUES], small[ROWS * ROW_VALUES];
    sequence self = random_sequence(bed);
    self.math = ASSAY_MATH_FAST;
    for (int i = 0; i < 4; i++) {
        int64_t rows = i & 1 ? ROWS : 1;
        self.mostly_short = i & 2;
        for (int grows = 0; grows < 2; grows++) {
            int64_t capacity = grows ? EARLIER + rows : LIMIT;
            size_t bytes = assay_type_bytes(ASSAY_F16, (size_t)capacity * KV_HEADS * DIM);
            self.key_cache = self.value_cache =
                ASSAY_TENSOR(testbed_buffer(bed, bytes), ASSAY_F16, capacity, KV_HEADS, DIM);
            self.value_cache.buffer = testbed_buffer(bed, bytes);
            self.max_capacity = grows ? LIMIT : 0;
            store_up_to(&self, EARLIER);
            tensor_read(advance(&self, EARLIER, rows), grows ? small : whole);
        }
        assert_same_bits(&self, whole, small, rows, EARLIER);
    }
}

// The same inputs each time, since a new testbed draws the same numbers.
static void attend_with_threads(const char *id, int threads, float *results) {
    testbed bed = {0};
    bed.device = assay_device_open(ASSAY_DEVICE(.id = id, .threads = threads), &bed.error);
    REQUIRE(bed.device, "%s", bed.error.message);
    sequence self = with_cache(random_sequence(&bed), ASSAY_F16, LENGTH);
    store_up_to(&self, 1000);
    tensor_read(advance(&self, 1000, 40), results);
    tensor_read(advance(&self, 1040, 2), results + (int64_t)40 * ROW_VALUES);
    testbed_clear(&bed);
    assay_device_close(bed.device);
}

DEVICE_TEST(the_number_of_threads_does_not_matter) {
    if (!bed->is_cpu)
        skip();
    static float one[42 * ROW_VALUES], three[42 * ROW_VALUES];
    attend_with_threads(bed->id, 1, one);
    attend_with_threads(bed->id, 3, three);
    assert_memory_equal(one, three, sizeof one);
}

// ---- Layouts of the cache ----

enum { WINDOW = 40 };

// Two right results may be summed in different orders. One key of 40 is worth far more than this.
#define TOLERANCE 1e-5

static void advance_both(const sequence *self, const sequence *linear, int64_t first,
                         int64_t count) {
    static float expected[MOST_ROWS * ROW_VALUES];
    tensor_read(advance(linear, first, count), expected);
    ASSERT_TENSOR(advance(self, first, count), expected, TOLERANCE);
}

static sequence windowed_sequence(testbed *bed) {
    sequence self = random_sequence(bed);
    self.window = WINDOW;
    return self;
}

DEVICE_TEST(a_ring_equals_a_linear_cache) {
    sequence self = windowed_sequence(bed);
    for (assay_type type = ASSAY_F32; type <= ASSAY_F16; type++) {
        sequence linear = with_cache(self, type, LENGTH);
        sequence ring = with_cache(self, type, WINDOW + 12 - 1);
        for (int64_t first = 0; first < 120; first += 12) // 48 to 59 and 96 to 107 wrap
            advance_both(&ring, &linear, first, 12);
        for (int64_t first = 120; first < 160; first++)
            advance_both(&ring, &linear, first, 1);
    }
}

DEVICE_TEST(a_prompt_may_be_longer_than_the_window) {
    sequence self = windowed_sequence(bed);
    for (int beside = 0; beside < 2; beside++) {
        sequence linear = with_cache(self, ASSAY_F16, LENGTH);
        sequence ring = with_cache(self, ASSAY_F16, WINDOW - 1 + (beside ? 0 : MOST_ROWS));
        ring.beside = beside;
        advance_both(&ring, &linear, 0, MOST_ROWS);
        advance_both(&ring, &linear, MOST_ROWS, MOST_ROWS);
        advance_both(&ring, &linear, 2 * (int64_t)MOST_ROWS, 1);
    }
}

// The linear cache never sees the draft, whose rows wrap and are then rejected.
DEVICE_TEST(a_ring_can_be_rolled_back_after_a_wrap) {
    sequence self = windowed_sequence(bed), draft = windowed_sequence(bed);
    sequence linear = with_cache(self, ASSAY_F16, LENGTH);
    sequence ring = with_cache(self, ASSAY_F16, WINDOW + 8 - 1);
    store_up_to(&linear, 90);
    store_up_to(&ring, 90);
    draft.key_cache = ring.key_cache;
    draft.value_cache = ring.value_cache;
    advance(&draft, 90, 8);
    advance_both(&ring, &linear, 90, 1);
    advance_both(&ring, &linear, 91, 8);
}

// Each slot has all of its keys and then its values; or each head has its key and then its value.
DEVICE_TEST(keys_and_values_may_interleave_in_one_buffer) {
    enum { CAPACITY = 60, SLOT_VALUES = 2 * KV_HEADS * DIM };
    sequence self = windowed_sequence(bed);
    for (int64_t by_head = 0; by_head < 2; by_head++) {
        sequence linear = with_cache(self, ASSAY_F16, LENGTH);
        self.key_cache = self.value_cache = (assay_tensor){
            .buffer = empty_cache(bed, ASSAY_F16, CAPACITY, 2 * (int64_t)KV_HEADS).buffer,
            .type = ASSAY_F16,
            .shape = {CAPACITY, KV_HEADS, DIM},
            .strides = {SLOT_VALUES, (1 + by_head) * DIM, 1},
        };
        self.value_cache.offset = assay_type_bytes(ASSAY_F16, by_head ? DIM : SLOT_VALUES / 2);
        for (int64_t first = 0; first < 80; first += 16)
            advance_both(&self, &linear, first, 16);
        advance_both(&self, &linear, 80, 1);
    }
}

// ---- Several sequences ----

// With as many rows as sequences, a mistake of one axis for the other would not be refused.
enum { SEQUENCES = 3, ROWS = SEQUENCES, SLOTS = 50 };

// Sequences [first, first + count) of a tensor of four axes.
static assay_tensor sequences_of(assay_tensor tensor, int64_t first, int64_t count) {
    tensor.offset =
        assay_type_bytes(tensor.type, (size_t)(first * tensor.shape[1] * tensor.shape[2] * DIM));
    tensor.shape[0] = count;
    return tensor;
}

DEVICE_TEST(one_buffer_places_several_sequences_for_every_op) {
    static const float starts[SEQUENCES] = {40, 0, 17};
    assay_tensor at = testbed_vector(bed, ASSAY_I32, starts, SEQUENCES);
    assay_tensor x = RANDOM_TENSOR(bed, ASSAY_F32, SEQUENCES, ROWS, KV_HEADS, DIM);
    assay_tensor keys = RANDOM_TENSOR(bed, ASSAY_F32, SEQUENCES, SLOTS, KV_HEADS, DIM);
    assay_tensor values = RANDOM_TENSOR(bed, ASSAY_F32, SEQUENCES, SLOTS, KV_HEADS, DIM);
    assay_tensor turned = RANDOM_TENSOR(bed, ASSAY_F32, SEQUENCES, ROWS, KV_HEADS, DIM);
    assay_tensor out = RANDOM_TENSOR(bed, ASSAY_F32, SEQUENCES, ROWS, KV_HEADS, DIM);

    // Each alone, with the new rows beside the cache, so that it is left as it was.
    for (int i = 0; i < SEQUENCES; i++) {
        assay_tensor own = sequences_of(x, i, 1), q = sequences_of(turned, i, 1);
        RUN(bed, ASSAY_ROPE(.x = own, .position = (int64_t)starts[i], .out = q));
        RUN(bed, ASSAY_ATTENTION(.q = q, .key_cache = sequences_of(keys, i, 1),
                                 .value_cache = sequences_of(values, i, 1), .new_keys = q,
                                 .new_values = own, .position = (int64_t)starts[i], .causal = true,
                                 .out = sequences_of(out, i, 1)));
    }
    static float expected[SEQUENCES * ROWS * KV_HEADS * DIM];
    tensor_read(out, expected);

    RUN(bed, ASSAY_ROPE(.x = x, .positions = ASSAY_TENSOR(at.buffer, ASSAY_I32, SEQUENCES, 1),
                        .out = poisoned(turned)));
    RUN(bed, ASSAY_KV_STORE(.keys = turned, .values = x, .positions = at, .key_cache = keys,
                            .value_cache = values));
    RUN(bed, ASSAY_ATTENTION(.q = turned, .key_cache = keys, .value_cache = values, .positions = at,
                             .causal = true, .out = poisoned(out)));
    ASSERT_TENSOR(out, expected, TOLERANCE);
}

// ---- Sinks and the log-sum-exp ----

typedef struct weighed {
    float out[ROW_VALUES], lse[HEADS];
} weighed;

// One row over the keys [first, first + count).
static weighed attend_to(const sequence *self, int64_t first, int64_t count, assay_tensor sinks) {
    assay_tensor out = poisoned(rows_of(self->out, 0, 1));
    assay_tensor lse = poisoned(RANDOM_TENSOR(self->bed, ASSAY_F32, HEADS));
    RUN(self->bed,
        ASSAY_ATTENTION(.q = rows_of(self->q, 0, 1), .key_cache = rows_of(self->keys, first, count),
                        .value_cache = rows_of(self->values, first, count), .position = count - 1,
                        .sinks = sinks, .out = out, .lse = lse));
    weighed result;
    tensor_read(out, result.out);
    tensor_read(lse, result.lse);
    return result;
}

DEVICE_TEST(results_over_different_keys_merge_by_their_log_sum_exp) {
    sequence self = random_sequence(bed);
    assay_tensor sinks = RANDOM_TENSOR(bed, ASSAY_F32, HEADS),
                 none = RANDOM_TENSOR(bed, ASSAY_F32, HEADS);
    tensor_write(sinks, (const float[HEADS]){4, -INFINITY, 300, -300});
    tensor_write(none, (const float[HEADS]){-INFINITY, -INFINITY, -INFINITY, -INFINITY});
    weighed whole = attend_to(&self, 0, 150, sinks);
    weighed early = attend_to(&self, 0, 70, sinks), late = attend_to(&self, 70, 80, none);
    for (int i = 0; i < ROW_VALUES; i++) {
        float own = expf(early.lse[i / DIM] - whole.lse[i / DIM]);
        float other = expf(late.lse[i / DIM] - whole.lse[i / DIM]);
        REQUIRE(fabsf(own + other - 1) < 1e-4 &&
                    fabsf(own * early.out[i] + other * late.out[i] - whole.out[i]) < 1e-5,
                "value %d: shares of %g and %g do not give %g", i, (double)own, (double)other,
                (double)whole.out[i]);
    }
    REQUIRE(whole.lse[0] > 4 && fabsf(whole.lse[2] - 300) < 1e-4, "the sinks are not in the sum");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(invariant_rows_have_the_bits_of_single_ones),
        cmocka_unit_test(so_have_up_to_eight_that_are_not_invariant),
        cmocka_unit_test(a_small_cache_has_the_bits_of_the_one_that_it_may_grow_to),
        cmocka_unit_test(the_number_of_threads_does_not_matter),
        cmocka_unit_test(a_ring_equals_a_linear_cache),
        cmocka_unit_test(a_prompt_may_be_longer_than_the_window),
        cmocka_unit_test(a_ring_can_be_rolled_back_after_a_wrap),
        cmocka_unit_test(keys_and_values_may_interleave_in_one_buffer),
        cmocka_unit_test(one_buffer_places_several_sequences_for_every_op),
        cmocka_unit_test(results_over_different_keys_merge_by_their_log_sum_exp),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
