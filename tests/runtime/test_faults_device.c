// A device whose memory runs out, and the memory of a process that goes on for long.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/batch.h"
#include "support/tiny_models.h"

// What each thing that is meant to fail asks for, at least.
#define NEED_BYTES (16 * MIB)

// ASan is to fail as malloc does, and to give back at once what is freed.
const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier,cert-dcl*)
__attribute__((visibility("default"))) const char *
__asan_default_options(void) { // NOLINT(bugprone-reserved-identifier,cert-dcl*)
    return "allocator_may_return_null=1:quarantine_size_mb=0";
}

typedef struct footprint {
    int64_t mapped_bytes, resident_bytes;
} footprint;

static footprint measure(void) {
    char line[128], *rest;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file)
        skip();
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    int64_t mapped_pages = strtoll(line, &rest, 10), resident_pages = strtoll(rest, NULL, 10);
    return (footprint){mapped_pages * getpagesize(), resident_pages * getpagesize()};
}

// ---- Filling a device ----

static bool lives_in_host_memory(const testbed *bed) {
    return bed->is_cpu || is_in_software(bed);
}

static void limit_address_space(rlim_t bytes) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_AS, &limit), 0);
}

static struct {
    assay_buffer *buffers[1024];
    int count;
} ballast;

static void make_room(void) {
    while (ballast.count > 0)
        assay_buffer_free(ballast.buffers[--ballast.count]);
}

static void lift_limit(void) {
    make_room();
    limit_address_space(RLIM_INFINITY);
}

// A limit on the address space keeps the host safe. A real GPU is filled only when asked, since
// other programs need it, and only up to its stated size, since a driver may go on into the host's
// memory.
static void fill(testbed *bed) {
    int64_t most_bytes = environment_number("ASSAY_TEST_FILL_GIB", 0) * GIB, filled_bytes = 0;
    if (lives_in_host_memory(bed)) {
        limit_address_space((rlim_t)(measure().mapped_bytes + 16 * NEED_BYTES));
        most_bytes = GIB;
    }
    for (int64_t bytes = lives_in_host_memory(bed) ? 4 * NEED_BYTES : GIB;
         bytes >= NEED_BYTES / 4;) {
        if (filled_bytes >= most_bytes) {
            lift_limit();
            print_message("It was not full at %s (ASSAY_TEST_FILL_GIB)\n",
                          bytes_in_words((double)filled_bytes).string);
            skip();
        }
        assay_buffer *next = assay_buffer_new(bed->device, (size_t)bytes, &bed->error);
        REQUIRE(next || bed->error.status == ASSAY_ERROR_MEMORY, "%s", bed->error.message);
        REQUIRE(ballast.count < COUNT_OF(ballast.buffers), "too many buffers");
        if (next)
            ballast.buffers[ballast.count++] = next;
        filled_bytes += next ? bytes : 0;
        bytes /= next ? 1 : 2;
    }
    if (lives_in_host_memory(bed)) // for the small things that a driver cannot do without
        limit_address_space((rlim_t)(measure().mapped_bytes + NEED_BYTES / 2));
}

#define ASSERT_NO_ROOM(bed, succeeded)                                                             \
    ASSERT_FAILS((succeeded) ? ASSAY_OK : (bed)->error.status, &(bed)->error, ASSAY_ERROR_MEMORY,  \
                 "")

static planner *plan_add;

static const char *plan_with_scratch(const problem *problem, const capabilities *device,
                                     plan *plan) {
    const char *refusal = plan_add(problem, device, plan);
    plan->scratch_bytes = NEED_BYTES;
    return refusal;
}

