#include <float.h>
#include <math.h>

#include "ops/problem.h"
#include "ops/rows.h"

static double flops(const problem *problem) {
    return 12 * rows_values(problem);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    int64_t dim = problem->axes[ROWS_DIM];
    const float *x = problem_input_row(problem, inputs, GATED_NORM_X, output, row);
    const float *gate = problem_input_row(problem, inputs, GATED_NORM_GATE, output, row);
    const float *weight = inputs[GATED_NORM_WEIGHT];
    double scale = inverse_rms(x, dim, problem->parameters[NORM_EPS]);
    for (int64_t i = 0; i < dim; i++) {
        double normed = x[i] * scale * (weight ? weight[i] : 1);
        results[i] = (expected){.value = normed * exact_activation(ASSAY_ACTIVATION_SILU, gate[i]),
                                .magnitude = fabs(normed * gate[i])};
    }
}

double gated_norm_error(int64_t dim, arithmetic declared) {
    return norm_error(dim, declared) + activation_error(declared);
}

static error_bound bound(const problem *problem, arithmetic declared) {
    return (error_bound){
        .worst = {.magnitude = gated_norm_error(problem->axes[ROWS_DIM], declared) +
                               3 * rounding_error(declared)}};
}

const op op_gated_norm = {
    .name = "gated_norm",
    .formula = "out = x / sqrt(mean(x²) + eps) × weight × SiLU(gate)",
    .struct_bytes = sizeof(assay_gated_norm),
    .axes = {{"batch", 1}, {"rows", 8192}, {"dim", 128}},
    .operands =
        {
            {ROWS_OPERAND(assay_gated_norm, x), .types = any_float, .flags = OPERAND_IN_PLACE},
            {ROWS_OPERAND(assay_gated_norm, gate), .types = any_float, .flags = OPERAND_IN_PLACE},
            {OPERAND(assay_gated_norm, weight, ROWS_DIM), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL},
            {ROWS_OPERAND(assay_gated_norm, out), .types = any_float, .flags = OPERAND_OUTPUT},
        },
    .parameters = {{NORM_EPS_PARAMETER(assay_gated_norm, eps)}},
    .same_bits_axis = AXIS_BIT(ROWS_ROWS),
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .quick_cases = (const char *const[]){"batch=2 rows=5 dim=33,128", NULL},
    .check_cases =
        (const char *const[]){
            "rows=33 dim=1,129,1100",
            "batch=3 rows=3 dim=264 in_place=x,gate weight=none eps=0.25",
            "rows=5 dim=264 x=bf16 gate=f16 weight=bf16 out=bf16 gate.layout=transposed,padded",
            "rows=70000 dim=8",
            NULL,
        },
    .bench_cases = (const char *const[]){"batch=512 rows=16 dim=128", NULL},
};
