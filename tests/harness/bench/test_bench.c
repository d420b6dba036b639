// Statistics, limits, the timer and the lock.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "harness/bench/lock.h"
#include "ops/problem.h"
#include "support/suspects.h"

// ---- Statistics ----

TEST(the_interval_is_the_tabulated_pair_of_order_statistics) {
    // Ranks from the binomial distribution with p = 1/2, as in any table for the sign test.
    static const int known[][3] = {{1, 1, 1},   {6, 1, 6},   {9, 2, 8},    {10, 2, 9},
                                   {15, 4, 12}, {20, 6, 15}, {50, 18, 33}, {100, 40, 61}};
    for (int i = 0; i < COUNT_OF(known); i++) {
        int count = known[i][0];
        double ranks[MOST_SAMPLES];
        for (int j = 0; j < count; j++)
            ranks[j] = j * 7 % count + 1; // shuffled: 7 divides no count
        estimate found = estimate_median(ranks, count);
        REQUIRE(found.median == (count + 1) / 2.0 && found.low == known[i][1] &&
                    found.high == known[i][2],
                "%d samples gave %g in [%g, %g]", count, found.median, found.low, found.high);
    }
}

TEST(an_outlier_moves_neither_the_median_nor_the_interval) {
    estimate found = estimate_median((double[]){5, 1e9, 4, 6, 5, 5, 0, 5, 5}, 9);
    assert_true(found.median == 5 && found.low == 4 && found.high == 6);
}

TEST(a_lasting_slowdown_is_told_from_noise) {
    const double throttled[] = {176, 175, 177, 176, 188, 190, 190, 189, 190, 190};
    const double stumbles[] = {176, 175, 177, 176, 188, 190, 190, 176, 190, 190};
    const double noisy[] = {176, 189, 177, 176, 188, 190, 190, 189, 190, 190};
    const double creeps[] = {176, 175, 177, 177, 178, 179, 180, 180, 181, 181};
    assert_true(time_before_slowing(throttled, COUNT_OF(throttled)) == 176);
    assert_true(time_before_slowing(stumbles, COUNT_OF(stumbles)) == 0);
    assert_true(time_before_slowing(noisy, COUNT_OF(noisy)) == 0);
    assert_true(time_before_slowing(creeps, COUNT_OF(creeps)) == 0);
}

// ---- Limits ----

static const device_limits gpu = {.read_gb_per_s = 1000,
                                  .f32_tflop_per_s = 10,
                                  .tensor_tflop_per_s = 100,
                                  .f8_tflop_per_s = 200,
                                  .launch_us = 1};
static const device_limits cpu = {
    .read_gb_per_s = 1000, .f32_tflop_per_s = 10, .int8_top_per_s = 40};

static void assert_limit(const device_limits *limits, const char *line, bool tensor_cores,
                         const char *name, double time_us) {
    test_case test_case = parse_case(line);
    case_layout layout;
    assay_error error;
    ASSERT_OK(case_lay_out(&test_case, PACKING_NONE, &layout, &error), &error);
    limit found =
        limits_apply(limits, &layout.problem, &(variant){.arithmetic.tensor_cores = tensor_cores},
                     layout.problem.op->flops(&layout.problem), problem_bytes(&layout.problem));
    REQUIRE(strcmp(found.name, name) == 0 && fabs(found.time_us / time_us - 1) < 1e-9,
            "%s: %g µs, set by %s", line, found.time_us, found.name);
}

TEST(the_slowest_limit_applies) {
    assert_limit(&gpu, "matmul m=1 n=1000 k=1000", false, "memory", 4.008);
    assert_limit(&gpu, "matmul m=1 n=1000 k=3200 w=q4_0", false, "memory", 1.8168);
    assert_limit(&gpu, "matmul m=1000 n=1000 k=1000", false, "arithmetic", 200);
    assert_limit(&gpu, "add rows=1 dim=8", false, "launch", 1);
}

TEST(a_product_that_could_use_tensor_cores_is_held_to_their_rate) {
    assert_limit(&gpu, "matmul m=1000 n=1000 k=1000 math=fast", false, "arithmetic", 20);
    assert_limit(&gpu, "matmul m=1000 n=1000 k=1000 x=bf16 w=bf16", false, "arithmetic", 20);
    assert_limit(&gpu, "matmul m=1000 n=1000 k=1000 x=f8_e4m3 w=f8_e4m3", false, "arithmetic", 20);
    assert_limit(&gpu, "matmul m=1000 n=1000 k=1000 x=f8_e4m3 w=f8_e4m3 math=fast", false,
                 "arithmetic", 10);
    assert_limit(&gpu, "matmul m=1000 n=1000 k=1000 w=bf16", true, "arithmetic", 20);
    assert_limit(&gpu, "matmul m=1000 n=1000 k=1000 w=bf16", false, "arithmetic", 200);
}

