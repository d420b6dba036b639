// The layer suite's steps, their sums, and the check of the batch that is timed.
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/bench/layer_runner.h"
#include "ops/rows.h"
#include "support/suspects.h"

enum { TOKENS = 3, HIDDEN = 32, HEADS = 6, KV_HEADS = 2, HEAD_DIM = 16, FFN = 64 };

static test_case small_layer(void) {
    static const char *const settings[] = {"tokens=3", "ctx=7",      "hidden=32",
                                           "heads=6",  "kv_heads=2", "head_dim=16",
                                           "ffn=64",   "w=q8_0",     "kv=f16"};
    case_list layers = {0};
    assay_error error;
    ASSERT_OK(layer_sweep(&layers, settings, COUNT_OF(settings), &error), &error);
    test_case layer = layers.cases[0];
    case_list_free(&layers);
    return layer;
}

TEST(every_wire_fits_and_every_result_is_used) {
    test_case layer = small_layer();
    static case_layout layouts[LAYER_STEP_COUNT];
    assay_error error;
    for (int i = 0; i < LAYER_STEP_COUNT; i++) {
        test_case step;
        ASSERT_OK(layer_step_case(&layer, i, &step, &error), &error);
        ASSERT_OK(case_lay_out(&step, PACKING_NONE, &layouts[i], &error), &error);
    }
    bool is_used[LAYER_STEP_COUNT] = {[LAYER_STEP_COUNT - 1] = true};
    for (int i = 0; i < LAYER_STEP_COUNT; i++) {
        const wiring *wiring = &layer_steps[i].wiring;
        for (const wire *next = wiring->wires; next < wiring->wires + wiring->count; next++) {
            const view *to = &layouts[i].plain[next->input];
            const view *from = &layouts[next->from_link].plain[next->from_operand];
            bool is_result =
                operand_is(layer_steps[next->from_link].op, next->from_operand, OPERAND_OUTPUT);
            REQUIRE(to->rank && to->type == from->type && to->bytes == from->bytes &&
                        (!is_result || next->from_link < i),
                    "a wire into %s does not fit", layer_steps[i].label);
            is_used[next->from_link] |= is_result;
        }
    }
    for (int i = 0; i < LAYER_STEP_COUNT; i++)
        REQUIRE(is_used[i], "nothing reads the result of %s", layer_steps[i].label);
}

// ---- A layer whose add passes as a case, and then goes wrong ----

static int honest_launches;

KERNEL(adds_for_a_while) {
    for (int64_t row = 0; row < TOKENS && honest_launches > 0; row++)
        for (int64_t i = 0; i < HIDDEN; i++)
            *value_at(task, ADD_OUT, row, i) =
                *value_at(task, ADD_A, row, i) + *value_at(task, ADD_B, row, i);
    honest_launches--;
}

// The totals, with their medians in place of their timings.
typedef struct findings {
    result totals[TOTAL_COUNT];
    double times_us[TOTAL_COUNT]; // 0 if not timed
} findings;

static findings run_layer(int honest_in_cases, int honest_in_layer) {
    test_runner bench;
    test_runner_open(&bench, RUN_BENCH);
    const variant adds[] = {suspect_variant(adds_for_a_while, (arithmetic){0}), {0}};
    bench.copy.variants[ASSAY_OP_ADD] = adds;
    bench.runner.timer.seconds = 1e-6;

    test_case layer = small_layer();
    case_list cases = {0};
    assay_error error;
    ASSERT_OK(layer_add_cases(&layer, &cases, &error), &error);
    static result measured[LAYER_STEP_COUNT + MOST_SUBJECTS];
    honest_launches = honest_in_cases;
    for (int i = 0, count; i < cases.count; i++)
        ASSERT_OK(runner_run(&bench.runner, &cases.cases[i], NULL, &measured[i], &count, &error),
                  &error);

    findings found = {0};
    honest_launches = honest_in_layer;
    ASSERT_OK(runner_run_layer(&bench.runner, &layer, measured, cases.count, found.totals, &error),
              &error);
    for (int i = 0; i < TOTAL_COUNT; i++) {
        found.times_us[i] = found.totals[i].timing ? found.totals[i].timing->time_us.median : 0;
        free(found.totals[i].timing);
    }
    for (int i = 0; i < cases.count; i++)
        free(measured[i].timing);
    case_list_free(&cases);
    test_runner_close(&bench);
    return found;
}

TEST(a_right_layer_is_summed_and_timed) {
    findings found = run_layer(INT_MAX, INT_MAX);
    ASSERT_VERDICT(found.totals[TOTAL_ONE_BATCH].subject.verdict, FAULT_NONE, "");
    assert_true(found.times_us[TOTAL_ONE_BATCH] > 0);

    static const int counts[PART_COUNT] = {7, 4, 2, 1, 1, 3};
    double sum_us = 0;
    for (int i = 0; i < PART_COUNT; i++) {
        assert_int_equal(found.totals[i].summed, counts[i]);
        sum_us += found.times_us[i];
    }
    assert_true(fabs(sum_us / found.times_us[TOTAL_SUM_OF_PARTS] - 1) < 1e-9);
    int weights = HIDDEN * (2 * (HEADS + KV_HEADS) * HEAD_DIM + 3 * FFN);
    assert_true(found.totals[PART_PRODUCTS].flops == 2 * TOKENS * weights);
}

TEST(a_step_that_is_wrong_in_the_batch_is_named) {
    findings found = run_layer(INT_MAX, 1);
    verdict verdict = found.totals[TOTAL_ONE_BATCH].subject.verdict;
    ASSERT_VERDICT(verdict, FAULT_WRONG, "second residual (add/suspect): ");
    assert_false(verdict.after_timing);
    assert_true(found.times_us[TOTAL_ONE_BATCH] == 0);
}

TEST(a_step_that_stops_working_while_it_is_timed_loses_the_time) {
    findings found = run_layer(INT_MAX, 2);
    verdict verdict = found.totals[TOTAL_ONE_BATCH].subject.verdict;
    ASSERT_VERDICT(verdict, FAULT_WRONG, "first residual (add/suspect): ");
    assert_true(verdict.after_timing);
    assert_true(found.times_us[TOTAL_ONE_BATCH] == 0);
}

TEST(a_case_that_fails_leaves_no_totals) {
    findings found = run_layer(0, INT_MAX);
    assert_string_equal(result_status(&found.totals[TOTAL_ONE_BATCH]), "skip");
    for (int i = 0; i < TOTAL_COUNT; i++)
        assert_true(found.times_us[i] == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_wire_fits_and_every_result_is_used),
        cmocka_unit_test(a_right_layer_is_summed_and_timed),
        cmocka_unit_test(a_step_that_is_wrong_in_the_batch_is_named),
        cmocka_unit_test(a_step_that_stops_working_while_it_is_timed_loses_the_time),
        cmocka_unit_test(a_case_that_fails_leaves_no_totals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
