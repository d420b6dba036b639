// The checker must reject kernels whose arithmetic is wrong, however few values or inputs show it.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "formats/half.h"
#include "harness/check/coverage.h"
#include "harness/check/judge.h"
#include "ops/rows.h"
#include "support/suspects.h"

#define SMALL "matmul m=3 n=70 k=96"

static int64_t axis(const host_task *task, int which) {
    return task->problem->axes[which];
}

static void assert_shown_by(verdict found, fault fault, pattern pattern) {
    ASSERT_VERDICT(found, fault, "");
    assert_string_equal(pattern_names[found.pattern], pattern_names[pattern]);
}

// ---- Few values ----

KERNEL(right) {
    multiply(task);
}

KERNEL(gives_zeros) {
    memset(value_at(task, MATMUL_OUT, 0, 0), 0, (size_t)task->problem->views[MATMUL_OUT].bytes);
}

KERNEL(is_slightly_off_once) {
    multiply(task);
    *value_at(task, MATMUL_OUT, 2, 41) += 0.001F;
}

KERNEL(gives_one_nan) {
    multiply(task);
    *value_at(task, MATMUL_OUT, 1, 69) = NAN;
}

TEST(zeros_fail_however_small_the_results) {
    ASSERT_REJECTED(SMALL, gives_zeros, FAULT_WRONG, "210 of 210 values are wrong");
    ASSERT_PASSES(SMALL " data=tiny", right);
    assert_shown_by(check_kernel(SMALL " data=tiny", gives_zeros, (arithmetic){0}), FAULT_WRONG,
                    PATTERN_TINY);
}

TEST(a_bound_that_zeros_would_meet_is_no_check) {
    const arithmetic hopeless = {.activation_roundoff = 1};
    ASSERT_VERDICT(check_kernel(SMALL " softcap=1e30", right, hopeless), FAULT_UNCHECKABLE,
                   "zeros would pass");
}

TEST(one_wrong_value_is_named) {
    verdict found = check_kernel(SMALL, is_slightly_off_once, (arithmetic){0});
    const culprit *worst = &found.culprit;
    char message[256];
    snprintf(message, sizeof message,
             "1 of 210 values are wrong; worst out[0,2,41]: got %.9g, expected %.9g, bound %.3g",
             worst->got, worst->expected, worst->bound);
    ASSERT_VERDICT(found, FAULT_WRONG, message);
    assert_int_equal(found.count, 1);
    assert_memory_equal(worst->index, ((int64_t[]){0, 2, 41}), 3 * sizeof(int64_t));
    assert_true(fabs(worst->got - worst->expected - 0.001) < worst->bound);
    assert_true(worst->bound > 0 && worst->bound < 0.001);
}

TEST(one_nan_fails) {
    ASSERT_REJECTED(SMALL, gives_one_nan, FAULT_NOT_FINITE,
                    "1 of 210 values are wrong; worst out[0,1,69]: got nan");
}

// ---- Long sums ----

KERNEL(drops_the_last_32) {
    for (int64_t column = 0; column < axis(task, MATMUL_N); column++)
        *value_at(task, MATMUL_OUT, 0, column) =
            product_at(task, 0, column, axis(task, MATMUL_K) - 32);
}

TEST(dropped_terms_do_not_hide_in_a_fast_math_bound) {
#define LARGE "matmul m=1 n=2048 k=3072"
    // As wide as the bound for int8 blocks, so that each value by itself is within it.
    const arithmetic coarse = {.activation_roundoff = 0x1p-7, .weight_roundoff = 0x1p-7};
    assert_shown_by(check_kernel(LARGE, drops_the_last_32, coarse), FAULT_WRONG_ON_AVERAGE,
                    PATTERN_NORMAL);
    assert_shown_by(check_kernel(LARGE " data=integers", drops_the_last_32, coarse), FAULT_WRONG,
                    PATTERN_INTEGERS);
    ASSERT_VERDICT(check_kernel(LARGE, right, coarse), FAULT_NONE, "");
}

