// The checker must reject kernels that misuse memory or do not repeat themselves. Each is the right
// matmul with one flaw. test_checker_values.c has those whose arithmetic is wrong.
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/suspects.h"

#define SMALL "matmul m=3 n=5 k=40"
#define PADDED SMALL " out.layout=padded"

enum { M = 3, N = 5, K = 40 };

static float *out_at(const host_task *task, int64_t row, int64_t column) {
    return value_at(task, MATMUL_OUT, row, column);
}

KERNEL(right) {
    multiply(task);
}

TEST(the_right_kernel_passes_on_every_pattern) {
    verdict found = check_kernel(SMALL, right, (arithmetic){0});
    ASSERT_VERDICT(found, FAULT_NONE, "");
    assert_int_equal(found.patterns_judged, PATTERN_COUNT);
    assert_true(found.mean_error > 0 && found.mean_error < found.worst_error);
    assert_true(found.worst_share > 0 && found.worst_share <= 1);
    ASSERT_PASSES(PADDED, right);
}

// ---- Writing ----

KERNEL(skips_a_value) {
    float old = *out_at(task, 1, 2);
    multiply(task);
    *out_at(task, 1, 2) = old;
}

KERNEL(accumulates) {
    for (int i = 0; i < M * N; i++)
        *out_at(task, i / N, i % N) += product_at(task, i / N, i % N, K);
}

// As a product with beta = 0 that is not treated apart.
KERNEL(scales_the_old_output_by_zero) {
    for (int i = 0; i < M * N; i++)
        *out_at(task, i / N, i % N) =
            0 * *out_at(task, i / N, i % N) + product_at(task, i / N, i % N, K);
}

KERNEL(accumulates_unless_nan) {
    for (int i = 0; i < M * N; i++)
        *out_at(task, i / N, i % N) =
            fmaxf(*out_at(task, i / N, i % N), 0) + product_at(task, i / N, i % N, K);
}

TEST(outputs_must_not_depend_on_what_was_there) {
    ASSERT_REJECTED(SMALL, skips_a_value, FAULT_UNWRITTEN, "1 of 15 values were never written");
    ASSERT_REJECTED(SMALL, skips_a_value, FAULT_UNWRITTEN, "first out[0,1,2]");
    ASSERT_REJECTED(SMALL, accumulates, FAULT_UNWRITTEN, "15 of 15 values");
    ASSERT_REJECTED(SMALL, scales_the_old_output_by_zero, FAULT_NOT_FINITE, "15 of 15 values");
    ASSERT_REJECTED(SMALL, accumulates_unless_nan, FAULT_UNSTABLE, "from one run to the next");
}

KERNEL(changes_an_input) {
    multiply(task);
    *value_at(task, MATMUL_W, 1, 0) *= -1;
}

TEST(inputs_must_stay_as_they_were) {
    ASSERT_REJECTED(SMALL, changes_an_input, FAULT_INPUT_CHANGED, "of the input w changed");
}

static int stray_operand, stray_row, stray_column;

KERNEL(strays) {
    multiply(task);
    *value_at(task, stray_operand, stray_row, stray_column) = 0;
}

static verdict stray_to(const char *line, int operand, int row, int column) {
    stray_operand = operand, stray_row = row, stray_column = column;
    return check_kernel(line, strays, (arithmetic){0});
}

TEST(writes_must_stay_in_bounds) {
    ASSERT_VERDICT(stray_to(SMALL, MATMUL_OUT, 0, -1), FAULT_OUT_OF_BOUNDS,
                   "4 bytes were written outside the values of out; first byte -4");
    ASSERT_VERDICT(stray_to(SMALL, MATMUL_OUT, M - 1, N), FAULT_OUT_OF_BOUNDS, "past its end");
    ASSERT_VERDICT(stray_to(PADDED, MATMUL_OUT, 0, N), FAULT_OUT_OF_BOUNDS, "between its rows");
    ASSERT_VERDICT(stray_to(SMALL, MATMUL_X, M - 1, K), FAULT_OUT_OF_BOUNDS, "values of x");
}

