// rms_norm and layer_norm. The first is the second with no mean, and a residual for a bias.
#include <float.h>
#include <math.h>

#include "ops/lowering.h"
#include "ops/problem.h"
#include "ops/rows.h"

static double flops(const problem *problem) {
    return (problem->op == &op_layer_norm ? 7 : 4) * rows_values(problem);
}

double inverse_rms(const float *x, int64_t dim, double eps) {
    double squares = 0;
    for (int64_t i = 0; i < dim; i++)
        squares += (double)x[i] * x[i];
    return 1 / sqrt(squares / (double)dim + eps);
}

// The root halves the error of the sum of squares.
double norm_error(int64_t dim, arithmetic declared) {
    double terms = (double)dim;
    return ((declared.is_users ? 20 : 12) + 2 * sqrt(terms)) * F32_ROUNDOFF +
           (drifting_error(terms, declared) + absorbing_error(terms, declared)) / 2;
}

static assay_status validate(const problem *problem, assay_error *error) {
    if (norm_scale(problem) != 1 && !problem->views[NORM_RESIDUAL].rank)
        return REFUSE(error, "scale needs a residual; without one, scale the weight");
    return ASSAY_OK;
}

static assay_status lower(lowering *self, assay_error *error) {
    return lowering_add_residual(self, lowering_core(self), NORM_OUT, NORM_RESIDUAL,
                                 norm_scale(self->whole), error);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    int64_t dim = problem->axes[ROWS_DIM];
    const float *x = problem_input_row(problem, inputs, NORM_X, output, row);
    const float *biases = problem_input_row(problem, inputs, NORM_BIAS, output, row);

    double mean = 0, mean_magnitude = 0, variance = 0;
    for (int64_t i = 0; i < dim && problem->op == &op_layer_norm; i++) {
        mean += x[i] / (double)dim;
        mean_magnitude += fabsf(x[i]) / (double)dim;
    }
    for (int64_t i = 0; i < dim; i++)
        variance += (x[i] - mean) * (x[i] - mean) / (double)dim;
    double inverse_deviation = 1 / sqrt(variance + problem->parameters[NORM_EPS]);

    for (int64_t i = 0; i < dim; i++) {
        double scale = inverse_deviation * (inputs[NORM_WEIGHT] ? inputs[NORM_WEIGHT][i] : 1);
        double bias = biases ? (double)biases[i] * norm_scale(problem) : 0;
        scale *= norm_scale(problem);
        // The error of the mean reaches every value, so the bound grows with mean over deviation.
        results[i] = (expected){
            .value = (x[i] - mean) * scale + bias,
            .magnitude = fabs((x[i] - mean) * scale) + fabs(bias),
            .sensitivity = mean_magnitude * fabs(scale),
        };
    }
}

static error_bound bound(const problem *problem, arithmetic declared) {
    int64_t dim = problem->axes[ROWS_DIM];
    double of_mean =
        declared.is_users ? summing_error((double)dim, (arithmetic){0}) : norm_error(dim, declared);
    return (error_bound){
        .worst = {.magnitude = norm_error(dim, declared) + 2 * rounding_error(declared),
                  .sensitivity = of_mean}};
}

// The cases of both.
// clang-format off
#define QUICK_CASES                                                                                \
    "rows=3 dim=33,128,2048",                                                                      \
    "batch=2 rows=5 dim=520 x=bf16 out=f16 x.layout=padded",                                       \
    "rows=2 dim=40 in_place=x weight=none"

#define CHECK_CASES                                                                                \
    "rows=1,33 dim=1,31,127,129,1000",                                                             \
    "rows=8 dim=64,256,512,1152,4096,16384,20001",                                                 \
    "rows=5 dim=264 x=f16,bf16 out=f32,bf16 weight=bf16",                                          \
    "rows=5 dim=264 x.layout=transposed,unaligned",                                                \
    "rows=5 dim=264 out.layout=transposed,padded",                                                 \
    "rows=5 dim=1024,1025 in_place=x eps=0.25",                                                    \
    "rows=21 dim=1024 invariant=1",                                                                \
    "rows=70000 dim=8",                                                                            \
    "batch=70000 rows=1 dim=8",                                                                    \
    "rows=512 dim=2048"
// clang-format on

const op op_rms_norm = {
    .name = "rms_norm",
    .formula = "out = (x / sqrt(mean(x²) + eps) × weight + residual) × scale",
    .struct_bytes = sizeof(assay_rms_norm),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_rms_norm, x), .types = any_float, .flags = OPERAND_IN_PLACE},
            {OPERAND(assay_rms_norm, weight, ROWS_DIM), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL},
            {ROWS_OPERAND(assay_rms_norm, out), .types = any_float, .flags = OPERAND_OUTPUT},
            {ROWS_OPERAND(assay_rms_norm, residual), .types = any_float,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL | OPERAND_IN_PLACE,
             .fusion = FUSION_RESIDUAL},
        },
    .parameters = {{NORM_EPS_PARAMETER(assay_rms_norm, eps)},
                   {PARAMETER(assay_rms_norm, scale), .zero_means = 1, .low = -FLT_MAX,
                    .high = FLT_MAX, .fusion = FUSION_RESIDUAL}},
    .same_bits_axis = AXIS_BIT(ROWS_ROWS),
    .validate = validate,
    .lower = lower,
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .quick_cases =
        (const char *const[]){
            QUICK_CASES, "batch=2 rows=3 dim=136 residual=f32 scale=-0.3 in_place=residual", NULL},
    .check_cases =
        (const char *const[]){
            CHECK_CASES, "rows=1,8 dim=33,1152,20001 residual=f32",
            "batch=2 rows=5 dim=264 residual=bf16 residual.layout=transposed,padded in_place=x",
            NULL},
    .bench_cases = (const char *const[]){"rows=2048 dim=2048", NULL},
};

const op op_layer_norm = {
    .name = "layer_norm",
    .formula = "out = (x − mean(x)) / sqrt(variance(x) + eps) × weight + bias",
    .struct_bytes = sizeof(assay_layer_norm),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_layer_norm, x), .types = any_float, .flags = OPERAND_IN_PLACE},
            {OPERAND(assay_layer_norm, weight, ROWS_DIM), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL},
            {ROWS_OPERAND(assay_layer_norm, out), .types = any_float, .flags = OPERAND_OUTPUT},
            {OPERAND(assay_layer_norm, bias, ROWS_DIM), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL},
        },
    .parameters = {{PARAMETER(assay_layer_norm, eps), .zero_means = 1e-5, .low = FLT_MIN,
                    .high = FLT_MAX}},
    .same_bits_axis = AXIS_BIT(ROWS_ROWS),
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .quick_cases = (const char *const[]){QUICK_CASES, NULL},
    .check_cases = (const char *const[]){CHECK_CASES, NULL},
    .bench_cases = (const char *const[]){"rows=2048 dim=2048,512", NULL},
};