static const variant *usual_variant;
static int64_t spoiled_row;

KERNEL(spoils_a_value) {
    *value_at(task, MATMUL_OUT, spoiled_row, 700) += 1;
}

static const char *plan_spoiled(const problem *problem, const capabilities *device, plan *plan) {
    const char *refusal = usual_variant->plan(problem, device, plan);
    plan_host_kernel(plan, spoils_a_value, 1);
    return refusal;
}

TEST(the_checksum_covers_rows_that_are_not_sampled) {
#ifdef __SANITIZE_ADDRESS__
    skip(); // minutes of arithmetic
#endif
    test_runner checks;
    test_runner_open(&checks, RUN_CHECK);
    assay_device *device = checks.runner.device;
    test_case test_case = parse_case("matmul m=1280 n=1280 k=1280 data=integers");
    checker checker;
    assay_error error;
    ASSERT_OK(checker_new(&checker, device, checks.runner.team, &test_case, 1, &error), &error);
    assert_true(coverage_is_sampled(&checker.trial));

    usual_variant = variant_choose(device->backend->variants[ASSAY_OP_MATMUL],
                                   &checker.layout.problem, &device->capabilities, &(plan){0});
    subject subject = checker_subject(&checker, usual_variant, false);
    ASSERT_OK(checker_run(&checker, &subject, 1, true, &error), &error);
    ASSERT_VERDICT(subject.verdict, FAULT_NONE, "");
    for (spoiled_row = 640;
         spoiled_row < 1280 && checker.trial.known_rows[MATMUL_OUT][spoiled_row];)
        spoiled_row++;
    assert_true(spoiled_row < 1280);

    const variant spoiled = {"spoiled", .plan = plan_spoiled};
    subject = checker_subject(&checker, &spoiled, false);
    ASSERT_OK(checker_run(&checker, &subject, 1, true, &error), &error);
    ASSERT_VERDICT(subject.verdict, FAULT_WRONG, ",700]");
    assert_int_equal(subject.verdict.count, 1);
    assert_int_equal(subject.verdict.culprit.index[1], spoiled_row);
    checker_free(&checker);
    test_runner_close(&checks);
}

// ---- Rounding ----

static void multiply_rounded(const host_task *task, float round_activation(float)) {
    for (int64_t i = 0; i < axis(task, MATMUL_M) * axis(task, MATMUL_N); i++) {
        int64_t row = i / axis(task, MATMUL_N), column = i % axis(task, MATMUL_N);
        float sum = 0;
        for (int64_t term = 0; term < axis(task, MATMUL_K); term++)
            sum += round_activation(*value_at(task, MATMUL_X, row, term)) *
                   *value_at(task, MATMUL_W, column, term);
        *value_at(task, MATMUL_OUT, row, column) = sum;
    }
}

static float to_bf16(float value) {
    return bf16_to_float(bf16_from_float(value));
}

// f16's precision and its largest value, without its underflow, which another pattern would show.
static float to_f16_range(float value) {
    int exponent;
    float fraction = f16_to_float(f16_from_float(frexpf(value, &exponent)));
    return fabsf(value) < 65520 ? ldexpf(fraction, exponent) : value * INFINITY;
}

static float to_f16(float value) {
    return f16_to_float(f16_from_float(value));
}

KERNEL(rounds_to_bf16) {
    multiply_rounded(task, to_bf16);
}

KERNEL(overflows_as_f16) {
    multiply_rounded(task, to_f16_range);
}

KERNEL(rounds_to_f16) {
    multiply_rounded(task, to_f16);
}

TEST(rounding_must_be_declared) {
    ASSERT_REJECTED(SMALL, rounds_to_bf16, FAULT_WRONG, "values are wrong");
    ASSERT_REJECTED(SMALL " math=fast", rounds_to_bf16, FAULT_WRONG, "values are wrong");
    ASSERT_VERDICT(check_kernel(SMALL, rounds_to_bf16, (arithmetic){0x1p-8}), FAULT_NONE, "");
}

