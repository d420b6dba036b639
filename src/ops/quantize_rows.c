#include "ops/quantize_rows.h"

#include <math.h>

#include "ops/problem.h"

static double flops(const problem *problem) {
    return (problem->views[QUANTIZE_NORM_WEIGHT].rank ? 6 : 2) * rows_values(problem);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    int64_t dim = problem->axes[ROWS_DIM], span = quantize_span(problem);
    const float *x = problem_input_row(problem, inputs, QUANTIZE_X, QUANTIZE_OUT, row);
    const float *weight = inputs[QUANTIZE_NORM_WEIGHT], *stored = inputs[QUANTIZE_STORED_SCALE];
    double norm = weight ? inverse_rms(x, dim, problem->parameters[NORM_EPS]) : 1;
    for (int64_t first = 0; first < dim; first += span) {
        int64_t end = min_i64(first + span, dim);
        expected largest = {0};
        for (int64_t i = first; i < end; i++) {
            double size = fabs(x[i] * norm * (weight ? weight[i] : 1));
            if (size > largest.value) // fmax here crashes GCC 12 for aarch64
                largest.value = size;
        }
        expected scale = scale_for(&largest, 1, stored);
        if (output == QUANTIZE_SCALES)
            results[first / span] = (expected){scale.value};
        for (int64_t i = first; i < end && output == QUANTIZE_OUT; i++)
            results[i] = (expected){
                over_scale((expected){x[i] * norm * (weight ? weight[i] : 1)}, scale).value};
    }
}

// A result may go to either side only if it lies this near to the middle between two.
static error_bound bound(const problem *problem, arithmetic declared) {
    bool normed = problem->views[QUANTIZE_NORM_WEIGHT].rank;
    return (error_bound){
        .worst = {.value = 16 * F32_ROUNDOFF + rounding_error(declared) +
                           (normed ? norm_error(problem->axes[ROWS_DIM], declared) : 0)}};
}

const op op_quantize_rows = {
    .name = "quantize_rows",
    .formula = "out = x / scale in f8_e4m3, with a norm before; scale = max|x| / 448, or as stored",
    .struct_bytes = sizeof(assay_quantize_rows),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_quantize_rows, x), .types = any_float},
            {OPERAND(assay_quantize_rows, norm_weight, ROWS_DIM), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_quantize_rows, stored_scale, ROWS_DIM), .types = only_f32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL, .scales_of = 1U << QUANTIZE_OUT},
            {ROWS_OPERAND(assay_quantize_rows, out), .types = only_e4m3, .flags = OPERAND_OUTPUT},
            {ROWS_OPERAND(assay_quantize_rows, scales), .types = only_f32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL, .scales_of = 1U << QUANTIZE_OUT},
        },
    .parameters = {{NORM_EPS_PARAMETER(assay_quantize_rows, norm_eps)}},
    .same_bits_axis = AXIS_BIT(ROWS_ROWS),
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .quick_cases =
        (const char *const[]){"batch=2 rows=5 dim=1040 norm_weight=f32 scales=row,group",
                              "rows=3 dim=33 x=bf16 stored_scale=tensor scales=row,none", NULL},
    .check_cases =
        (const char *const[]){
            "rows=21 dim=14336 x=bf16 invariant=1",
            "rows=3 dim=20001 norm_weight=f16 norm_eps=0.25 scales=group scales.layout=transposed",
            "rows=300 dim=3 x=f16 out.layout=transposed",
            NULL,
        },
    .bench_cases = (const char *const[]){"rows=512 dim=4096 norm_weight=f32", NULL},
};
