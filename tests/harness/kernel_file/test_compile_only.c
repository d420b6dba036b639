// `assay check --compile-only`, and through it what the compilers make of kernel files.
#include <string.h>

#include "base/sizes.h"
#include "support/kernel_files.h"

// Six lines. NVRTC is the quicker, so it gets what both compilers share.
#define TENSORS "//@ case n=64\n//@ in x f32[n]\n//@ out y f32[n]\n//@ reference copy\n"
#define LAUNCHED TENSORS "//@ grid 1\n//@ block n\n"
#define NVRTC "ASSAY_NVCC= assay check --compile-only "
#define NVCC "assay check --compile-only "

static const char *run_failing(const char *line) {
    outcome result = run_shell(line);
    REQUIRE(result.status == 1, "%s: status %d: %s%s", line, result.status, result.output,
            result.errors);
    return result.output;
}

TEST(ptx_and_printf_are_not_tags_but_a_misspelt_tag_is) {
    write_file("ptx.cu", LAUNCHED
               "// {%0, %1} and {%r1} and {% 3\n"
               "__global__ void k(const float *x, float *y) {\n"
               "    {%if n > 1%}float a, b;{% endif %}\n"
               "    asm(\"ld.global.v2.f32 {%0, %1}, [%2];\" : \"=f\"(a), \"=f\"(b) : \"l\"(x));\n"
               "    printf(\"{%f} {%-5d} {% f, %f}\", a, 1, b, b);\n}\n");
    run_passing(NVRTC "ptx.cu");
    write_file("typo.cu", LAUNCHED "{% fro i in range(2) %}\n");
    run_refused(NVRTC "typo.cu", 2, "typo.cu:7: unknown tag 'fro'");
}

TEST(braces_that_were_taken_for_a_tag_are_named) {
    write_file("braces.cu", LAUNCHED
               "struct S { int a[1]; };\n"
               "__global__ void k(const float *x, float *y) { S s = {{n}}; *y = *s.a; }\n");
    ASSERT_CONTAINS(run_failing(NVRTC "braces.cu"), "for C's own braces, write { {NAME} }");
    write_file("other.cu", LAUNCHED
               "const int n = {{n}};\n"
               "__global__ void k(const float *x, float *y) { int u[1][1] = {{n}}; *y = z; }\n");
    const char *output = run_failing(NVRTC "other.cu");
    REQUIRE(!strstr(output, "{NAME}"), "%s", output);
}

TEST(it_gives_registers_spills_and_shared_memory) {
    write_file("spills.cu",
               LAUNCHED "//@ shared 96\n//@ options --maxrregcount=24 -O3 -arch sm_70\n"
                        "__global__ void k(const volatile float *x, volatile float *y) {\n"
                        "    __shared__ volatile float tile[100];\n    float kept[48];\n"
                        "    {% for i in range(48) %}kept[{{ i }}] = x[{{ i }}];{% endfor %}\n"
                        "    {% for i in range(48) %}y[{{ i }}] = tile[threadIdx.x] += kept[{{ i "
                        "}}];{% endfor %}\n}\n");
    const char *output = run_passing(NVRTC "spills.cu --device sm_80");
    ASSERT_CONTAINS(output, " for sm_80\n    k: 24 registers, ");
    ASSERT_CONTAINS(output, "400 bytes of shared memory and 96 dynamic");
    REQUIRE(!strstr(output, " 0 bytes of spill") && !strstr(output, " 0 of spill"), "%s", output);
}

TEST(leaving_out_host_code_brings_no_warning) {
    write_file(
        "host.cu", LAUNCHED
        "#include <cuda.h>\nstatic const int threads = 64;\nstatic int blocks() { return 1; }\n"
        "__global__ void k(const float *x, float *y) { *y = *x; }\n"
        "void run(float *x, CUtensorMap map) { k<<<blocks(), threads>>>(x, x); }\n");
    const char *output = run_passing(NVRTC "host.cu");
    REQUIRE(!strstr(output, "warning"), "%s", output);
}

TEST(an_argument_of_the_wrong_type_is_named) {
    static const char *const mistakes[][2] = {
        {"x, raw(y), i32(n)", ":1: parameter 3 of k is a float, but is given i32"},
        {"x, raw(y), f64(n)", "parameter 3 of k is a float, but is given f64, of 8 bytes"},
        {"x, raw(y), x", "parameter 3 of k is a float, but is given the tensor x"},
        {"f32(1), y, f32(n)", "parameter 1 of k is a pointer to floats, but is given f32"},
        {"x, y, f32(n)", "parameter 2 of k is a pointer to doubles, but is given y, which is f32"},
        {"x, raw(y)", "k has 3 parameters, but is given 2 (x, y)"},
        {"nullptr, raw(y), f32(n)", NULL},
    };
    for (int i = 0; i < COUNT_OF(mistakes); i++) {
        char source[512] = "";
        string_append(source, sizeof source,
                      "//@ args %s\n" LAUNCHED "extern \"C\" __global__ void k(const float "
                      "*__restrict__ x, double *y, const float by) {}\n",
                      mistakes[i][0]);
        write_file("types.cu", source);
        if (mistakes[i][1])
            run_refused(NVRTC "types.cu", 2, mistakes[i][1]);
        else
            run_passing(NVRTC "types.cu");
    }
}

