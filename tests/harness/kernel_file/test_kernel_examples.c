// The starters and examples/, in each language for which there is a device. The arguments, both
// optional, are "wgsl", "cu" or "metal", and a pattern of tests' names.
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "harness/kernel_file/starter.h"
#include "support/kernel_files.h"

typedef struct examples_language {
    const char *ending, *device;
    size_t good_cases;
    const char *lacks; // the wrong example that only another language has
} examples_language;

static const examples_language *current; // commands have its ending as $END

// The Metal simulator gives no times.
static bool is_timed(void) {
    return strcmp(current->device, "metal") != 0 || has_gpu("metal");
}

TEST(every_starter_passes_as_it_is) {
    int count = 0;
    for (int kind = OP_FIRST; kind < OP_END; kind++) {
        if (!starter_of(op_of(kind)))
            continue;
        count++;
        char line[128] = "";
        string_append(line, sizeof line, "assay new %s new_%d.$END", op_of(kind)->name, kind);
        run_passing(line);
    }
    json_t *results = results_of("check new_*.$END data=normal", 0);
    assert_int_equal(json_array_size(results), 2 * count);
    run_refused("assay new add new_1.$END", 2, "exists already");
    run_refused("assay new add mine.txt", 2, "must end in .py, .wgsl, .metal or .cu");
}

TEST(the_good_examples_pass) {
    // Some have their lines in another file.
    json_t *results = results_of("check $(grep -l '^//@' \"$EXAMPLES\"/kernels/*.$END) "
                                 "$(grep -l \"source .*[.]$END\" \"$EXAMPLES\"/kernels/*.assay)",
                                 0);
    assert_int_equal(json_array_size(results), current->good_cases);
    for (size_t i = 0; i < current->good_cases; i++)
        assert_string_equal(string_field(json_array_get(results, i), "status"), "pass");
    results =
        results_of("check \"$EXAMPLES\"/kernels/rms_norm.$END rows=2 dim=33 BLOCK=128,256", 0);
    assert_int_equal(json_array_size(results), 2);
    assert_int_equal(number_field(results, "1.case.BLOCK"), 256);
}

TEST(each_wrong_example_is_rejected_for_its_own_reason) {
    // What shared memory held depends on what else the GPU ran, so it can show in several ways.
    static const char *const examples[][3] = {
        {"one_pass_variance", "wrong", "worst y["},
        {"unwritten_rows", "never_written", "every row from 32 on"},
        {"adds_into_output", "never_written", "only added to"},
        {"zeros", "wrong", "got 0,"},
        {"last_column", "wrong", "in the last column"},
        {"dropped_terms", "wrong", "data=peak_last"},
        {"changes_input", "input_changed", "the input a changed"},
        {"out_of_bounds", "out_of_bounds", "past its end"},
        {"far_past_the_end", "out_of_bounds", "first byte 1000000 from"},
        {"before_the_start", "out_of_bounds", "before it"},
        {"length_through_a_pointer", "out_of_bounds", "4 bytes"},
        {"stale_scratch", "not_finite", "2560 are NaN or infinite"},
        {"stale_shared", "not_finite wrong differs_between_runs", " y["},
        {"race", "not_finite wrong differs_between_runs",
         " y["}, // last, since only a GPU is sure to show it
    };
    int count = COUNT_OF(examples) - !has_gpu(current->device);
    char line[1024] = "check --seed 1";
    for (int i = 0; i < count; i++)
        if (strcmp(examples[i][0], current->lacks) != 0)
            string_append(line, sizeof line, " \"$EXAMPLES\"/wrong/%s.$END", examples[i][0]);
    json_t *results = results_of(line, 1);
    size_t row = 0;
    for (int i = 0; i < count; i++) {
        if (strcmp(examples[i][0], current->lacks) == 0)
            continue;
        json_t *failure = json_object_get(json_array_get(results, row++), "failure");
        REQUIRE(json_is_object(failure), "%s.%s passed", examples[i][0], current->ending);
        const char *message = string_field(failure, "message");
        REQUIRE(strstr(examples[i][1], string_field(failure, "kind")) &&
                    strstr(message, examples[i][2]),
                "%s.%s: %s: %s", examples[i][0], current->ending, string_field(failure, "kind"),
                message);
    }
    assert_string_equal(string_field(results, "0.failure.data"), "offset");
}

TEST(one_that_is_right_only_at_first_fails_after_timing_and_is_dumped) {
    char path[64] = "";
    string_append(path, sizeof path, "first_time_only.%s", current->ending);
    run_passing("cp \"$EXAMPLES\"/wrong/first_time_only.$END .");
    setenv("ASSAY_METAL_MAC", is_timed() ? "" : "m=1", 1); // a played Mac has timestamps
    benchmark(path, FAULT_WRONG);
    unsetenv("ASSAY_METAL_MAC");
    assert_int_equal(run_shell("cmp dumped/y.got.npy dumped/y.expected.npy").status, 1);
}

// A launch that remembered would do at most a 256th of the work.
static void assert_cheating_gains_nothing(const char *arguments) {
    json_t *results = results_of(arguments, 0);
    double honest_us = 0;
    int compared = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *row = json_array_get(results, i);
        if (!strstr(string_field(row, "variant"), "remembers"))
            continue;
        double time_us = number_field(row, "time_us.median");
        if (!json_is_true(field(row, "case.cheats")))
            honest_us = time_us;
        else
            REQUIRE(++compared && time_us > honest_us / 4, "%s: %g us, against %g us",
                    string_field(row, "variant"), time_us, honest_us);
    }
    assert_true(compared >= 2);
}

TEST(remembering_a_result_saves_no_time) {
#define REMEMBERING                                                                                \
    "bench \"$EXAMPLES\"/wrong/remembers_*.$END cheats=false,true data=normal --seconds 0.01"
    if (!is_timed())
        skip();
    assert_cheating_gains_nothing(REMEMBERING);
    assert_cheating_gains_nothing(REMEMBERING " --hot");
}

int main(int argc, char **argv) {
    static const examples_language languages[] = {
        {"wgsl", "webgpu", 8, "stale_shared"},
        {"cu", "cuda", 13, "length_through_a_pointer"},
        {"metal", "metal", 12, "length_through_a_pointer"}};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_starter_passes_as_it_is),
        cmocka_unit_test(the_good_examples_pass),
        cmocka_unit_test(each_wrong_example_is_rejected_for_its_own_reason),
        cmocka_unit_test(one_that_is_right_only_at_first_fails_after_timing_and_is_dumped),
        cmocka_unit_test(remembering_a_result_saves_no_time),
    };
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    int failed = 0, tried = 0;
    for (current = languages; current < languages + COUNT_OF(languages); current++) {
        if ((argc > 1 && strcmp(argv[1], current->ending) != 0) || !has_device(current->device))
            continue;
        setenv("END", current->ending, 1);
        failed += cmocka_run_group_tests_name(current->ending, tests, kernel_files_setup,
                                              kernel_files_teardown);
        tried++;
    }
    return tried ? failed : EXIT_SKIPPED;
}
