// What is Metal's own in kernel files. It runs on a Mac, and elsewhere in the simulator.
#include "base/sizes.h"
#include "support/kernel_files.h"

#define LINES                                                                                      \
    "//@ in x f32[100]\n//@ out y f32[100]\n//@ threads 100\n//@ block 64\n//@ reference copy\n"

// It copies only if every value has arrived where it should.
static const char library[] =
    "#include <metal_stdlib>\n"
    "#include \"beside.h\"\n"
    "#if 0\n#include \"beside.h\"\n#include \"nowhere.h\"\n#include <deep/types.h>\n#endif\n"
    "#include <deep/types.h>\n"
    "constant bool IS_ON [[function_constant(3)]];\n"
    "constant short STEP [[function_constant(200)]];\n"
    "constant float SCALE [[function_constant(7)]];\n"
    "template <typename T>\n"
    "kernel void moved(device const T *x [[buffer(1)]], constant mixed &m [[buffer(4)]],\n"
    "                  device T *y [[buffer(5)]], constant uint &n [[buffer(30)]],\n"
    "                  threadgroup T *held [[threadgroup(0)]], uint i [[thread_position_in_grid]]) "
    "{\n"
    "    bool arrived = m.a == -1 && m.b == 1L << 40 && m.c == -3 && m.d && m.e.z == 6 &&\n"
    "                   m.f == 0.5h && n == 100 && IS_ON && STEP == -2 && SCALE == 2.0f;\n"
    "    held[i % 64] = x[i];\n"
    "    y[i] = arrived ? held[i % 64] * BESIDE * GIVEN : 0.0f;\n"
    "}\n"
    "template [[host_name(\"moved_f32\")]] kernel decltype(moved<float>) moved<float>;\n"
    "template [[host_name(\"moved_pairs\")]] kernel decltype(moved<float2>) moved<float2>;\n";

#define STRUCT "{i32(-1), i64(1099511627776), i16(-3), bool(true), vec3u(4, 5, 6), f16(0.5)}"
#define ARGS "//@ args 1: x, 4: " STRUCT ", y, 30: u32(100)\n"
#define CONSTANTS "//@ constants IS_ON=true, 200=-2 SCALE=2\n"
#define ENTRY "//@ entry moved_f32\n"
#define SHARED "//@ shared 255\n"

static void write_lines(const char *name, const char *more) {
    char lines[1024] = "";
    string_append(lines, sizeof lines,
                  "//@ source lib/moved.metal\n//@ options -I include -D GIVEN\n" LINES "%s", more);
    write_file(name, lines);
}

static int set_up(void **state) {
    int status = kernel_files_setup(state);
    run_passing("mkdir -p lib include/deep");
    write_file("lib/moved.metal", library);
    write_file("lib/beside.h", "\xef\xbb\xbf#pragma once\r\n/* #include \"nowhere.h\"\r\n*/\r\n"
                               "#include \"beside.h\"\r\nconstant float BESIDE = 1.0f;");
    write_file("include/deep/types.h",
               "#pragma once\n#include \"../../lib/beside.h\"\n"
               "struct mixed { int a; long b; short c; bool d; metal::uint3 e; half f; };\n");
    return status;
}

TEST(a_library_runs_untouched) {
    write_lines("moved.assay", ENTRY ARGS CONSTANTS SHARED);
    assert_string_equal(string_field(results_of("check moved.assay", 0), "0.status"), "pass");
}

