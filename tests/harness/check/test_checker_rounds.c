// Whatever fails a small case in `check` must fail a large one, and `bench` too.
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "backends/cpu/attention/attention.h"
#include "ops/rows.h"
#include "runtime/backend.h"
#include "support/suspects.h"

// ---- Faults that only one pattern shows ----

// A softmax whose search for the maximum starts from `least`, and passes over one index.
static float least;
static int64_t passed_over;

KERNEL(softmax) {
    int64_t dim = task->problem->axes[ROWS_DIM];
    for (int64_t row = 0; row < task->problem->axes[ROWS_ROWS]; row++) {
        const float *x = value_at(task, 0, row, 0);
        float *out = value_at(task, 1, row, 0), largest = least;
        double sum = 0;
        for (int64_t i = 0; i < dim; i++)
            largest = i == passed_over ? largest : fmaxf(largest, x[i]);
        for (int64_t i = 0; i < dim; i++) {
            out[i] = expf(x[i] - largest);
            sum += out[i];
        }
        for (int64_t i = 0; i < dim; i++)
            out[i] = sum == 0 ? 0 : (float)(out[i] / sum);
    }
}

static verdict verdict_of(run_mode mode, const char *line, host_kernel *kernel) {
    test_runner runner;
    test_runner_open(&runner, mode);
    variant suspect = suspect_variant(kernel, (arithmetic){0});
    result found = test_runner_run(&runner, line, &suspect);
    test_runner_close(&runner);
    assert_true(!found.timing || !found.subject.verdict.fault);
    free(found.timing);
    return found.subject.verdict;
}

TEST(a_wrong_maximum_fails_at_every_size_and_in_a_benchmark) {
    enum { DIM = 512, NONE = -1 };
    static const struct {
        float least;
        int64_t passed_over;
    } faults[] = {{0, NONE},     {-1e4F, NONE},       {-FLT_MAX, 0},
                  {-FLT_MAX, 1}, {-FLT_MAX, DIM - 2}, {-FLT_MAX, DIM - 1}};
    const char *small = "softmax rows=4 dim=512", *large = "softmax rows=4200 dim=512";
    for (int i = 0; i < COUNT_OF(faults); i++) {
        least = faults[i].least;
        passed_over = faults[i].passed_over;
        REQUIRE(verdict_of(RUN_CHECK, small, softmax).fault, "fault %d passed a check", i);
        REQUIRE(verdict_of(RUN_BENCH, small, softmax).fault, "fault %d was timed", i);
        REQUIRE(verdict_of(RUN_BENCH, large, softmax).fault, "fault %d passed a large case", i);
    }
    least = -FLT_MAX;
    passed_over = NONE;
    ASSERT_PASSES(small, softmax);
    ASSERT_PASSES(large, softmax);
}

TEST(a_failure_in_a_mixture_names_the_pattern_of_its_row) {
    least = -1e4F;
    passed_over = -1;
    ASSERT_REJECTED("softmax rows=4200 dim=512", softmax, FAULT_WRONG, "every value is near -1e5");
}

TEST(a_mixture_brings_every_pattern_to_every_place_in_a_tile) {
    for (int64_t tile = 2; tile <= 64; tile *= 2) {
        for (int64_t place = 0; place < tile; place++) {
            unsigned seen = 0;
            for (int64_t row = place; row < 4096 * 4; row += tile)
                seen |= 1U << pattern_of_part(PATTERN_MIXTURE, row);
            assert_int_equal(__builtin_popcount(seen), MIXED_PATTERNS);
        }
    }
}

// ---- Attention that is too large for the reference ----

KERNEL(spoils_one_value) {
    const view *out = &task->problem->views[ATTENTION_OUT];
    value_at(task, ATTENTION_OUT, 0, 0)[view_count(out) / 2 + 12345] += 0.01F;
}

static const variant *sound;

static const char *plan_then_spoil(const problem *problem, const capabilities *device, plan *plan) {
    const char *refusal = sound->plan(problem, device, plan);
    plan_host_kernel(plan, spoils_one_value, 1);
    return refusal;
}

TEST(one_wrong_value_of_large_attention_fails) {
    const char *line = "attention rows=1024 ctx=1024 heads=16 kv_heads=4 head_dim=64";
    test_runner runner;
    test_runner_open(&runner, RUN_QUICK_CHECK);
    test_case large = parse_case(line);
    case_layout layout;
    assay_error error;
    ASSERT_OK(checker_validate(runner.runner.device, &large, &layout, &error), &error);
    sound = backend_variants(&runner.copy, &op_attention);
    while (variant_plan(sound, &layout.problem, &runner.runner.device->capabilities, &(plan){0}))
        sound++;
    variant spoilt = *sound;
    spoilt.plan = plan_then_spoil;
    ASSERT_VERDICT(test_runner_run(&runner, line, &spoilt).subject.verdict, FAULT_WRONG,
                   "at least 1 of 1048576 values");
    test_runner_close(&runner);
}

// ---- Large weights ----

// Large weights repeat after 509 rows in most rounds.
KERNEL(reads_a_row_in_place_of_another) {
    multiply(task);
    *value_at(task, MATMUL_OUT, 0, 600) = *value_at(task, MATMUL_OUT, 0, 600 - 509);
}

TEST(rows_of_large_weights_are_told_apart) {
    ASSERT_REJECTED("matmul m=1 n=2048 k=2048", reads_a_row_in_place_of_another, FAULT_WRONG, "");
}

// ---- Where the faults lie ----

KERNEL(errs_in_two_lanes) {
    multiply(task);
    for (int64_t row = 0; row < 3; row++)
        for (int64_t column = 0; column < 256; column++)
            *value_at(task, MATMUL_OUT, row, column) += column % 32 >= 30 ? 1.0F : 0;
}

TEST(a_period_in_the_wrong_indices_is_named) {
    ASSERT_REJECTED("matmul m=3 n=256 k=8", errs_in_two_lanes, FAULT_WRONG,
                    "columns 30 to 31 of every 32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_maximum_fails_at_every_size_and_in_a_benchmark),
        cmocka_unit_test(a_failure_in_a_mixture_names_the_pattern_of_its_row),
        cmocka_unit_test(a_mixture_brings_every_pattern_to_every_place_in_a_tile),
        cmocka_unit_test(one_wrong_value_of_large_attention_fails),
        cmocka_unit_test(rows_of_large_weights_are_told_apart),
        cmocka_unit_test(a_period_in_the_wrong_indices_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
