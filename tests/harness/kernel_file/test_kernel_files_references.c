// References that are not built in: Python functions and stored results. Each right kernel here
// has a wrong twin that a cruder bound would pass.
#include <stdio.h>
#include <string.h>

#include "support/kernel_files.h"

// A kernel with a thread for each row of x, whose `typo` is 0 in the first case and 1 in the
// second.
static json_t *check_twins(const char *lines, const char *function, const char *body) {
    char source[4096];
    snprintf(source, sizeof source, "import numpy as np\ndef f%s\n", function);
    write_file("twins.py", source);
    snprintf(source, sizeof source,
             "//@ case typo=0,1\n%s//@ grid 8\n//@ reference python twins.py:f\n" BINDINGS
             "const typo = {{ typo }} == 1;\n"
             "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {\n"
             "let row = id.x * 64;\n%s\n}\n",
             lines, body);
    write_file("twins.wgsl", source);
    json_t *results = results_of("check twins.wgsl", 1);
    REQUIRE(strcmp(string_field(results, "0.status"), "pass") == 0, "the right one failed: %s",
            string_field(results, "0.failure.message"));
    assert_string_equal(string_field(results, "1.status"), "fail");
    return field(results, "1.failure");
}

#define ROWS "//@ in x f32[8, 64]\n//@ out y f32[8, 64]\n"
#define EACH "for (var i = row; i < row + 64; i++) "

TEST(a_function_gets_every_pattern) {
    json_t *failure = check_twins(
        ROWS, "(x): return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6)",
        "var sum = 0.0;" EACH "{ sum += x[i] * x[i]; }" EACH
        "{ y[i] = x[i] / select(sqrt(sum / 64 + 1e-6), sqrt(sum / 64) + 1e-6, typo); }");
    ASSERT_CONTAINS(string_field(failure, "message"), "data=");
}

TEST(a_small_result_does_not_hide_beside_a_large_one) {
    check_twins(ROWS, "(x): return x * np.where(np.arange(64) == 0, 1e6, 1)",
                EACH "{ y[i] = x[i] * select(select(1.0, 1.001, typo), 1e6, i == row); }");
}

TEST(a_serial_sum_passes_and_tf32_does_not) {
    check_twins("//@ in x f32[8, 64]\n//@ out y f32[8]\n", "(x): return x.astype(float).sum(-1)",
                "var sum = 0.0;" EACH
                "{ sum += bitcast<f32>((bitcast<u32>(x[i]) + select(0u, 0x1000u, typo)) & "
                "select(0xffffffffu, 0xffffe000u, typo)); } y[id.x] = sum;");
}

TEST(infinities_must_match) {
    check_twins(ROWS, "(x): return np.where(np.arange(64) < 60, x, -np.inf)",
                "var fill = select(0xff800000u, 0xff7fffffu, typo);" EACH
                "{ y[i] = select(bitcast<f32>(fill), x[i], i < row + 60); }");
}

TEST(a_function_is_judged_only_where_it_is_defined) {
    check_twins(ROWS, "(x): return np.sqrt(x)",
                EACH "{ y[i] = sqrt(abs(x[i])) * select(1.0, 1.0001, typo); }");
}

TEST(an_inout_that_is_left_as_it_was_fails) {
    json_t *failure =
        check_twins("//@ in x f32[8, 64]\n//@ inout y f32[8, 64]\n", "(x, y): return y - 2e-6 * x",
                    EACH "{ y[i] -= select(2e-6, 0.0, typo) * x[i]; }");
    ASSERT_CONTAINS(string_field(failure, "message"), "left as they were");
}

TEST(a_maximum_must_take_every_lane_of_a_few_long_rows) {
    check_twins(
        "//@ in x f32[8, 2048]\n//@ out y i32[8]\n", "(x): return x.argmax(-1)",
        "let first = id.x * 2048; var best = 0u;"
        "for (var i = 1u; i < 2048; i++) {"
        "    if (x[first + i] > x[first + best] && !(typo && i % 1024 / 4 == 77)) { best = i; }"
        "} y[id.x] = bitcast<f32>(best);");
}

TEST(so_must_the_maximum_of_a_softmax) {
    check_twins(
        ROWS, "(x): e = np.exp(x - x.max(-1, keepdims=True)); return e / e.sum(-1, keepdims=True)",
        "var top = -3e38; var sum = 0.0;" EACH
        "{ if (!typo || i != row + 40) { top = max(top, x[i]); } }" EACH
        "{ sum += exp(x[i] - top); }" EACH "{ y[i] = exp(x[i] - top) / sum; }");
}