TEST(activations_must_not_overflow_or_underflow_f16) {
    const arithmetic half = {.activation_roundoff = 0x1p-11};
    assert_shown_by(check_kernel(SMALL, overflows_as_f16, half), FAULT_NOT_FINITE,
                    PATTERN_OUTLIERS);
    assert_shown_by(check_kernel(SMALL, rounds_to_f16, half), FAULT_WRONG, PATTERN_TINY);
}

static void copy_to_bf16(const host_task *task, bool truncates) {
    uint16_t *out = host_pointer(task->problem->views[COPY_OUT].address);
    for (int64_t i = 0; i < axis(task, ROWS_DIM); i++) {
        float value = *value_at(task, COPY_X, 0, i);
        out[i] = truncates ? (uint16_t)(float_bits(value) >> 16) : bf16_from_float(value);
    }
}

KERNEL(copies_rounding) {
    copy_to_bf16(task, false);
}

KERNEL(copies_truncating) {
    copy_to_bf16(task, true);
}

TEST(a_copy_must_round_to_nearest) {
    ASSERT_PASSES("copy rows=1 dim=64 out=bf16", copies_rounding);
    ASSERT_REJECTED("copy rows=1 dim=64 out=bf16", copies_truncating, FAULT_WRONG, "are wrong");
}

// ---- One distribution ----

static void normalise(const host_task *task, bool one_pass, float eps) {
    int64_t dim = axis(task, ROWS_DIM);
    for (int64_t row = 0; row < axis(task, ROWS_ROWS); row++) {
        const float *x = value_at(task, NORM_X, row, 0);
        float mean = 0, squares = 0;
        for (int64_t i = 0; i < dim; i++)
            mean += x[i];
        mean /= (float)dim;
        for (int64_t i = 0; i < dim; i++)
            squares += one_pass ? x[i] * x[i] : (x[i] - mean) * (x[i] - mean);
        float variance = squares / (float)dim - (one_pass ? mean * mean : 0);
        float deviation = sqrtf(fmaxf(variance, 0) + (squares > 0 ? 1e-5F : eps));
        for (int64_t i = 0; i < dim; i++)
            *value_at(task, NORM_OUT, row, i) = (x[i] - mean) / deviation;
    }
}

KERNEL(two_passes) {
    normalise(task, false, 1e-5F);
}

KERNEL(one_pass) {
    normalise(task, true, 1e-5F);
}

KERNEL(divides_zero_by_zero) {
    normalise(task, false, 0);
}

TEST(a_norm_must_be_right_on_every_distribution) {
#define NORM "layer_norm rows=4 dim=256 weight=none bias=none"
    ASSERT_PASSES(NORM, two_passes);
    assert_shown_by(check_kernel(NORM, one_pass, (arithmetic){0}), FAULT_WRONG, PATTERN_OFFSET);
    assert_shown_by(check_kernel(NORM, divides_zero_by_zero, (arithmetic){0}), FAULT_NOT_FINITE,
                    PATTERN_ZEROS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zeros_fail_however_small_the_results),
        cmocka_unit_test(a_bound_that_zeros_would_meet_is_no_check),
        cmocka_unit_test(one_wrong_value_is_named),
        cmocka_unit_test(one_nan_fails),
        cmocka_unit_test(dropped_terms_do_not_hide_in_a_fast_math_bound),
        cmocka_unit_test(the_checksum_covers_rows_that_are_not_sampled),
        cmocka_unit_test(rounding_must_be_declared),
        cmocka_unit_test(activations_must_not_overflow_or_underflow_f16),
        cmocka_unit_test(a_copy_must_round_to_nearest),
        cmocka_unit_test(a_norm_must_be_right_on_every_distribution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
