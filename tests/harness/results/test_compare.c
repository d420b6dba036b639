// Reading results files, the statistics of two runs, and `assay compare`.
#include "base/hash.h"
#include "base/sizes.h"
#include "harness/bench/statistics.h"
#include "support/command.h"
#include "support/results.h"

static void scale_times(json_t *result, double factor) {
    static const char *const names[] = {"time_us.median", "time_us.low", "time_us.high"};
    for (int i = 0; i < COUNT_OF(names); i++)
        json_real_set(field(result, names[i]), factor * number_field(result, names[i]));
    size_t index;
    json_t *sample;
    json_array_foreach (field(result, "samples_us"), index, sample)
        json_real_set(sample, factor * json_real_value(sample));
}

static estimate ratio_of(const double *before, const double *after, int count) {
    estimate ratio;
    assay_error error;
    ASSERT_OK(estimate_ratio(before, count, after, count, &ratio, &error), &error);
    return ratio;
}

TEST(an_outlier_does_not_move_the_ratio) {
    const double before[] = {10, 10, 10, 10, 10, 10, 10, 10, 10, 10};
    const double after[] = {20, 20, 20, 20, 9000, 20, 20, 20, 20, 20};
    estimate ratio = ratio_of(before, after, COUNT_OF(before));
    assert_true(ratio.median == 2 && ratio.low == 2 && ratio.high == 2);
}

TEST(the_interval_holds_the_true_ratio_99_times_in_100) {
    static const int counts[] = {FEWEST_SAMPLES, 15, 30};
    enum { TRIALS = 3000 };
    uint64_t drawn = 0;
    for (int i = 0; i < COUNT_OF(counts); i++) {
        int misses = 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            double samples[2][30];
            for (int j = 0; j < 2 * counts[i]; j++) // skewed, with a heavy tail, as times are
                samples[j % 2][j / 2] = (j % 2 + 1) / (1.0 - random_uniform(random_at(1, drawn++)));
            estimate ratio = ratio_of(samples[0], samples[1], counts[i]);
            misses += ratio.low > 2 || ratio.high < 2;
        }
        assert_in_range(misses, TRIALS / 1000, TRIALS * 13 / 1000);
    }
}

TEST(each_case_gets_its_verdict) {
    json_t *after = sample_results();
    scale_times(field(after, "results.0"), 0.5);
    scale_times(field(after, "results.1"), 1.10);
    scale_times(field(after, "results.2"), 1.02);
    save_results(after, "after.json");
    const char *table = run_passing("assay compare sample.json after.json");
    ASSERT_CONTAINS(table, "10.0       5.00   -50.0%   -50.2 to  -49.8%  faster");
    ASSERT_CONTAINS(table, "\n1 faster, 1 slower, 3 the same, 1 unclear, 2 passed in neither\n");
    ASSERT_CONTAINS(run_passing("assay compare sample.json after.json --same-within 20"),
                    "\n1 faster, 5 the same, ");

    run_passing("assay compare sample.json after.json --fail-above 15");
    ASSERT_CONTAINS(run_passing("assay compare sample.json after.json --fail-above 9.9"),
                    "slower, perhaps above 9.9%");
    outcome failed = run_shell("assay compare sample.json after.json --fail-above 5%");
    assert_int_equal(failed.status, 1);
    ASSERT_CONTAINS(failed.output, "slower, FAIL: above 5%");
    assert_string_equal(failed.errors, "");
}

TEST(a_case_that_stops_passing_fails_without_a_threshold) {
    json_t *after = sample_results();
    json_string_set(field(after, "results.0.status"), "fail");
    json_object_set_new(field(after, "results.0"), "failure",
                        json_pack("{ss}", "message", "out[3]\033[2J is NaN"));
    save_results(after, "after.json");
    outcome failed = run_shell("assay compare sample.json after.json");
    assert_int_equal(failed.status, 1);
    ASSERT_CONTAINS(failed.output, "stopped passing, FAIL\n    out[3] [2J is NaN\n");
    ASSERT_CONTAINS(run_passing("assay compare after.json sample.json"), "1 started passing");
}

