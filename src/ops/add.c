#include <float.h>
#include <math.h>

#include "ops/problem.h"
#include "ops/rows.h"

static double flops(const problem *problem) {
    return 2 * rows_values(problem);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    const float *a = problem_input_row(problem, inputs, ADD_A, output, row);
    const float *b = problem_input_row(problem, inputs, ADD_B, output, row);
    double scale = problem->parameters[ADD_SCALE];
    for (int64_t i = 0; i < problem->axes[ROWS_DIM]; i++)
        results[i] = (expected){.value = ((double)a[i] + b[i]) * scale,
                                .magnitude = ((double)fabsf(a[i]) + fabsf(b[i])) * fabs(scale)};
}

static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem;
    return (error_bound){.worst = {.magnitude = 3 * F32_ROUNDOFF + rounding_error(declared)}};
}

static const char *const quick_cases[] = {
    "rows=3 dim=33,1032 scale=0.5",
    "batch=2 rows=3 dim=64 a=bf16 b=f16 out=f16 b.batch=1 b.rows=1",
    NULL,
};

static const char *const check_cases[] = {
    "rows=1,33 dim=1,31,129,4096",
    "rows=5 dim=264,265 in_place=a,b scale=-1.7",
    "rows=5 dim=264 a.layout=transposed,padded,unaligned",
    "batch=3 rows=5 dim=264 out.layout=transposed,padded b.rows=1",
    "rows=70000 dim=8",
    "rows=1 dim=3000000",
    NULL,
};

const op op_add = {
    .name = "add",
    .formula = "out = (a + b) × scale",
    .struct_bytes = sizeof(assay_add),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_add, a), .types = any_float, .flags = OPERAND_IN_PLACE},
            {ROWS_OPERAND(assay_add, b), .types = any_float, .flags = OPERAND_IN_PLACE,
             .broadcast = ROWS_BROADCAST},
            {ROWS_OPERAND(assay_add, out), .types = any_float, .flags = OPERAND_OUTPUT},
        },
    .parameters = {{PARAMETER(assay_add, scale), .zero_means = 1, .low = -FLT_MAX,
                    .high = FLT_MAX}},
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .quick_cases = quick_cases,
    .check_cases = check_cases,
    .bench_cases = (const char *const[]){"rows=2048 dim=2048", NULL},
};