TEST(what_does_not_match_the_kernel_is_named) {
    static const char *const mistakes[][2] = {
        {ARGS CONSTANTS SHARED, "the source has 2 kernels: moved_"},
        {"//@ entry moved_f23\n" ARGS CONSTANTS SHARED,
         ":8: kernel moved_f23: there is no such kernel (did you mean 'moved_f32'"},
        {ENTRY ARGS CONSTANTS, "held of moved_f32, at [[threadgroup(0)]], needs a size"},
        {ENTRY ARGS CONSTANTS "//@ shared 40000\n", "shared memory"},
        {ENTRY "//@ args 1: x, 4: " STRUCT ", y\n" CONSTANTS SHARED,
         "n of moved_f32, at [[buffer(30)]], is given nothing"},
        {ENTRY "//@ args 1: x, 4: {i32(1)}, y, 30: u32(1)\n" CONSTANTS SHARED,
         "has 64 bytes, but is given a struct, which has 4"},
        {ENTRY "//@ args 1: x, 4: " STRUCT ", y, 30: f32(100)\n" CONSTANTS SHARED,
         "has the type uint, but is given f32"},
        {ENTRY ARGS "//@ constants STEP=40000\n" SHARED, "STEP has the type short, which cannot"},
        {ENTRY ARGS "//@ constants STEP=0.5\n" SHARED, "cannot hold 0.5"},
        {ENTRY ARGS "//@ constants SCAEL=1\n" SHARED,
         ":10: kernel moved_f32: there is no function constant SCAEL"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        write_lines("bad.assay", mistakes[i][0]);
        outcome got = run_shell("assay check bad.assay 2>&1");
        assert_int_not_equal(got.status, 0);
        ASSERT_CONTAINS(got.output, mistakes[i][1]);
    }
}

TEST(a_mistake_in_a_line_is_refused_before_anything_is_compiled) {
    static const char *const mistakes[][2] = {
        {"//@ args 1: x, 0: y, u32(1)\n", ":8: x and u32 would both be [[buffer(1)]]"},
        {"//@ args 30: x, y\n", "y would be [[buffer(31)]], and the last is 30"},
        {"//@ args 99999999999999999999: x\n", "is too large"},
        {"//@ args {i32(1), x}\n", "'x' is not f32"},
        {"//@ args {i32(1)\n", "expected '}'"},
        {"//@ args f16(70000)\n", "too large for f16"},
        {"//@ constants A=1 A=2\n", "the constant A has a value already"},
        {"//@ constants A\n", "expected '='"},
        {"//@ options -O3\n", "Metal has no option -O3"},
        {"//@ grid 2\n", "has a grid already"},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        write_lines("bad.assay", mistakes[i][0]);
        run_refused("assay check bad.assay", 2, mistakes[i][1]);
    }
}

TEST(a_compiler_error_names_the_users_file_and_line) {
    write_file("lib/typo.h", "\n\nconstant int wrong = oops;\n");
    write_file("typo.metal", LINES "#if 0\n#include \"lib/beside.h\"\n#endif\n"
                                   "#if IN_HEADER\n#include \"lib/typo.h\"\n#endif\n"
                                   "kernel void copy(device float *x, device float *y) { y[0] = "
                                   "oops; }\n//@ case h=0,1\n//@ options -DIN_HEADER={{ h }}\n");
    json_t *results = results_of("check typo.metal", 1);
    ASSERT_CONTAINS(string_field(results, "0.failure.message"), "typo.metal:12:");
    ASSERT_CONTAINS(string_field(results, "1.failure.message"), "lib/typo.h:3:");
    const char *both = string_field(results, "1.failure.message");
    ASSERT_CONTAINS(both, "'oops'\ntypo.metal:12:");
    assert_null(strchr(both, '^'));
}

TEST(in_the_simulator_bench_and_tune_check_and_give_no_time) {
    if (has_gpu("metal"))
        skip();
    write_lines("tuned.assay", ENTRY ARGS CONSTANTS "//@ tune BYTES=256,128\n//@ shared BYTES\n");
    json_t *row = field(results_of("bench tuned.assay", 0), "0");
    assert_string_equal(string_field(row, "status"), "pass");
    assert_false(json_is_object(json_object_get(row, "time_us")));

    outcome got = run_shell("assay tune tuned.assay");
    assert_int_equal(got.status, 1); // the second has too little memory
    ASSERT_CONTAINS(got.errors, "gives verdicts, never times");
    ASSERT_CONTAINS(got.output, "BYTES=256  pass");
    ASSERT_CONTAINS(got.output, "BYTES=128  FAIL");
    assert_int_not_equal(run_shell("ls tuning/*").status, 0);
    run_refused("assay bench --suite gemm --device metal", 2, "never times");
}

TEST(the_simulator_finds_what_a_gpu_may_forgive) {
    if (has_gpu("metal"))
        skip();
    json_t *results = results_of(
        "check \"$EXAMPLES\"/wrong/race.metal \"$EXAMPLES\"/wrong/skipped_barrier.metal", 1);
    ASSERT_CONTAINS(string_field(results, "0.failure.message"), "race.metal:");
    ASSERT_CONTAINS(string_field(results, "1.failure.message"), "skipped_barrier.metal:");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_library_runs_untouched),
        cmocka_unit_test(what_does_not_match_the_kernel_is_named),
        cmocka_unit_test(a_mistake_in_a_line_is_refused_before_anything_is_compiled),
        cmocka_unit_test(a_compiler_error_names_the_users_file_and_line),
        cmocka_unit_test(in_the_simulator_bench_and_tune_check_and_give_no_time),
        cmocka_unit_test(the_simulator_finds_what_a_gpu_may_forgive),
    };
    if (!has_device("metal"))
        return EXIT_SKIPPED;
    return cmocka_run_group_tests(tests, set_up, kernel_files_teardown);
}
