// The command's usage, its refusals, and what it writes.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "support/command.h"

#define SMALL "matmul m=2 n=8 k=32"

TEST(it_describes_itself) {
    ASSERT_CONTAINS(run_passing("assay --help"), "Usage: assay COMMAND");
    ASSERT_CONTAINS(run_passing("assay bench --help"), "--hot");
    ASSERT_CONTAINS(run_passing("assay --version"), ASSAY_VERSION);
    ASSERT_CONTAINS(run_passing("assay devices"), "cpu:0");
    ASSERT_CONTAINS(run_passing("assay list"), "layer_norm");
    ASSERT_CONTAINS(run_passing("assay list matmul"), "variants on cuda");
}

TEST(bad_usage_gets_one_line_and_status_2) {
    static const char *const refusals[][2] = {
        {"check --hot", "check has no option '--hot'"},
        {"check --quick=2", "--quick takes no value"},
        {"check --seed", "--seed needs a value"},
        {"check --seed -1", "--seed must be a whole number"},
        {"check --seed 99999999999999999999", "--seed must be a whole number"},
        {"check --seed 1 --seed 2", "--seed is given twice"},
        {"check --threads 0", "--threads must be a whole number from 1"},
        {"bench --seconds nan", "--seconds must be above 0"},
        {"check matmull", "unknown op 'matmull' (did you mean 'matmul'?); the ops are matmul, "},
        {"check matmul/best", "unknown variant 'best'"},
        {"check m=1", "name the op that 'm=1' is for"},
        {"check matmul rows=1", "matmul has no 'rows'"},
        {"check matmul m=0", "m=0: must be a whole number from 1"},
        {"check matmul m=1.5", "m=1.5: must be a whole number"},
        {"check matmul m=1,", "m=: must be a whole number"},
        {"check matmul m=1 m=2", "to sweep it, write m=A,B"},
        {"check matmul w=q3_0", "w=q3_0: must be one of f32, f16"},
        {"check matmul x=q4_0", "x=q4_0: must be one of f32, f16, bf16"},
        {"check matmul k=33 w=q4_0", "k must be a multiple of 32"},
        {"check matmul w.layout=diagonal", "must be one of usual, plain"},
        {"check matmul math=sloppy", "must be one of exact, fast"},
        {"check matmul softcap=inf", "must be a number that fits a float32"},
        {"check rms_norm eps=-1", "eps is -1, but must be from"},
        {"check rms_norm eps=0", "cannot be 0"},
        {"check add in_place=a out=f16", "to work in place"},
        {"check matmul m=1000000 n=1000000 k=1000000", "TiB of memory"},
        {"check matmul m=281474976710656 k=281474976710656", "more than 2^48 values"},
        {"check matmul/columns m=9 n=4 k=4", "nothing ran"},
        {"bench --vs mkl", "unknown peer 'mkl'"},
        {"bench --vs cublas", "cublas needs --device cuda"},
        {"check --emit", "--emit has nothing to show"},
        {"check --json missing/results.json", "cannot write missing/results.json"},
        {"check --csv .", "cannot write .: Is a directory"},
        {"check --json - --csv -", "cannot both write"},
        {"check " SMALL " >/dev/full", "cannot write the output"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        char line[256];
        snprintf(line, sizeof line, "assay %s --device cpu", refusals[i][0]);
        run_refused(line, 2, refusals[i][1]);
    }
    run_refused("assay", 2, "no command was given");
    run_refused("assay measure", 2, "unknown command 'measure'");
    run_refused("assay list 'two\nlines'", 2, "unknown op 'two lines'");
    run_refused("assay check --device cpu:first", 2, "'first' is not an index");
}

TEST(a_missing_device_gets_status_3) {
    run_refused("assay check --device cpu:1", 3, "no device cpu:1");
    run_refused("assay bench --device abacus", 3, "no device 'abacus'");
}

TEST(a_sweep_varies_its_last_setting_fastest) {
    json_t *results =
        field(run_for_json("check matmul/plain m=1,9 n=4 k=32 w=f16,q4_0", 0), "results");
    assert_int_equal(json_array_size(results), 4);
    for (size_t i = 0; i < 4; i++) {
        json_t *row = json_array_get(results, i);
        assert_true(number_field(row, "case.m") == (i < 2 ? 1 : 9));
        assert_string_equal(string_field(row, "case.w"), i % 2 ? "q4_0" : "f16");
        assert_string_equal(string_field(row, "status"), "pass");
        assert_null(json_object_get(row, "time_us"));
    }
}

static double mean_error_with_seed(double seed) {
    char arguments[128];
    snprintf(arguments, sizeof arguments, "check " SMALL " --seed %.0f", seed);
    return number_field(run_for_json(arguments, 0), "results.0.error.mean");
}

TEST(a_seed_replays_a_run) {
    json_t *root = run_for_json("check " SMALL, 0);
    double seed = number_field(root, "seed"), error = number_field(root, "results.0.error.mean");
    assert_true(mean_error_with_seed(seed) == error);
    assert_true(mean_error_with_seed(1) != mean_error_with_seed(2));
}

static bool is_near(double value, double wanted) {
    return fabs(value / wanted - 1) < 1e-6;
}

TEST(a_benchmark_gives_the_documented_fields) {
    json_t *root = run_for_json("bench matmul m=2 n=256 k=512 --seconds 0.01", 0);
    assert_true(number_field(root, "schema") == 1);
    assert_string_equal(string_field(root, "device.backend"), "cpu");
    assert_true(*string_field(root, "device.name"));
    assert_true(json_is_false(field(root, "hot")));
    assert_int_equal(json_array_size(field(root, "results")), 1);

    json_t *row = field(root, "results.0");
    assert_string_equal(string_field(row, "op"), "matmul");
    assert_true(*string_field(row, "variant") && json_is_true(field(row, "chosen")));
    assert_string_equal(string_field(row, "status"), "pass");
    double median = number_field(row, "time_us.median");
    assert_true(number_field(row, "time_us.low") <= median);
    assert_true(number_field(row, "time_us.high") >= median);
    double bytes = 4 * (2 * 512 + 256 * 512 + 2 * 256), flops = 2 * 2 * 256 * 512;
    assert_true(is_near(number_field(row, "gb_per_s"), bytes / median / 1e3));
    assert_true(is_near(number_field(row, "tflop_per_s"), flops / median / 1e6));

    json_t *limits = field(root, "device.limits");
    double least_us = fmax(fmax(bytes / number_field(limits, "read_gb_per_s") / 1e3,
                                flops / number_field(limits, "f32_tflop_per_s") / 1e6),
                           number_field(limits, "launch_us"));
    assert_true(is_near(number_field(row, "of_limit"), least_us / median));
}

TEST(rivals_that_round_pass_beside_those_that_do_not) {
    ASSERT_CONTAINS(run_passing("assay bench matmul m=3 n=64 k=256 w=q4_0 math=fast --all --hot"
                                " --seconds 0.01 --device cpu"),
                    " 0 failed");
}

TEST(rivals_get_a_row_each_in_every_format) {
    const char *table = run_passing("assay bench " SMALL " --all --hot --vs openblas --seconds 0.01"
                                    " --device cpu --json all.json --csv all.csv");
    ASSERT_CONTAINS(table, "Caches are hot");
    ASSERT_CONTAINS(table, "(chosen)");
    ASSERT_CONTAINS(table, "skip   needs w contiguous along n");

    json_t *root = json_load_file("all.json", 0, NULL), *row;
    size_t index, timed = 0;
    json_array_foreach (field(root, "results"), index, row)
        timed += json_object_get(row, "time_us") && number_field(row, "copies") == 1;
    assert_true(timed >= 3 && timed < index);
    row = json_array_get(field(root, "results"), index - 1);
    assert_string_equal(string_field(row, "variant"), "openblas");
    assert_true(number_field(row, "time_us.median") > 0);
    json_decref(root);

    const char *csv = run_passing("cat all.csv");
    ASSERT_CONTAINS(csv, ",matmul,openblas,m=2 n=8 k=32,pass,");
    for (; (csv = strstr(csv, "\r\n")); csv += 2)
        index--;
    assert_true(index + 1 == 0); // the header is the one more
}

TEST(csv_on_standard_output_is_alone_there) {
    outcome result = run_shell("assay check matmul m=9 n=4 k=4 --verbose --device cpu --csv -");
    assert_int_equal(result.status, 0);
    assert_ptr_equal(strstr(result.output, "device,op,variant,case,status,"), result.output);
    ASSERT_CONTAINS(result.output, ",columns,m=9 n=4 k=4,skip,,,,,,,,,,needs w contiguous");
    ASSERT_CONTAINS(result.errors, " 0 failed");
}

TEST(a_cell_with_a_comma_is_quoted) {
    ASSERT_CONTAINS(run_shell("assay check matmul m=9 n=4 k=4 w.layout=transposed --verbose "
                              "--device cpu --csv -")
                        .output,
                    ",\"takes at most 8 rows, unless invariant\"\r\n");
}

TEST(one_launch_is_checked_and_not_timed) {
    json_t *row = field(run_for_json("bench " SMALL " --once", 0), "results.0");
    assert_string_equal(string_field(row, "status"), "pass");
    assert_true(number_field(row, "error.of_bound") > 0);
    assert_null(json_object_get(row, "time_us"));
}

TEST(an_older_file_survives_a_run_that_gives_nothing) {
    run_passing("mkdir kept && cp $PROJECT/tests/data/results.json kept");
    run_refused("assay check matmul m=0 --device cpu --json kept/results.json", 2, "m=0");
    run_refused("assay check matmul/columns m=9 n=4 k=4 --device cpu --json kept/results.json", 2,
                "nothing ran");
    run_passing("cmp kept/* $PROJECT/tests/data/results.json");
    run_passing("assay check " SMALL " --device cpu --json kept/results.json");
    ASSERT_CONTAINS(run_passing("cat kept/results.json"), "\"backend\": \"cpu\"");
    assert_string_equal(run_passing("ls -A kept"), "results.json\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_describes_itself),
        cmocka_unit_test(bad_usage_gets_one_line_and_status_2),
        cmocka_unit_test(a_missing_device_gets_status_3),
        cmocka_unit_test(a_sweep_varies_its_last_setting_fastest),
        cmocka_unit_test(a_seed_replays_a_run),
        cmocka_unit_test(a_benchmark_gives_the_documented_fields),
        cmocka_unit_test(rivals_that_round_pass_beside_those_that_do_not),
        cmocka_unit_test(rivals_get_a_row_each_in_every_format),
        cmocka_unit_test(csv_on_standard_output_is_alone_there),
        cmocka_unit_test(a_cell_with_a_comma_is_quoted),
        cmocka_unit_test(one_launch_is_checked_and_not_timed),
        cmocka_unit_test(an_older_file_survives_a_run_that_gives_nothing),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
