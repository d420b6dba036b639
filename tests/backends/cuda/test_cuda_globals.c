// Finding the variables of a user's CUDA kernel, which needs no GPU.
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/custom.h"
#include "backends/cuda/globals.h"
#include "runtime/custom.h"
#include "support/testing.h"

TEST(every_kind_of_variable_is_listed_in_a_cubin) {
    assay_error error;
    cuda_compiler compiler;
    ASSERT_OK(cuda_compiler_load(&compiler, 13, &error), &error);
    expansion source = {0};
    text_add(&source.text,
             "__device__ float plain[9]; static __device__ int given = 7;\n"
             "namespace deep { __device__ int nested; } __constant__ int fixed = 3;\n"
             "__global__ void k(int *y) { static int local; __shared__ volatile int tile[4];\n"
             "  tile[*y] = 1; *y = plain[*y]++ + given++ + deep::nested++ + local++ + fixed; }\n");
    custom_code code;
    text symbols = {0};
    ASSERT_OK(cuda_compile_custom(&(custom_target){.nvrtc = &compiler, .architecture = 80},
                                  &(custom_launch){.source = &source, .options = "", .entry = "k"},
                                  &code, &error),
              &error);
    cuda_list_globals(&code.image, &symbols);
    const char *found = text_string(&symbols);
    REQUIRE(strstr(found, "plain\n") && strstr(found, "given") && strstr(found, "nested") &&
                strstr(found, "local") && !strstr(found, "tile") && !strstr(found, "fixed"),
            "%s", found);
    custom_code_free(&code);
    text_free(&symbols);
    expansion_free(&source);
}

TEST(and_in_ptx) {
    char ptx[] = ".global .align 4 .b8 plain[36];\n.global .align 4 .u32 given = 7;\n"
                 ".global .attribute(.managed) .align 4 .u32 shared_with_host;\n"
                 "ld.global.u32 %r1, [given];\n";
    text symbols = {0};
    cuda_list_globals(&(cubin){.data = ptx, .bytes = sizeof ptx}, &symbols);
    assert_string_equal(text_string(&symbols), "plain\ngiven\nshared_with_host\n");
    text_free(&symbols);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_variable_is_listed_in_a_cubin),
        cmocka_unit_test(and_in_ptx),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