// ---- Reading ----

// A tail that is masked by multiplying it with zero.
KERNEL(reads_past_a_row) {
    multiply(task);
    *out_at(task, 0, 0) += 0 * *value_at(task, MATMUL_W, stray_row, K);
}

KERNEL(reads_unwritten_workspace) {
    multiply(task);
    *out_at(task, 0, 0) += *(const float *)task->workspace;
}

KERNEL(reads_unwritten_scratch) {
    multiply(task);
    *out_at(task, 0, 0) += *(const float *)task->scratch;
}

KERNEL(clears_them_first) {
    *(float *)task->workspace = *(float *)task->scratch = 0;
    multiply(task);
    *out_at(task, 0, 0) += *(const float *)task->workspace + *(const float *)task->scratch;
}

TEST(reads_must_stay_within_what_was_written) {
    stray_row = N - 1;
    ASSERT_REJECTED(SMALL, reads_past_a_row, FAULT_NOT_FINITE, "out[0,0,0]");
    stray_row = 0;
    ASSERT_REJECTED(SMALL " w.layout=padded", reads_past_a_row, FAULT_NOT_FINITE, "out[0,0,0]");
    ASSERT_REJECTED(SMALL, reads_unwritten_workspace, FAULT_NOT_FINITE, "out[0,0,0]");
    ASSERT_REJECTED(SMALL, reads_unwritten_scratch, FAULT_NOT_FINITE, "out[0,0,0]");
    ASSERT_PASSES(SMALL, clears_them_first);
}

// ---- Repeating ----

static int launches;

static void nudge(float *value) {
    *value = nextafterf(*value, INFINITY);
}

KERNEL(wavers) {
    multiply(task);
    if (launches++ % 2)
        nudge(out_at(task, 2, 4));
}

KERNEL(is_right_once) {
    multiply(task);
    *out_at(task, 0, 0) += (float)launches++;
}

KERNEL(counts_the_rows) {
    multiply(task);
    if (task->problem->axes[MATMUL_M] == 1)
        nudge(out_at(task, 0, 0));
}

TEST(every_run_must_give_the_same_bits) {
    launches = 0;
    ASSERT_REJECTED(SMALL, wavers, FAULT_UNSTABLE, "1 of 15 values change from one run");
    launches = 0;
    ASSERT_REJECTED(SMALL, is_right_once, FAULT_UNSTABLE, "first out[0,0,0]");
}

TEST(bits_must_not_depend_on_the_row_count) {
    ASSERT_REJECTED("matmul m=8 n=5 k=40", counts_the_rows, FAULT_DEPENDS_ON_ROWS, "8 of 40");
    ASSERT_PASSES("matmul m=9 n=5 k=40", counts_the_rows);
    ASSERT_REJECTED("matmul m=9 n=5 k=40 invariant=1", counts_the_rows, FAULT_DEPENDS_ON_ROWS,
                    "when the rows are computed apart");
}

// ---- While it is timed ----

static int launches_in_check;

KERNEL(caches_its_result) {
    static float cached[M * N];
    if (launches++ < launches_in_check) {
        multiply(task);
        memcpy(cached, out_at(task, 0, 0), sizeof cached);
    }
    memcpy(out_at(task, 0, 0), cached, sizeof cached);
}

// It sees through both poisons, and finds its own result in place on every timed launch.
KERNEL(skips_work_that_looks_done) {
    if (!(fabsf(*out_at(task, 0, 0)) < 1e30F))
        multiply(task);
}

static result bench_kernel(host_kernel *kernel, run_mode mode) {
    static variant only;
    only = suspect_variant(kernel, (arithmetic){0});
    test_runner bench;
    test_runner_open(&bench, mode);
    launches = 0;
    result outcome = test_runner_run(&bench, SMALL, &only);
    test_runner_close(&bench);
    return outcome;
}

