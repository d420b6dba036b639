// `assay compare` on versions of a kernel file, and on runs that have nothing to compare.
#include "support/kernel_files.h"
#include "support/results.h"

typedef struct row {
    const char *variant;
    double time_us; // 0 for a failure
    int block;      // a tuned value, if it is not 0
    int rows;
} row;

static json_t *row_object(row self) {
    json_t *object = json_pack("{ss ss s{si} ss sb}", "op", "rms_norm", "variant", self.variant,
                               "case", "rows", self.rows + 1, "status",
                               self.time_us > 0 ? "pass" : "fail", "chosen", *self.variant == '*');
    if (self.time_us > 0)
        json_object_set_new(object, "time_us",
                            json_pack("{sf sf sf}", "median", self.time_us, "low", self.time_us,
                                      "high", self.time_us));
    if (self.block) {
        json_object_set_new(field(object, "case"), "BLOCK", json_integer(self.block));
        json_object_set_new(object, "tune_names", json_pack("[s]", "BLOCK"));
    }
    return object;
}

// Each run also has the library's choice, as one of `assay bench FILE` does.
static void save_rows(const char *path, const row *rows) {
    json_t *root = sample_results(), *results = field(root, "results");
    json_array_clear(results);
    for (; rows->variant; rows++)
        json_array_append_new(results, row_object(*rows));
    json_array_append_new(results, row_object((row){"*library", 5}));
    save_results(root, path);
}

#define BEFORE(...) save_rows("before.json", (const row[]){__VA_ARGS__, {0}})
#define AFTER(...) save_rows("after.json", (const row[]){__VA_ARGS__, {0}})
#define COMPARE "assay compare before.json after.json --fail-above 5"

static void assert_regression(const char *pair) {
    outcome compared = run_shell(COMPARE " >table; status=$?; grep FAIL table; exit $status");
    assert_int_equal(compared.status, 1);
    ASSERT_CONTAINS(compared.output, pair);
}

TEST(a_renamed_kernel_is_paired) {
    BEFORE({"v1.wgsl", 10});
    AFTER({"v2.wgsl", 20});
    assert_regression("v1.wgsl -> v2.wgsl");
    AFTER({"v2.wgsl", 0});
    assert_regression("stopped passing");
    AFTER({"v2.wgsl", 5});
    ASSERT_CONTAINS(run_passing(COMPARE), "\n1 faster, 1 the same\n");
}

TEST(kernels_in_two_folders_are_paired_by_name) {
    BEFORE({"old/a.cu", 10}, {"old/b.cu", 30});
    AFTER({"new/b.cu", 30}, {"new/a.cu", 20});
    assert_regression("old/a.cu -> new/a.cu");
}

TEST(other_tune_values_are_the_same_case) {
    BEFORE({"a.cu", 10});
    AFTER({"b.cu", 20, .block = 64});
    assert_regression("a.cu -> b.cu");
    BEFORE({"a.cu", 10, .block = 64}, {"b.cu", 30, .block = 128});
    AFTER({"a.cu", 20, .block = 128}, {"b.cu", 30, .block = 64});
    assert_regression("a.cu ");
    if (!has_device("webgpu"))
        return;
    write_file("tuned.wgsl", "//@ tune BLOCK=64,128\n" COPY_FILE);
    assert_string_equal(string_field(results_of("check tuned.wgsl", 0), "0.tune_names.0"), "BLOCK");
}

TEST(the_library_s_rows_do_not_stand_in_for_the_kernel_s) {
    BEFORE({"a.cu", 10});
    AFTER({"b.cu", 20, .rows = 8});
    run_refused(COMPARE, 2,
                "the kernel files in before.json and after.json have no case in common");
    AFTER({"b.cu", 10}, {"c.cu", 20});
    run_refused(COMPARE, 2, "cannot tell which kernel file in after.json is a version of a.cu");
    BEFORE({"a.cu", 0});
    AFTER({"b.cu", 0});
    run_refused("assay compare before.json after.json", 2, "nothing was compared");
}

static int setup(void **state) {
    if (kernel_files_setup(state))
        return -1;
    run_passing("cp $PROJECT/tests/data/results.json sample.json");
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_renamed_kernel_is_paired),
        cmocka_unit_test(kernels_in_two_folders_are_paired_by_name),
        cmocka_unit_test(other_tune_values_are_the_same_case),
        cmocka_unit_test(the_library_s_rows_do_not_stand_in_for_the_kernel_s),
    };
    return cmocka_run_group_tests(tests, setup, kernel_files_teardown);
}
