// CPU kernels written for a test, most of them wrong on purpose, and ways to hand them to the
// checker and the benchmark.
#pragma once

#include "harness/bench/runner.h"
#include "ops/matmul.h"
#include "support/testing.h"

// Opens a kernel that does a whole problem in one call.
#define KERNEL(name)                                                                               \
    static void name##_whole(const host_task *task);                                               \
    static void name(const host_task *task, int64_t begin, int64_t end) {                          \
        (void)begin, (void)end;                                                                    \
        name##_whole(task);                                                                        \
    }                                                                                              \
    static void name##_whole(const host_task *task)

// Where an operand of f32 has [0, row, column]. The indices may be out of range.
float *value_at(const host_task *task, int operand, int64_t row, int64_t column);

// One result of a matmul of f32, from its first `terms` terms.
float product_at(const host_task *task, int64_t row, int64_t column, int64_t terms);

// A right matmul of f32.
void multiply(const host_task *task);

// A variant that runs `kernel`, with some scratch. Only the one made last can be used.
variant suspect_variant(host_kernel *kernel, arithmetic declared);

// The case that a line such as "matmul m=3 n=5" describes.
test_case parse_case(const char *line);

// A runner on the CPU with a fixed seed. `copy` is its back end, for a test to change.
typedef struct test_runner {
    runner runner;
    backend copy;
} test_runner;

void test_runner_open(test_runner *self, run_mode mode);
void test_runner_close(test_runner *self);

// Runs a case on one variant. Free the result's timing.
result test_runner_run(test_runner *self, const char *line, const variant *only);

// The verdict of `assay check` on a kernel.
verdict check_kernel(const char *line, host_kernel *kernel, arithmetic declared);

// The verdict must have this fault, and a message that contains `phrase`.
#define ASSERT_VERDICT(verdict, fault, phrase)                                                     \
    assert_verdict_at(__FILE__, __LINE__, verdict, fault, phrase)
void assert_verdict_at(const char *file, int line, verdict found, fault wanted, const char *phrase);

// For kernels that declare nothing.
#define ASSERT_REJECTED(line, kernel, fault, phrase)                                               \
    ASSERT_VERDICT(check_kernel(line, kernel, (arithmetic){0}), fault, phrase)
#define ASSERT_PASSES(line, kernel) ASSERT_REJECTED(line, kernel, FAULT_NONE, "")

// The widest bound that a variant can claim: bf16 for both factors, summed on tensor cores.
#define LOOSEST_ARITHMETIC ((arithmetic){0x1p-8, 0x1p-8, true})

// The verdict on the first of `lines` that the kernel fails, or else on the last.
verdict check_kernel_on(const op *op, const char *const *lines, host_kernel *kernel,
                        arithmetic declared);

// The op's own quick cases must give this fault, however loose the kernel's bound.
#define ASSERT_QUICK_CHECK(op, kernel, fault)                                                      \
    ASSERT_VERDICT(check_kernel_on(&(op), (op).quick_cases, kernel, LOOSEST_ARITHMETIC), fault, "")