TEST(a_kernel_that_stops_working_loses_its_time) {
    launches_in_check = INT_MAX;
    ASSERT_VERDICT(bench_kernel(caches_its_result, RUN_CHECK).subject.verdict, FAULT_NONE, "");
    launches_in_check = launches;

    host_kernel *const kernels[] = {caches_its_result, skips_work_that_looks_done};
    for (int i = 0; i < 2; i++) {
        result outcome = bench_kernel(kernels[i], RUN_BENCH);
        ASSERT_VERDICT(outcome.subject.verdict, FAULT_WRONG, "15 of 15 values are wrong");
        assert_true(outcome.subject.verdict.after_timing);
        assert_null(outcome.timing);
    }
}

KERNEL(gets_rough_once_checked) {
    multiply(task);
    if (launches++ >= launches_in_check)
        *out_at(task, 0, 0) += 0x1p-8F;
}

static void run_rivals(run_mode mode, const variant *const *lineup, result *results) {
    test_runner bench;
    test_runner_open(&bench, mode);
    bench.runner.lineup = lineup;
    test_case small = parse_case(SMALL " math=fast");
    assay_error error;
    int count;
    launches = 0;
    ASSERT_OK(runner_run(&bench.runner, &small, NULL, results, &count, &error), &error);
    assert_int_equal(count, 2);
    test_runner_close(&bench);
}

TEST(each_rival_is_held_to_its_own_bound_after_timing) {
    variant strict = suspect_variant(gets_rough_once_checked, (arithmetic){0});
    variant loose = suspect_variant(gets_rough_once_checked, LOOSEST_ARITHMETIC);
    for (int strict_at = 0; strict_at < 2; strict_at++) {
        const variant *lineup[] = {&loose, &loose, NULL};
        lineup[strict_at] = &strict;
        result results[MOST_SUBJECTS];
        launches_in_check = INT_MAX;
        run_rivals(RUN_QUICK_CHECK, lineup, results);
        launches_in_check = launches;

        run_rivals(RUN_BENCH, lineup, results);
        ASSERT_VERDICT(results[strict_at].subject.verdict, FAULT_WRONG, "1 of 15 values");
        assert_true(results[strict_at].subject.verdict.after_timing);
        ASSERT_VERDICT(results[1 - strict_at].subject.verdict, FAULT_NONE, "");
        free(results[1 - strict_at].timing);
    }
}

TEST(only_a_kernel_that_passes_is_timed) {
    result outcome = bench_kernel(right, RUN_BENCH);
    assert_string_equal(result_status(&outcome), "pass");
    assert_non_null(outcome.timing);
    free(outcome.timing);

    outcome = bench_kernel(wavers, RUN_BENCH);
    assert_string_equal(result_status(&outcome), "fail");
    assert_null(outcome.timing);
    assert_false(outcome.subject.verdict.after_timing);
}

TEST(a_single_launch_is_judged_too) {
    ASSERT_VERDICT(bench_kernel(is_right_once, RUN_ONCE).subject.verdict, FAULT_NONE, "");
    assert_int_equal(launches, 1);
    ASSERT_VERDICT(bench_kernel(skips_a_value, RUN_ONCE).subject.verdict, FAULT_WRONG, "1 of 15");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_right_kernel_passes_on_every_pattern),
        cmocka_unit_test(outputs_must_not_depend_on_what_was_there),
        cmocka_unit_test(inputs_must_stay_as_they_were),
        cmocka_unit_test(writes_must_stay_in_bounds),
        cmocka_unit_test(reads_must_stay_within_what_was_written),
        cmocka_unit_test(every_run_must_give_the_same_bits),
        cmocka_unit_test(bits_must_not_depend_on_the_row_count),
        cmocka_unit_test(a_kernel_that_stops_working_loses_its_time),
        cmocka_unit_test(each_rival_is_held_to_its_own_bound_after_timing),
        cmocka_unit_test(only_a_kernel_that_passes_is_timed),
        cmocka_unit_test(a_single_launch_is_judged_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