TEST(scores_of_two_inputs_are_all_negative_once_and_may_tie) {
    check_twins("//@ in x f32[8, 64]\n//@ inout y f32[8, 64]\n",
                "(x, y): s = (x[:, :8, None].astype(float) * y.reshape(8, 8, 8)).sum(1); "
                "e = np.exp(s - s.max(-1, keepdims=True)); "
                "return np.tile(e / e.sum(-1, keepdims=True), 8)",
                "var s: array<f32, 8>; var top = select(-3e38, 0.0, typo); var sum = 0.0;"
                "for (var i = 0u; i < 64; i++) { s[i % 8] += x[row + i / 8] * y[row + i]; }"
                "for (var i = 0; i < 8; i++) { top = max(top, s[i]); }"
                "for (var i = 0; i < 8; i++) { sum += exp(s[i] - top); }" EACH
                "{ y[i] = exp(s[i % 8] - top) / max(sum, 1e-30); }");
}

TEST(an_index_reaches_both_ends_of_its_range) {
    const char *lines = "//@ in x f32[8, 64] index(100000)\n//@ out y f32[8, 64]\n";
    check_twins(lines, "(x): return x + 0.5", EACH "{ y[i] = max(x[i], f32(typo)) + 0.5; }");
    check_twins(lines, "(x): return (x == 99999) + 1.0",
                EACH "{ y[i] = f32(x[i] == 99999 && !typo) + 1; }");
}

TEST(an_integer_may_fall_either_way_at_a_near_tie) {
    check_twins("//@ in x f32[8, 64] uniform(49.49998, 49.50002)\n//@ out y i32[8, 64]\n",
                "(x): return np.rint(x).astype(np.int32)",
                EACH "{ y[i] = bitcast<f32>(i32(round(x[i] * 1.0000001)) + 2 * i32(typo)); }");
}

TEST(a_function_may_round_to_f16_on_its_way) {
    check_twins(
        ROWS,
        "(x): return (x / abs(x).max(-1, keepdims=True)).astype(np.float16).astype(float) * 3",
        "var top = 0.0;" EACH "{ top = max(top, abs(x[i])); }" EACH
        "{ y[i] = x[i] / top * select(3.0, 3.1, typo); }");
}

// ---- Rows that say how they were judged ----

TEST(a_row_says_that_the_files_tolerance_judged_it) {
    write_file("loose.wgsl", COPY_HEAD "//@ reference copy\n//@ tolerance atol=0 rtol=0.5\n" KERNEL(
                                 "y[id.x] = 0.6 * x[id.x];"));
    json_t *results = results_of("check loose.wgsl", 0);
    assert_true(number_field(results, "0.tolerance.rtol") == 0.5);
    ASSERT_CONTAINS(run_passing("assay check loose.wgsl"), "the file's own tolerance");

    write_file("copy.wgsl", COPY_FILE);
    assert_false(
        json_is_object(json_object_get(field(results_of("check copy.wgsl", 0), "0"), "tolerance")));
}

TEST(stored_results_say_that_one_input_was_tried_and_an_infinity_loosens_nothing) {
    run_passing("\"$PYTHON\" -c 'import numpy; numpy.save(\"y.npy\", [-numpy.inf, 5, 5, 5])'");
    write_file("stored.wgsl",
               "//@ case value=5,0,5.01\n//@ in x f32[4] constant(1)\n//@ out y f32[4]\n"
               "//@ grid 4\n//@ reference npy y.npy\n" KERNEL(
                   "var fill = 0xff800000u;"
                   "y[id.x] = select(x[id.x] * {{ value }}, bitcast<f32>(fill), id.x == 0);"));
    json_t *results = results_of("check stored.wgsl", 1);
    assert_string_equal(string_field(results, "0.status"), "pass");
    assert_true(json_is_true(field(results, "0.one_input")));
    assert_string_equal(string_field(results, "1.status"), "fail");
    assert_string_equal(string_field(results, "2.status"), "fail");
    ASSERT_CONTAINS(run_passing("assay check stored.wgsl value=5"), "only one input was tried");
}

TEST(the_starters_serial_sum_passes_on_a_long_row) {
    run_passing("assay new rms_norm long.wgsl && assay check long.wgsl rows=3 dim=16384");
}

int main(void) {
    if (!has_device("webgpu"))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_function_gets_every_pattern),
        cmocka_unit_test(a_small_result_does_not_hide_beside_a_large_one),
        cmocka_unit_test(a_serial_sum_passes_and_tf32_does_not),
        cmocka_unit_test(infinities_must_match),
        cmocka_unit_test(a_function_is_judged_only_where_it_is_defined),
        cmocka_unit_test(an_inout_that_is_left_as_it_was_fails),
        cmocka_unit_test(a_maximum_must_take_every_lane_of_a_few_long_rows),
        cmocka_unit_test(so_must_the_maximum_of_a_softmax),
        cmocka_unit_test(scores_of_two_inputs_are_all_negative_once_and_may_tie),
        cmocka_unit_test(an_index_reaches_both_ends_of_its_range),
        cmocka_unit_test(an_integer_may_fall_either_way_at_a_near_tie),
        cmocka_unit_test(a_function_may_round_to_f16_on_its_way),
        cmocka_unit_test(a_row_says_that_the_files_tolerance_judged_it),
        cmocka_unit_test(
            stored_results_say_that_one_input_was_tried_and_an_infinity_loosens_nothing),
        cmocka_unit_test(the_starters_serial_sum_passes_on_a_long_row),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
