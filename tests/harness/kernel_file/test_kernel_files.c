// Users' kernel files through the command, on WebGPU.
#include <string.h>

#include "base/sizes.h"
#include "support/kernel_files.h"

TEST(a_benchmark_times_our_variant_beside_the_file) {
    write_file("copy.wgsl", COPY_FILE);
    benchmark("copy.wgsl", FAULT_NONE);
}

TEST(a_mistake_names_its_line_and_cause) {
    static const char *const mistakes[][2] = {
        {"//@ gird n\n", ":1: unknown keyword 'gird'"},
        {"//@ let a = m + 1\n", ":1: unknown name 'm'"},
        {"\n//@ let a = n / 0\n", ":2: "},
        {"//@ tune n=1,2\n", ":1: n is set twice"},
        {"//@ in z f128[n]\n", ":1: unknown type 'f128'"},
        {"//@ in z f32[n - 100]\n", ":1: a size is 0"},
        {"//@ in z f32[n * n * n, n * n * n]\n", ":1: z has more than 2^32 values"},
        {"//@ in z q4_0[n]\n", ":1: z is q4_0, so its last axis must be a multiple of 32"},
        {"//@ in z u32[n] constant(-1)\n", ":1: z is u32, which cannot hold -1"},
        {"//@ in z f16[n] uniform(0, 1e5)\n", ":1: z is f16, which cannot hold 100000"},
        {"\n//@ entry nope\n", ":2: the source has no entry nope; it has main"},
        {"@compute @workgroup_size(1) fn other() {}\n", "2 kernels: other, main; name the entry"},
        {"//@ grid 1 2\n", ":1: expected the end of the line at '2'"},
        {"//@ shared 16\n", ":1: shared is only for CUDA, Metal"},
        {"//@ params u32(-1)\n", ":1: u32 is -1"},
        {"//@ params u32(n)\n", ":1: the params take 1 uniform bindings, but the source has 0"},
        {"//@ params u32(n)\nstruct P { n: u32, v: vec2f }\n@group(0) @binding(2) var<uniform> p: "
         "P;\n",
         ":1: the params take 4 bytes, but the uniform p has 16"},
        {"//@ scratch z f32[n]\n", "3 storage bindings (z, x, y), but the source has 2 (x, y)"},
        {"//@ reference gelu\n", ":6: line 1 has given the reference already"},
        {"\n\n{{ missing }}\n", ":3: unknown name 'missing'"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        char contents[1024] = "";
        string_append(contents, sizeof contents, "%s%s", mistakes[i][0], COPY_FILE);
        write_file("bad.wgsl", contents);
        run_refused("assay check bad.wgsl", 2, mistakes[i][1]);
    }
    write_file("copy.wgsl", COPY_FILE);
    run_refused("assay check copy.wgsl m=3", 2, "copy.wgsl has no 'm'; it has n,");
    run_refused("assay check folder/copy.cuh", 2, "those end in .py, .wgsl, .metal, .cu or .assay");
    run_refused("assay check copy.wgsl --device cpu", 2, "needs a webgpu device");
    run_refused("head -c 2000000 /dev/zero >big.wgsl; assay check big.wgsl", 2, "may have 1 MiB");
}

TEST(a_compiler_error_is_one_failed_row_at_the_users_line) {
    write_file("typo.wgsl", "//@ require n != 3\n" COPY_HEAD "//@ reference copy\n" KERNEL(
                                "{% for i in range(5) %}\n;\n{% endfor %}\ny[id.x] = {% if n == 1 "
                                "%}oops{% else %}x[id.x]{% endif %};\n"));
    json_t *results = results_of("check typo.wgsl n=1,2,3", 1);
    ASSERT_CONTAINS(string_field(results, "0.failure.message"), "typo.wgsl:13: ");
    assert_string_equal(string_field(results, "1.status"), "pass");
    assert_string_equal(string_field(results, "2.reason"), "requires n != 3");
}

TEST(files_from_windows_and_untouched_sources_work) {
    write_file("kernel.wgsl", "enable subgroups;\r\n" COPY_KERNEL);
    write_file(
        "windows.assay",
        "\xef\xbb\xbf//@ case\tn=7 T=f32\r\n\r\n  //@ in x T[n] // read\r\n//@ out y T[n]\r\n"
        "\t//@ grid n\r\n//@ source kernel.wgsl\r\n//@ reference copy\r\n");
    assert_string_equal(string_field(results_of("check windows.assay", 0), "0.case.T"), "f32");
    write_file("copy.wgsl", COPY_FILE);
    run_passing("tr '\\n' '\\r' <copy.wgsl >OLD.WGSL && assay check OLD.WGSL data=normal");
}

TEST(stated_contents_are_restored_and_axes_may_be_in_any_order) {
    write_file("sum.wgsl",
               "//@ in x f32[2, 3, 4]\n//@ out y f32[4, 2, 3] zeros\n//@ grid 2, 3, 4\n"
               "//@ reference copy out=y.axes(1, 2, 0)\n" KERNEL(
                   "y[id.z * 6 + id.x * 3 + id.y] += x[id.x * 12 + id.y * 4 + id.z];\n"));
    write_file("in_place.wgsl",
               "//@ inout x f32[9]\n//@ in b f32[9] constant(2)\n//@ grid 9\n//@ reference add\n"
               "@group(0) @binding(0) var<storage, read_write> x: array<f32>;\n"
               "@group(0) @binding(1) var<storage> b: array<f32>;\n"
               "@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { x[id.x] += "
               "2.0; }\n");
    benchmark("sum.wgsl", FAULT_NONE);
    benchmark("in_place.wgsl", FAULT_NONE);
}

TEST(a_dump_can_serve_as_a_reference) {
    write_file("copy.wgsl", COPY_FILE);
    run_passing("assay check copy.wgsl --dump dumped && cmp dumped/x.npy dumped/y.got.npy");
#define FROM_FILES                                                                                 \
    "//@ in x f32[100] file(dumped/x.npy)\n//@ out y f32[100]\n//@ grid 100\n//@ reference npy "   \
    "dumped/y.expected.npy\n"
    write_file("right.wgsl", FROM_FILES COPY_KERNEL);
    write_file("near.wgsl", FROM_FILES KERNEL("y[id.x] = x[id.x] * 1.001;\n"));
    write_file("allowed.wgsl",
               FROM_FILES "//@ tolerance rtol=2e-3\n" KERNEL("y[id.x] = x[id.x] * 1.001;\n"));
    write_file("lax.wgsl", FROM_FILES "//@ tolerance atol=100\n" COPY_KERNEL);
    json_t *results = results_of("check right.wgsl near.wgsl allowed.wgsl lax.wgsl", 1);
    assert_string_equal(string_field(results, "0.status"), "pass");
    assert_string_equal(string_field(results, "1.failure.kind"), "wrong");
    assert_string_equal(string_field(results, "2.status"), "pass");
    assert_string_equal(string_field(results, "3.failure.kind"), "uncheckable");
}

// The reference runs in the kernel's process, so it can stand in for a driver that hangs or
// crashes.
TEST(a_hang_or_a_crash_is_one_row_and_a_traceback_reaches_the_user) {
    write_file("reference.py", "import os, time\n"
                               "def tiny(x, n):\n"
                               "    if n == 1: time.sleep(600)\n"
                               "    if n == 2: os.kill(os.getppid(), 9)\n"
                               "    if n == 3: raise ValueError('my mistake')\n"
                               "    return x * 1e-20 if n == 4 else x\n");
    write_file("python.wgsl", COPY_HEAD "//@ reference python reference.py:tiny\n" KERNEL(
                                  "y[id.x] = x[id.x] * f32({{ n != 4 }});\n"));
    ASSERT_CONTAINS(
        string_field(results_of("check python.wgsl n=1 --timeout 1", 1), "0.failure.message"),
        "timed out");
    json_t *results = results_of("check python.wgsl n=2,4,5", 1);
    ASSERT_CONTAINS(string_field(results, "0.failure.message"), "crashed");
    assert_string_equal(string_field(results, "1.failure.kind"), "wrong");
    assert_string_equal(string_field(results, "2.status"), "pass");
    outcome raised = run_shell("assay check python.wgsl n=3 --python $PYTHON");
    assert_int_equal(raised.status, 2);
    ASSERT_CONTAINS(raised.errors, "line 5, in tiny");
    ASSERT_CONTAINS(raised.errors, "ValueError: my mistake");
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (!has_device("webgpu"))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_benchmark_times_our_variant_beside_the_file),
        cmocka_unit_test(a_mistake_names_its_line_and_cause),
        cmocka_unit_test(a_compiler_error_is_one_failed_row_at_the_users_line),
        cmocka_unit_test(files_from_windows_and_untouched_sources_work),
        cmocka_unit_test(stated_contents_are_restored_and_axes_may_be_in_any_order),
        cmocka_unit_test(a_dump_can_serve_as_a_reference),
        cmocka_unit_test(a_hang_or_a_crash_is_one_row_and_a_traceback_reaches_the_user),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