TEST(cases_are_paired_across_order_defaults_and_a_new_choice) {
    json_t *after = sample_results();
    json_object_del(field(after, "results.0.case"), "invariant");
    json_object_set_new(field(after, "results.0"), "chosen", json_false());
    json_object_set_new(field(after, "results.1"), "chosen", json_true());
    json_string_set(field(after, "results.2.variant"), "renamed");
    json_integer_set(field(after, "results.3.case.m"), 5);
    json_array_append(field(after, "results"), field(after, "results.0"));
    json_array_remove(field(after, "results"), 0);
    save_results(after, "after.json");
    outcome slower = run_shell("assay compare sample.json after.json --fail-above 5");
    assert_int_equal(slower.status, 1);
    ASSERT_CONTAINS(slower.output, "rows_mma -> rows_fma");
    ASSERT_CONTAINS(slower.output, "rows_mma -> renamed");
    ASSERT_CONTAINS(slower.output,
                    "1 slower, 5 the same, 2 passed in neither, 1 only before, 1 only after\n");
}

TEST(other_conditions_get_a_warning) {
    json_t *after = sample_results();
    json_string_set(field(after, "device.name"), "Other GPU");
    json_object_set_new(after, "hot", json_true());
    save_results(after, "after.json");
    outcome warned = run_shell("assay compare sample.json after.json");
    assert_int_equal(warned.status, 0);
    ASSERT_CONTAINS(warned.errors, "warning: the devices differ: Example GPU");
    ASSERT_CONTAINS(warned.errors, "warning: the caches were hot only in after.json");
}

TEST(what_bench_and_check_write_can_be_compared) {
    run_passing("assay bench add rows=2 dim=8 --device cpu --hot --seconds 0.001 --json a=1.json");
    run_passing("assay check add rows=2 dim=8 --device cpu --json checked.json");
    ASSERT_CONTAINS(run_passing("assay compare a=1.json a=1.json"), "rows=2 dim=8  ");
    ASSERT_CONTAINS(run_passing("assay compare a=1.json checked.json"), "1 passed but not timed");
    run_refused("assay compare a=1.json checked.json --fail-above 5", 2, "needs times");
    run_refused("assay compare a=1.json sample.json", 2, "have no case in common");
}

TEST(a_file_saved_on_windows_is_read) {
    run_passing("{ printf '\\357\\273\\277'; sed 's/$/\\r/' sample.json; } >windows.json");
    ASSERT_CONTAINS(run_passing("assay compare sample.json windows.json"), "\n6 the same, ");
}

TEST(a_bad_file_or_option_gets_one_line) {
    static const char *const damages[][2] = {
        {"d", "it is empty"},
        {"9,$d", "it is not JSON in UTF-8: line "},
        {"s/\"schema\"/\"scheme\"/", "it is not from assay's --json"},
        {"s/\"schema\": 1/\"schema\": 2/", "its schema is 2, but assay "},
        {"s/\"device\"/\"gpu\"/", "'device' is missing"},
        {"s/\"results\": .*/\"results\": [], \"rest\": [/", "it has 0 results"},
        {"s/\"results\": ./&7,/", "results[0]: it is not an object"},
        {"s/\"skip\"/\"maybe\"/", "results[6]: the status is 'maybe'"},
        {"s/\"m\": 2/\"m\": []/", "results[2]: the setting 'm' is neither"},
        {"s/\"median\": 10.0/\"median\": \"10\"/", "results[0]: 'median' is not a number"},
        {"s/\"median\": 10.0/\"median\": 99/", "the median is not between"},
        {"s/\"samples_us\": ./&-1,/", "'samples_us' cannot be -1"},
        {"s/\"samples_us\": ./&null,/", "sample 0 is not a number"},
    };
    for (int i = 0; i < COUNT_OF(damages); i++) {
        temporary_write_text(*state, "damage.sed", damages[i][0]);
        run_passing("sed -f damage.sed sample.json >bad.json");
        run_refused("assay compare sample.json bad.json", 2, damages[i][1]);
    }
    run_refused("assay compare sample.json", 2, "takes two results files, not 1");
    run_refused("assay compare sample.json absent.json", 2, "cannot open absent.json");
    run_refused("assay compare sample.json sample.json --fail-above 5,5", 2, "not '5,5'");
    run_refused("assay compare sample.json sample.json --same-within nan", 2, "not 'nan'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_outlier_does_not_move_the_ratio),
        cmocka_unit_test(the_interval_holds_the_true_ratio_99_times_in_100),
        cmocka_unit_test(each_case_gets_its_verdict),
        cmocka_unit_test(a_case_that_stops_passing_fails_without_a_threshold),
        cmocka_unit_test(cases_are_paired_across_order_defaults_and_a_new_choice),
        cmocka_unit_test(other_conditions_get_a_warning),
        cmocka_unit_test(what_bench_and_check_write_can_be_compared),
        cmocka_unit_test(a_file_saved_on_windows_is_read),
        cmocka_unit_test(a_bad_file_or_option_gets_one_line),
    };
    return cmocka_run_group_tests(tests, results_setup, command_teardown);
}
