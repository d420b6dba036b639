#include "ops/problem.h"
#include "ops/rows.h"

static double flops(const problem *problem) {
    (void)problem;
    return 0;
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    const float *x = problem_input_row(problem, inputs, COPY_X, output, row);
    for (int64_t i = 0; i < problem->axes[ROWS_DIM]; i++)
        results[i] = (expected){.value = x[i]};
}

// The result must be the correctly rounded one. Only a type's own decoding may add roundings.
static error_bound bound(const problem *problem, arithmetic declared) {
    (void)declared;
    bool divides = format_of(problem->views[COPY_X].type)->has_rounded_scale;
    return (error_bound){.worst = {.value = divides ? 4 * F32_ROUNDOFF : 0}};
}

static const char *const quick_cases[] = {
    "rows=3 dim=33,1032 out=f16,bf16",
    "rows=17 dim=96 x=q4_0",
    "batch=2 rows=17 dim=96 x=q4_0 x.layout=packed x.rows=1",
    NULL,
};

static const char *const check_cases[] = {
    "rows=1,33 dim=1,31,129",
    "rows=5 dim=264 x=f32,f16,bf16 out=f32,f16,bf16",
    "batch=2 rows=32 dim=160 x=q4_0,q8_0,wq8 x.layout=packed,plain,transposed",
    "batch=2 rows=17 dim=512 x=q4_1,q5_0,q5_1,q4_k,q5_k,q6_k x.layout=packed,plain",
    "batch=2 rows=17 dim=512 x=mxfp4,iq4_nl,iq4_xs,q2_k,q3_k x.layout=packed,plain",
    "rows=33 dim=264 x.layout=transposed,padded,unaligned",
    "batch=3 rows=5 dim=264 out.layout=transposed,padded x.batch=1 x.rows=1",
    "rows=70000 dim=8 out=f16",
    NULL,
};

const op op_copy = {
    .name = "copy",
    .formula = "out = x, rounded to out's type",
    .struct_bytes = sizeof(assay_copy),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_copy, x), .types = any_weight,
             .flags = OPERAND_IN_PLACE | OPERAND_PACKABLE, .broadcast = ROWS_BROADCAST},
            {ROWS_OPERAND(assay_copy, out), .types = any_float, .flags = OPERAND_OUTPUT},
        },
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .quick_cases = quick_cases,
    .check_cases = check_cases,
    .bench_cases = (const char *const[]){"rows=2048 dim=2048 out=bf16", NULL},
};