#define BROKEN LAUNCHED "__global__ void k(const float *x, float *y) {\n    *y = oops;\n}\n"

TEST(an_error_keeps_its_lines_and_points_at_the_users) {
    write_file("broken.cu", BROKEN);
    for (int by_nvcc = 0; by_nvcc <= has_nvcc(); by_nvcc++) {
        const char *output = run_failing(by_nvcc ? NVCC "broken.cu" : NVRTC "broken.cu");
        ASSERT_CONTAINS(output, by_nvcc ? "with nvcc" : "with NVRTC");
        ASSERT_CONTAINS(output, "\n    broken.cu(8): error: identifier \"oops\" is undefined\n");
        ASSERT_CONTAINS(output, "*y = oops;\n");
    }
    write_file("open.cu", LAUNCHED "__global__ void k(float *x, float *y) {\n");
    const char *output = run_failing(NVRTC "open.cu");
    REQUIRE(strstr(output, "end of the source") && !strstr(output, "<entry>"), "%s", output);
    write_file("nameless.cu",
               "//@ entry other\n" LAUNCHED "__global__ void k(float *x, float *y) {}\n");
    run_refused(NVRTC "nameless.cu", 2, "nameless.cu:1: the source has no entry other");
}

TEST(other_languages_compile_too) {
    run_refused(NVRTC "matmul", 2, "takes kernel files");
    if (has_device("metal")) {
        run_passing(NVRTC "\"$EXAMPLES\"/kernels/rms_norm.metal");
        write_file("broken.metal",
                   LAUNCHED "kernel void k(device float *x, device float *y) { oops; }\n");
        ASSERT_CONTAINS(run_failing(NVRTC "broken.metal"), "broken.metal:7");
    }
    if (has_device("webgpu")) {
        write_file("right.wgsl", COPY_FILE);
        write_file("broken.wgsl", COPY_HEAD "//@ reference copy\n" KERNEL("y[0] = oops;\n"));
        const char *output = run_failing(NVRTC "broken.wgsl right.wgsl");
        ASSERT_CONTAINS(output, "broken.wgsl:9");
        ASSERT_CONTAINS(output, "y[0] = oops;\n");
        ASSERT_CONTAINS(output, "right.wgsl n=100: compiles");
    }
}

#define PYTHON_LINES                                                                               \
    "#@ entry copy\n#@ case n=4\n#@ in x f32[n]\n#@ out y f32[n]\n#@ reference copy\n"

TEST(python_is_compiled_and_not_run) {
    write_file("right.py", PYTHON_LINES "import absent\ndef copy(x): return x\n");
    ASSERT_CONTAINS(run_passing(NVRTC "right.py"), "compiles with Python 3");
    write_file("broken.py", PYTHON_LINES "def copy(x) return x\n");
    ASSERT_CONTAINS(run_failing(NVRTC "broken.py"), "\"broken.py\", line 6");
    write_file("nameless.py", PYTHON_LINES "def other(x): return x\n");
    run_refused(NVRTC "nameless.py", 2, "nameless.py:1: the source has no entry copy");
}

// The folder's name is one that nvcc would hand to a shell.
TEST(a_launcher_needs_nvcc_which_sees_its_header_change) {
    run_passing("mkdir 'a, $(touch ran)' && cd a,* && echo 'typedef int count;' >own.h");
    write_file(
        "a, $(touch ran)/run.cu", TENSORS
        "//@ entry run\n//@ params i32(n)\n#include \"own.h\"\n"
        "template <int> __global__ void copy(const float *x, float *y) { *y = *x; }\n"
        "void run(const float *x, float *y, count n, int more = 0) { copy<3><<<n, 1>>>(x, y); }\n");
    run_refused(NVRTC "a,*/run.cu", 3, "a host function, which needs nvcc");
    if (!has_nvcc())
        skip();
    ASSERT_CONTAINS(run_passing("sleep 2 && " NVCC "a,*/run.cu"),
                    "\n    copy<3>: "); // so it is cached
    run_refused("echo 'typedef long count;' >\"$(echo a,*)/own.h\" && " NVCC "a,*/run.cu", 2,
                "parameter 3 of run is a 64-bit integer, but is given i32");
    run_passing("test ! -e ran");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ptx_and_printf_are_not_tags_but_a_misspelt_tag_is),
        cmocka_unit_test(braces_that_were_taken_for_a_tag_are_named),
        cmocka_unit_test(it_gives_registers_spills_and_shared_memory),
        cmocka_unit_test(leaving_out_host_code_brings_no_warning),
        cmocka_unit_test(an_argument_of_the_wrong_type_is_named),
        cmocka_unit_test(an_error_keeps_its_lines_and_points_at_the_users),
        cmocka_unit_test(other_languages_compile_too),
        cmocka_unit_test(python_is_compiled_and_not_run),
        cmocka_unit_test(a_launcher_needs_nvcc_which_sees_its_header_change),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