TEST(a_product_that_could_use_integers_is_held_to_their_rate) {
    assert_limit(&cpu, "matmul m=1000 n=1000 k=3200 w=q4_0 math=fast", false, "arithmetic", 160);
    assert_limit(&cpu, "matmul m=1000 n=1000 k=3200 w=q4_0", false, "arithmetic", 640);
    assert_limit(&cpu, "matmul m=1000 n=1000 k=3200 w=bf16 math=fast", false, "arithmetic", 640);
    assert_true(fabs(limits_apply_counts(&cpu, 0, 5e9, 4e9).time_us - 200) < 1e-9);
    assert_true(fabs(limits_apply_counts(&gpu, 0, 5e9, 4e9).time_us - 50) < 1e-9);
}

TEST(a_cold_time_above_the_limit_is_suspect) {
    timing timing = {.time_us.median = 10};
    result fast = {.timing = &timing, .bytes = 2e4, .flops = 5e6, .limit.time_us = 12};
    assert_true(fabs(result_gb_per_s(&fast) - 2) + fabs(result_tflop_per_s(&fast) - 0.5) < 1e-12);
    assert_true(result_is_suspect(&fast, &(runner){0}));
    assert_false(result_is_suspect(&fast, &(runner){.timer.hot = true}));
    fast.limit.time_us = 10;
    assert_false(result_is_suspect(&fast, &(runner){0}));
}

KERNEL(right) {
    multiply(task);
}

TEST(limits_are_measured_again_before_a_time_is_doubted) {
    test_runner bench;
    test_runner_open(&bench, RUN_CHECK);
    assay_error error;
    device_limits *limits = &bench.runner.limits;
    ASSERT_OK(limits_measure(bench.runner.device, limits, &error), &error);
    variant only = suspect_variant(right, (arithmetic){0});
    result timed = test_runner_run(&bench, "matmul m=1 n=8 k=8", &only);
    timed.flops = 0;
    timed.bytes = 1e6;
    double at_the_limit = timed.bytes / limits->read_gb_per_s / 1e3;
    timed.timing = &(timing){.time_us.median = 20 * at_the_limit};

    limits->read_gb_per_s /= 1000; // as if the device had been busy
    timed.limit.time_us = 1000 * at_the_limit;
    bench.runner.timer.hot = false;
    assert_true(result_is_suspect(&timed, &bench.runner));
    ASSERT_OK(runner_review_limits(&bench.runner, &timed, 1, &error), &error);
    assert_false(result_is_suspect(&timed, &bench.runner));
    test_runner_close(&bench);
}

// ---- The timer ----

enum { KERNEL_US = 200 };

KERNEL(takes_a_known_time) {
    for (double start = clock_us(); clock_us() - start < KERNEL_US;)
        multiply(task);
}

static backend real;
static double timestamp_scale;

static assay_status wait_and_scale(program *program, double *times_us, assay_error *error) {
    TRY(real.wait(program, times_us, error));
    for (int i = 0; times_us && i <= program->stage_count; i++)
        times_us[i] *= timestamp_scale;
    return ASSAY_OK;
}

static timing time_with_timestamps(double scale, bool hot) {
    test_runner bench;
    test_runner_open(&bench, RUN_BENCH);
    real = bench.copy;
    bench.copy.wait = wait_and_scale;
    timestamp_scale = scale;
    bench.runner.timer.hot = hot;
    bench.runner.device->info.cache_bytes = 1000; // the operands take 400 bytes
    variant only = suspect_variant(takes_a_known_time, (arithmetic){0});
    result outcome = test_runner_run(&bench, "matmul m=2 n=2 k=24", &only);
    test_runner_close(&bench);
    REQUIRE(outcome.timing, "it was not timed: %s", outcome.subject.verdict.message);
    timing found = *outcome.timing;
    free(outcome.timing);
    // A busy machine can only make it longer.
    assert_true(found.time_us.low >= KERNEL_US && found.time_us.median < 1000 * KERNEL_US);
    assert_true(found.sample_count >= FEWEST_SAMPLES);
    return found;
}

