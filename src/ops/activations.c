// gated_activation, gelu and softcap: smooth functions of one value.
#include <float.h>
#include <math.h>

#include "base/sizes.h"
#include "ops/problem.h"
#include "ops/rows.h"

static double flops(const problem *problem) {
    return 8 * rows_values(problem);
}

gating rows_gating(const problem *problem) {
    if (problem->op == &op_gated_activation)
        return gating_from(&problem->parameters[GATED_ACTIVATION]);
    bool is_exact = problem->parameters[GELU_EXACT] != 0;
    return (gating){.activation = is_exact ? ASSAY_ACTIVATION_GELU_ERF : ASSAY_ACTIVATION_GELU};
}

static void gated_reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                            expected *results) {
    bool gated = problem->op == &op_gated_activation;
    const float *x = problem_input_row(problem, inputs, gated ? GATED_GATE : UNARY_X, output, row);
    const float *up = gated ? problem_input_row(problem, inputs, GATED_UP, output, row) : NULL;
    gating function = rows_gating(problem);
    for (int64_t i = 0; i < problem->axes[ROWS_DIM]; i++)
        results[i] = gating_of_values(function, x[i], up ? up[i] : 1);
}

static void softcap_reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                              expected *results) {
    const float *x = problem_input_row(problem, inputs, UNARY_X, output, row);
    double cap = problem->parameters[SOFTCAP_CAP];
    for (int64_t i = 0; i < problem->axes[ROWS_DIM]; i++) {
        double value = cap * tanh(x[i] / cap);
        results[i] = (expected){value, fabs(value)};
    }
}

static error_bound bound(const problem *problem, arithmetic declared) {
    double cap = problem->op == &op_softcap ? problem->parameters[SOFTCAP_CAP] : 0;
    return (error_bound){
        .worst = {.magnitude = activation_error(declared) + rounding_error(declared),
                  .absolute = cap * declared.tanh_error}};
}

// Where a tanh or an exp that is built from exp(x) overflows, in f16 and in f32.
static void add_extremes(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    (void)seed;
    static const float extremes[] = {13, -13, 45, -45, 100, -100, 1e4F, -1e4F};
    int64_t count = min_i64(view_count(&problem->views[UNARY_X]), COUNT_OF(extremes));
    for (int64_t i = 0; i < count && (pattern == PATTERN_WIDE || pattern == PATTERN_INTEGERS); i++)
        values[UNARY_X][i] = extremes[i];
}

static const char *const unary_check_cases[] = {
    "rows=1,33 dim=1,31,129",
    "batch=2 rows=5 dim=264,265 in_place=x",
    "rows=5 dim=264 x.layout=transposed,unaligned out.layout=padded",
    "rows=70000 dim=8",
    NULL,
};

const op op_gated_activation = {
    .name = "gated_activation",
    .formula = "out = activation(gate) × up",
    .struct_bytes = sizeof(assay_gated_activation),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_gated_activation, gate), .types = any_float,
             .flags = OPERAND_IN_PLACE},
            {ROWS_OPERAND(assay_gated_activation, up), .types = any_float,
             .flags = OPERAND_IN_PLACE},
            {ROWS_OPERAND(assay_gated_activation, out), .types = any_float,
             .flags = OPERAND_OUTPUT},
        },
    .parameters =
        {
            {ACTIVATION_PARAMETER(assay_gated_activation, activation)},
            {GATE_ALPHA_PARAMETER(assay_gated_activation, alpha)},
            {GATE_LIMIT_PARAMETER(assay_gated_activation, limit)},
        },
    .flops = flops,
    .reference = gated_reference,
    .bound = bound,
    .shape_inputs = add_extremes,
    .quick_cases =
        (const char *const[]){"rows=3 dim=33,1032 activation=silu,gelu",
                              "rows=3 dim=33 activation=gelu_erf,sigmoid,clamped",
                              "batch=2 rows=300 dim=8 up.layout=padded in_place=gate", NULL},
    .check_cases =
        (const char *const[]){
            "rows=1,33 dim=1,31,129",
            "batch=2 rows=5 dim=264 in_place=gate,up activation=gelu",
            "rows=33 dim=1032 activation=gelu_erf,sigmoid,clamped",
            "rows=300 dim=8,33 activation=clamped alpha=0.75 limit=0.5 in_place=up",
            "rows=5 dim=264 gate=bf16 up=f16 out=f32,bf16 gate.layout=padded,unaligned",
            "rows=70000 dim=8",
            NULL,
        },
    .bench_cases = (const char *const[]){"rows=512 dim=3072", NULL},
};

const op op_gelu = {
    .name = "gelu",
    .formula = "out = x / 2 × (1 + tanh(√(2/π) × (x + 0.044715 x³))), or if exact, x / 2 × (1 + "
               "erf(x / √2))",
    .struct_bytes = sizeof(assay_gelu),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_gelu, x), .types = any_float, .flags = OPERAND_IN_PLACE},
            {ROWS_OPERAND(assay_gelu, out), .types = any_float, .flags = OPERAND_OUTPUT},
        },
    .parameters = {{PARAMETER(assay_gelu, exact), .high = 1}},
    .flops = flops,
    .reference = gated_reference,
    .bound = bound,
    .shape_inputs = add_extremes,
    .quick_cases =
        (const char *const[]){"rows=3 dim=33,1032 exact=0,1", "rows=2 dim=64 x=bf16 out=f16", NULL},
    .check_cases = unary_check_cases,
    .bench_cases = (const char *const[]){"rows=512 dim=3072", NULL},
};

const op op_softcap = {
    .name = "softcap",
    .formula = "out = cap × tanh(x / cap)",
    .struct_bytes = sizeof(assay_softcap),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_softcap, x), .types = any_float, .flags = OPERAND_IN_PLACE},
            {ROWS_OPERAND(assay_softcap, out), .types = any_float, .flags = OPERAND_OUTPUT},
        },
    .parameters = {{PARAMETER(assay_softcap, cap), .zero_means = 1, .low = FLT_MIN, .high = FLT_MAX,
                    .example = 30}},
    .flops = flops,
    .reference = softcap_reference,
    .bound = bound,
    .shape_inputs = add_extremes,
    .quick_cases = (const char *const[]){"rows=3 dim=33,1032 cap=1,30", NULL},
    .check_cases = unary_check_cases,
    .bench_cases = (const char *const[]){"rows=1 dim=262144", NULL},
};
