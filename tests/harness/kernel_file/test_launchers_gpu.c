// Entries that are host functions, on a CUDA GPU with nvcc. The argument is a pattern of tests'
// names.
#include <string.h>

#include "support/kernel_files.h"

// `launch` is its body. The kernel copies x[first] onwards, in blocks of one thread.
#define LAUNCHER(launch)                                                                           \
    "//@ case n=100\n//@ in x f32[n]\n//@ out y f32[n]\n//@ reference copy\n//@ entry run\n"       \
    "//@ params i32(n)\n#include <thread>\n#include <unistd.h>\n#include <stdexcept>\n"            \
    "__global__ void copy(const float *x, float *y) { y[blockIdx.x] = x[blockIdx.x]; }\n"          \
    "void run(const float *x, float *y, int n) {\n" launch "\n}\n"

static void assert_failure(json_t *results, size_t row, const char *kind, const char *cause) {
    json_t *failure = field(json_array_get(results, row), "failure");
    ASSERT_CONTAINS(string_field(failure, "message"), cause);
    assert_string_equal(string_field(failure, "kind"), kind);
}

// Timing gives each call other addresses, and then checks the last.
TEST(the_examples_pass_and_are_timed) {
    json_t *results = results_of("bench \"$EXAMPLES\"/launchers/*.cu --seconds 0.01", 0);
    int timed = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *row = json_array_get(results, i);
        if (strstr(string_field(row, "variant"), "launchers/"))
            timed += number_field(row, "time_us.median") > 0;
    }
    assert_int_equal(timed, 3);
}

TEST(hiding_work_saves_no_time) {
    json_t *results =
        results_of("bench \"$EXAMPLES\"/wrong/launcher_*.cu cheats=false,true --seconds 0.01", 0);
    double honest_us = 0;
    int compared = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        json_t *row = json_array_get(results, i);
        if (!strstr(string_field(row, "variant"), "launcher_"))
            continue;
        double time_us = number_field(row, "time_us.median");
        if (!json_is_true(field(row, "case.cheats")))
            honest_us = time_us;
        else
            REQUIRE(++compared && time_us > 0.8 * honest_us, "%s: %g us, against %g us",
                    string_field(row, "variant"), time_us, honest_us);
    }
    assert_int_equal(compared, 3);
}

TEST(a_launcher_is_guarded_and_may_wait) {
    write_file("guarded.cu",
               LAUNCHER("static bool has_run;\n"
                        "if (n == 1) copy<<<n, 1>>>(x, y), cudaDeviceSynchronize();\n"
                        "if (n == 2) copy<<<n, 1>>>(x, y), cudaMemset((void *)x, 0, 4);\n"
                        "if (n == 3 && !has_run) copy<<<n, 1>>>(x, y);\n"
                        "if (n == 4) copy<<<n, 1>>>(x, y), copy<<<1, 1>>>(x, y + n);\n"
                        "has_run = true;"));
    json_t *results = results_of("check guarded.cu n=1,2,3,4", 1);
    assert_string_equal(string_field(results, "0.status"), "pass");
    assert_failure(results, 1, "input_changed", "the input x changed");
    assert_string_equal(string_field(results, "2.status"), "fail");
    assert_failure(results, 3, "out_of_bounds", "past its end");
}

TEST(a_launch_error_or_an_exception_is_a_row) {
    write_file("faults.cu", LAUNCHER("if (n == 1) copy<<<n, 2048>>>(x, y);\n"
                                     "if (n == 2) throw std::runtime_error(\"no such size\");"));
    json_t *results = results_of("check faults.cu n=1,2", 1);
    assert_failure(results, 0, "did_not_run", "run: invalid");
    assert_failure(results, 1, "did_not_run", "it threw: no such size");
}

TEST(a_thread_may_not_be_left_running) {
    write_file("thread.cu",
               LAUNCHER("copy<<<n, 1>>>(x, y), std::thread([] { sleep(60); }).detach();"));
    assert_failure(results_of("check thread.cu", 1), 0, "did_not_run", "left a thread running");
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (!has_device("cuda") || !has_nvcc())
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_examples_pass_and_are_timed),
        cmocka_unit_test(hiding_work_saves_no_time),
        cmocka_unit_test(a_launcher_is_guarded_and_may_wait),
        cmocka_unit_test(a_launch_error_or_an_exception_is_a_row),
        cmocka_unit_test(a_thread_may_not_be_left_running),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