TEST(the_hosts_clock_stands_in_for_wrong_timestamps) {
    assert_false(time_with_timestamps(1, true).host_clock);
    assert_true(time_with_timestamps(0, true).host_clock);
    assert_true(time_with_timestamps(1e6, true).host_clock);
    assert_true(time_with_timestamps(NAN, true).host_clock);
}

TEST(cold_launches_take_turns_on_four_times_the_cache) {
    assert_int_equal(time_with_timestamps(1, true).copies, 1);
    timing cold = time_with_timestamps(1, false);
    assert_int_equal(cold.copies, min_i64(cold.launches, 10));
}

// ---- A device that is lost ----

// After a kernel faults on a GPU, every later call of the driver fails too.
static bool is_lost;

KERNEL(faults) {
    is_lost = task;
}

static assay_status wait_unless_lost(program *program, double *times_us, assay_error *error) {
    return is_lost ? FAIL(error, ASSAY_ERROR_DEVICE, "an illegal address")
                   : real.wait(program, times_us, error);
}

static assay_status write_unless_lost(assay_buffer *buffer, size_t offset, const void *data,
                                      size_t bytes, assay_error *error) {
    return is_lost ? FAIL(error, ASSAY_ERROR_DEVICE, "the device is lost")
                   : real.write(buffer, offset, data, bytes, error);
}

TEST(the_kernel_that_loses_the_device_is_reported) {
    test_runner checks;
    test_runner_open(&checks, RUN_CHECK);
    real = checks.copy;
    const variant *usual = real.variants[ASSAY_OP_ADD];
    const variant list[] = {usual[0], suspect_variant(faults, (arithmetic){0}), usual[0], {0}};
    checks.copy.variants[ASSAY_OP_ADD] = list;
    checks.copy.wait = wait_unless_lost;
    checks.copy.write = write_unless_lost;
    checks.runner.all_variants = true;

    test_case test_case = parse_case("add rows=2 dim=8");
    result results[MOST_SUBJECTS];
    int count;
    assay_error error;
    ASSERT_FAILS(runner_run(&checks.runner, &test_case, NULL, results, &count, &error), &error,
                 ASSAY_ERROR_DEVICE, "the device is lost");
    test_runner_close(&checks);
    assert_int_equal(count, 1); // the others' checks were cut short, so they have not passed
    assert_ptr_equal(results[0].subject.variant, &list[1]);
    ASSERT_VERDICT(results[0].subject.verdict, FAULT_DID_NOT_RUN, "an illegal address");
}

// ---- The lock ----

static int holder, waits;

static void let_go(void *user) {
    (void)user;
    waits++;
    close(holder);
}

static bool must_wait(bool first_exclusive, bool second_exclusive) {
    assay_device device = {0};
    snprintf(device.identity, sizeof device.identity, "test-%d", (int)getpid());
    waits = 0;
    holder = device_lock(&device, first_exclusive, let_go, NULL);
    int second = device_lock(&device, second_exclusive, let_go, NULL);
    char path[128];
    snprintf(path, sizeof path, "/tmp/assay-%s.lock", device.identity);
    assert_int_equal(unlink(path), 0);
    REQUIRE(holder >= 0 && second >= 0, "there is no lock");
    close(second);
    if (waits == 0)
        close(holder);
    return waits;
}

TEST(checks_share_a_device_and_timings_do_not) {
    assert_false(must_wait(false, false));
    assert_true(must_wait(false, true));
    assert_true(must_wait(true, false));
    assert_true(must_wait(true, true));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_interval_is_the_tabulated_pair_of_order_statistics),
        cmocka_unit_test(an_outlier_moves_neither_the_median_nor_the_interval),
        cmocka_unit_test(a_lasting_slowdown_is_told_from_noise),
        cmocka_unit_test(the_slowest_limit_applies),
        cmocka_unit_test(a_product_that_could_use_tensor_cores_is_held_to_their_rate),
        cmocka_unit_test(a_product_that_could_use_integers_is_held_to_their_rate),
        cmocka_unit_test(a_cold_time_above_the_limit_is_suspect),
        cmocka_unit_test(limits_are_measured_again_before_a_time_is_doubted),
        cmocka_unit_test(the_hosts_clock_stands_in_for_wrong_timestamps),
        cmocka_unit_test(cold_launches_take_turns_on_four_times_the_cache),
        cmocka_unit_test(the_kernel_that_loses_the_device_is_reported),
        cmocka_unit_test(checks_share_a_device_and_timings_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
