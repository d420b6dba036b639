// What only a CUDA GPU shows of kernel files: a kernel that hangs or faults, and its parameters.
#include <string.h>

#include "support/kernel_files.h"

#define CUDA_COPY_HEAD COPY_HEAD "//@ block 1\n//@ reference copy\n"
#define CUDA_COPY(first)                                                                           \
    CUDA_COPY_HEAD "//@ params i32(n)\n"                                                           \
                   "__global__ void copy(const float *x, float *y, int n) {\n" first               \
                   "y[blockIdx.x] = x[blockIdx.x];\n}\n"

static void assert_one_row_failed(json_t *results, const char *cause) {
    const char *message = string_field(results, "0.failure.message");
    REQUIRE(strcasestr(message, cause), "'%s' is not in: %s", cause, message);
    assert_string_equal(string_field(results, "1.status"), "pass");
}

// It ends by itself after ten seconds, so that the GPU is freed whatever becomes of the process.
TEST(a_hang_is_one_row_and_the_sweep_goes_on) {
    write_file("hang.cu",
               "__device__ long long now_ns() {\n"
               "    long long time;\n"
               "    asm volatile(\"mov.u64 %0, %%globaltimer;\" : \"=l\"(time));\n"
               "    return time;\n}\n" CUDA_COPY(
                   "for (long long start = now_ns(); n == 1 && now_ns() - start < 10000000000;)\n"
                   "    __nanosleep(1000);\n"));
    assert_one_row_failed(results_of("check hang.cu n=1,2 --timeout 6", 1), "timed out");
}

TEST(a_fault_is_one_row_and_the_sweep_goes_on) {
    write_file("fault.cu",
               CUDA_COPY("if (n == 1)\n    *(volatile float *)(size_t)(256 * n) = 0;\n"));
    assert_one_row_failed(results_of("check fault.cu n=1,2", 1), "illegal");
}

TEST(arguments_that_do_not_match_are_a_mistake_in_the_file) {
    write_file("few.cu", CUDA_COPY_HEAD
               "//@ args x, y\n__global__ void copy(float *x, float *y, int n) {}\n");
    write_file("wide.cu", CUDA_COPY_HEAD
               "//@ params i64(n)\n__global__ void copy(float *x, float *y, int n) {}\n");
    run_refused("assay check few.cu", 2, "few.cu:7: copy has 3 parameters, but is given 2 (x, y)");
    run_refused("assay check wide.cu", 2,
                "wide.cu:7: parameter 3 of copy is a 32-bit integer, but is given i64");
}

TEST(every_launch_finds_its_scratch_restored) {
    write_file("sum.cu",
               CUDA_COPY_HEAD "//@ scratch sums f32[n] zeros\n"
                              "__global__ void copy(const float *x, float *y, float *sums) {\n"
                              "    y[blockIdx.x] = sums[blockIdx.x] += x[blockIdx.x];\n}\n");
    assert_true(benchmark("sum.cu", FAULT_NONE).launches > 1);
}

TEST(a_sum_by_atomics_may_vary_but_not_lose_a_term) {
    write_file("sum.cu",
               "//@ case first=1,0\n//@ in x f32[1, 65536]\n//@ in w f32[8, 65536]\n"
               "//@ out y f32[1, 8] zeros\n//@ grid 256, 8\n//@ block 256\n//@ reference matmul\n"
               "__global__ void sum(const float *x, const float *w, float *y) {\n"
               "    int i = blockIdx.x * 256 + threadIdx.x;\n"
               "    if (i >= {{ first }})\n"
               "        atomicAdd(y + blockIdx.y, x[i] * w[blockIdx.y * 65536 + i]);\n}\n");
    assert_one_row_failed(results_of("check sum.cu", 1), "values are wrong");
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (!has_device("cuda"))
        return EXIT_SKIPPED;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hang_is_one_row_and_the_sweep_goes_on),
        cmocka_unit_test(a_fault_is_one_row_and_the_sweep_goes_on),
        cmocka_unit_test(arguments_that_do_not_match_are_a_mistake_in_the_file),
        cmocka_unit_test(every_launch_finds_its_scratch_restored),
        cmocka_unit_test(a_sum_by_atomics_may_vary_but_not_lose_a_term),
    };
    return cmocka_run_group_tests(tests, kernel_files_setup, kernel_files_teardown);
}
