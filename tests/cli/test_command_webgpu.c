// The command on WebGPU. The check of every variant is a step of .ci/run.
#include <stdio.h>
#include <string.h>

#include "support/command.h"

static void need_adapter(void) {
    if (!strstr(run_passing("assay devices"), "webgpu:0"))
        skip();
}

TEST(a_missing_library_is_explained_and_the_rest_still_works) {
    const char *listed = run_passing("export ASSAY_WGPU=/no/such.so; assay devices");
    ASSERT_CONTAINS(listed, "webgpu   ");
    ASSERT_CONTAINS(listed, "cpu:0");
    need_adapter();
    run_refused("export ASSAY_WGPU=/no/such.so; assay check --device webgpu", 3, "/no/such.so");
    run_refused("assay check --device webgpu:99", 3, "the last is webgpu:");
}

TEST(another_version_of_the_library_is_refused) {
    need_adapter();
    if (run_shell("echo 'int wgpuGetVersion(void) { return 25 << 24 | 2 << 8; }' | "
                  "cc -shared -x c -o old.so -")
            .status != 0)
        skip();
    run_refused("export ASSAY_WGPU=./old.so; assay check --device webgpu", 3,
                "is version 25.0.2, and not 27");
}

#ifdef __APPLE__
#define LIBRARY "libwgpu_native.dylib"
#else
#define LIBRARY "libwgpu_native.so"
#endif
#define NOT_SET_UP                                                                                 \
    "unset ASSAY_WGPU CONDA_PREFIX; export XDG_DATA_HOME=$PWD HOMEBREW_PREFIX=$PWD/brew; "

TEST(the_library_is_looked_for_in_conda_and_homebrew) {
    need_adapter();
    if (strstr(run_passing(NOT_SET_UP "assay devices"), "webgpu:0"))
        skip(); // the system has a copy, which comes first
    run_refused(NOT_SET_UP "assay check --device webgpu", 3, "assay-setup");
    run_passing("mkdir -p conda/lib brew/opt/wgpu-native/lib && "
                "touch conda/lib/" LIBRARY " brew/opt/wgpu-native/lib/" LIBRARY);
    run_refused(NOT_SET_UP "assay check --device webgpu", 3, "/brew/opt/wgpu-native/lib/" LIBRARY);
    run_refused(NOT_SET_UP "export CONDA_PREFIX=$PWD/conda; assay check --device webgpu", 3,
                "/conda/lib/" LIBRARY);
}

TEST(the_one_pass_norms_fail_on_offset_data_but_not_the_check) {
    need_adapter();
    const char *table = run_passing("assay check layer_norm rows=8 dim=512 --device webgpu");
    ASSERT_CONTAINS(table, "on data=offset; a teaching variant");
    ASSERT_CONTAINS(table, "5 passed, 0 failed, 2 known failures of teaching variants");

    const char *const named[] = {
        "assay check layer_norm/one_pass rows=8 dim=512 --device webgpu",
        "assay check layer_norm/one_pass_vec4 rows=8 dim=512 --device webgpu"};
    for (int i = 0; i < 2; i++) {
        outcome asked_for = run_shell(named[i]);
        assert_int_equal(asked_for.status, 1);
        ASSERT_CONTAINS(asked_for.output, "data=offset");
    }
    ASSERT_CONTAINS(run_passing("assay list layer_norm"), "for teaching: never chosen");
}

// No quick case is large enough for them.
TEST(the_largest_tiles_pass) {
    need_adapter();
    const char *const call = "assay check matmul/register_tiles m=1500 n=1412 k=36 bias=f32 "
                             "data=normal --device webgpu";
    char line[256];
    snprintf(line, sizeof line, "%s --emit", call);
    ASSERT_CONTAINS(run_passing(line), "const TILE = 128u;");
    ASSERT_CONTAINS(run_passing(call), "1 passed");
}

TEST(software_skips_a_large_case_for_a_variant_that_is_neither_chosen_nor_named) {
    need_adapter();
    const char *table =
        run_passing("assay check matmul m=64 n=64 k=1224 data=normal --device webgpu");
    if (!strstr(table, "llvmpipe"))
        skip();
    ASSERT_CONTAINS(table, "skip   over 10^7 operations in software");
    ASSERT_CONTAINS(table, "1 passed, 0 failed, 2 skipped");
    ASSERT_CONTAINS(
        run_passing("assay check matmul/plain m=64 n=64 k=1224 data=normal --device webgpu"),
        "1 passed, 0 failed in");
    ASSERT_CONTAINS(run_passing("assay check matmul m=64 n=64 k=1220 data=normal --device webgpu"),
                    "3 passed, 0 failed in");
}

TEST(a_device_without_timestamps_is_timed_by_the_host) {
    need_adapter();
    ASSERT_CONTAINS(run_passing("assay bench add rows=64 dim=64 --device webgpu --default-limits "
                                "--hot --seconds 0.01"),
                    "timed by the host");
}

TEST(the_ladders_have_every_rung) {
    need_adapter();
    outcome ran = run_shell("assay bench --suite ladders --device webgpu --once");
    assert_int_equal(ran.status, 0);
    const char *const rungs[] = {" two_pass ",        " two_pass_vec4 ",   " one_pass ",
                                 " one_pass_vec4 ",   " welford ",         " welford_vec4 ",
                                 " thread_row_vec4 ", " thread_two_rows ", " workgroup_row ",
                                 " subgroup_rows ",   " shared_tile ",     " register_tiles ",
                                 " workgroup_head ",  " plain ",           NULL};
    for (const char *const *rung = rungs; *rung; rung++)
        ASSERT_CONTAINS(ran.output, *rung);
    if (strstr(ran.output, "llvmpipe"))
        ASSERT_CONTAINS(ran.errors, "sizes are shrunk");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_library_is_explained_and_the_rest_still_works),
        cmocka_unit_test(another_version_of_the_library_is_refused),
        cmocka_unit_test(the_library_is_looked_for_in_conda_and_homebrew),
        cmocka_unit_test(the_one_pass_norms_fail_on_offset_data_but_not_the_check),
        cmocka_unit_test(the_largest_tiles_pass),
        cmocka_unit_test(
            software_skips_a_large_case_for_a_variant_that_is_neither_chosen_nor_named),
        cmocka_unit_test(a_device_without_timestamps_is_timed_by_the_host),
        cmocka_unit_test(the_ladders_have_every_rung),
    };
    return cmocka_run_group_tests(tests, command_setup, command_teardown);
}