DEVICE_TEST(a_full_device_refuses_and_then_goes_on) {
    if (!lives_in_host_memory(bed) && !getenv("ASSAY_TEST_FILL_GIB"))
        skip();
    enum { DIM = 1024, ROWS = NEED_BYTES / DIM / sizeof(float) };
    assay_error *error = &bed->error;
    assay_tensor large = ASSAY_TENSOR(testbed_buffer(bed, NEED_BYTES), ASSAY_F32, ROWS, DIM);
    assay_tensor on_host = {.host = testbed_memory(bed, NEED_BYTES, 1), .shape = {ROWS, DIM}},
                 packed;
    assay_tensor x = VECTOR(bed, ASSAY_F32, 3), row = RANDOM_TENSOR(bed, ASSAY_F32, DIM);
    assay_tensor column = RANDOM_TENSOR(bed, ASSAY_F32, ROWS, 1);
    const assay_op *doubling = ASSAY_ADD(.a = x, .b = x, .out = x);
    test_path path =
        tiny_model("qwen3", (tiny_style){.vocab = NEED_BYTES / 2 / 64,
                                         .shape = "{'num_hidden_layers': 1, 'hidden_size': 64}"});
    tiny_style far_seeing = {.shape = "{'max_position_embeddings': 131072}"};
    tiny_open(bed, tiny_model("qwen3", far_seeing).string, ASSAY_F32);
    assay_sequence *sequence = tiny_sequence(bed, ASSAY_SEQUENCE(.chunk = 8));
    const float *logits = tiny_logits(bed, sequence, 8);
    const int32_t *long_text = memset(testbed_memory(bed, 131000, 4), 0, (size_t)131000 * 4);

    assay_batch *small = testbed_batch(bed), *greedy = testbed_batch(bed);
    assay_batch_add(small, doubling);
    ASSERT_OK(batch_run(small, error), error);
    plan_add = backend_variants(bed->device->backend, &op_add)->plan;
    batch_add_call(greedy, &(op_call){&op_add, {x, x, x}},
                   &(variant){"greedy", .plan = plan_with_scratch});

    fill(bed);
    ASSERT_NO_ROOM(bed, assay_buffer_new(bed->device, NEED_BYTES, error));
    ASSERT_NO_ROOM(bed, !assay_pack(bed->device, &on_host, &packed, error));
    ASSERT_FAILS(assay_batch_submit(greedy, error), error, ASSAY_ERROR_MEMORY, "scratch");
    ASSERT_FAILS(assay_run(bed->device,
                           ASSAY_MATMUL(.x = large, .w = row, .norm_weight = row, .out = column,
                                        .op.variant = "plain"),
                           error),
                 error, ASSAY_ERROR_MEMORY, "temporaries");
    ASSERT_NO_ROOM(bed, assay_model_open(bed->device, path.string, NULL, error));
    ASSERT_NO_ROOM(bed, !assay_sequence_feed(sequence, long_text, 131000, NULL, 0, error));
    for (int i = 0; i < ballast.count; i++) // a pending write must not keep a freed buffer for long
        ASSERT_OK(assay_buffer_write(ballast.buffers[i], 0, &i, sizeof i, error), error);

    make_room();
    testbed_buffer(bed, 4 * NEED_BYTES);
    ASSERT_OK(batch_run(small, error), error);
    lift_limit();
    ASSERT_OK(batch_run(greedy, error), error);
    ASSERT_TENSOR(x, (const float[]){24}, 0);
    float last[TINY_VOCAB];
    assert_int_equal(assay_sequence_rewind(sequence, TINY_TOKENS - 1), TINY_TOKENS - 1);
    ASSERT_OK(assay_sequence_feed(sequence, tiny_tokens() + TINY_TOKENS - 1, 1, last, 1, error),
              error);
    assert_memory_equal(last, logits + (ptrdiff_t)(TINY_TOKENS - 1) * TINY_VOCAB, sizeof last);
    testbed_pack(bed, on_host);
    tiny_open(bed, path.string, ASSAY_F32);
    tiny_close();
}

// ---- A long life ----

// Sixteen bytes kept at each of 100,000 submits would be more.
#define MOST_GROWTH_BYTES (3 * MIB / 2)

typedef enum habit { WAITS_EACH_TIME, NEVER_WAITS, RUNS_AT_ONCE } habit;

static void repeat(testbed *bed, assay_batch *batch, const assay_op *op, habit habit, int times) {
    for (int i = 0; i < times; i++) {
        ASSERT_OK(habit == RUNS_AT_ONCE ? assay_run(bed->device, op, &bed->error)
                                        : assay_batch_submit(batch, &bed->error),
                  &bed->error);
        if (habit == WAITS_EACH_TIME || i == times - 1)
            ASSERT_OK(assay_batch_wait(batch, &bed->error), &bed->error);
    }
}

DEVICE_TEST(memory_stays_flat_over_many_submits) {
#ifdef __SANITIZE_ADDRESS__
    skip(); // its allocator holds on to memory, and it finds leaks by itself
#endif
    const int fewer = lives_in_host_memory(bed) ? 10 : 1; // test_faults_memory has all for the CPU
    const int counts[] = {[WAITS_EACH_TIME] = 10000, [NEVER_WAITS] = 100000, [RUNS_AT_ONCE] = 5000};
    assay_tensor count = VECTOR(bed, ASSAY_F32, 0), one = VECTOR(bed, ASSAY_F32, 1);
    const assay_op *increment = ASSAY_ADD(.a = count, .b = one, .out = count);
    assay_batch *batch = testbed_batch(bed);
    assay_batch_add(batch, increment);
    int total = 0;
    int64_t at_first_bytes = measure().resident_bytes; // to show that growth would be seen
    memset(testbed_memory(bed, 64, MIB), 1, 8 * MOST_GROWTH_BYTES);
    assert_true(measure().resident_bytes - at_first_bytes > MOST_GROWTH_BYTES);
    for (habit habit = 0; habit < (unsigned)COUNT_OF(counts); habit++) {
        int times = counts[habit] / fewer, warming = times / 10;
        repeat(bed, batch, increment, habit, warming);
        int64_t before_bytes = measure().resident_bytes;
        repeat(bed, batch, increment, habit, times);
        int64_t growth_bytes = measure().resident_bytes - before_bytes;
        print_message("%d times in habit %d: %lld bytes more\n", times, habit,
                      (long long)growth_bytes);
        assert_true(growth_bytes <= MOST_GROWTH_BYTES);
        total += warming + times;
    }
    ASSERT_TENSOR(count, (const float[]){(float)total}, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_stays_flat_over_many_submits),
        cmocka_unit_test(a_full_device_refuses_and_then_goes_on),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
