#include <math.h>

#include "ops/problem.h"
#include "ops/rows.h"

static double flops(const problem *problem) {
    return 5 * rows_values(problem);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    int64_t dim = problem->axes[ROWS_DIM];
    const float *x = problem_input_row(problem, inputs, UNARY_X, output, row);
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < dim; i++)
        largest = x[i] > largest ? x[i] : largest; // GCC 12 for aarch64 crashes on fmax here
    for (int64_t i = 0; i < dim; i++)
        total += x[i] > -INFINITY ? exp(x[i] - largest) : 0;
    for (int64_t i = 0; i < dim; i++) {
        double share = x[i] > -INFINITY ? exp(x[i] - largest) / total : 0;
        // A relative error in an exponent is an absolute one in its power.
        results[i] = (expected){share, .sensitivity = share > 0 ? share * (largest - x[i]) : 0};
    }
}

static error_bound bound(const problem *problem, arithmetic declared) {
    (void)declared;
    double roundings = 16 + 4 * sqrt((double)problem->axes[ROWS_DIM]);
    return (error_bound){
        .worst = {.value = roundings * F32_ROUNDOFF, .sensitivity = 4 * F32_ROUNDOFF}};
}

// With the zeros pattern, what would be 0 is masked instead: blocks, and one whole row.
static void mask_some(const problem *problem, pattern pattern, uint64_t seed,
                      float *const values[OP_MAX_OPERANDS]) {
    (void)seed;
    for (int64_t i = 0; i < view_count(&problem->views[UNARY_X]) && pattern == PATTERN_ZEROS; i++)
        if (values[UNARY_X][i] == 0)
            values[UNARY_X][i] = -INFINITY;
}

const op op_softmax = {
    .name = "softmax",
    .formula = "out = exp(x) / Σ exp(x)",
    .struct_bytes = sizeof(assay_softmax),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_softmax, x), .types = FLOAT_TYPES, .flags = OPERAND_IN_PLACE},
            {ROWS_OPERAND(assay_softmax, out), .types = FLOAT_TYPES, .flags = OPERAND_OUTPUT},
        },
    .same_bits_axis = AXIS_BIT(ROWS_ROWS),
    .flops = flops,
    .reference = reference,
    .bound = bound,
    .shape_inputs = mask_some,
    .quick_cases =
        (const char *const[]){"rows=3 dim=33,2048", "rows=2 dim=520 x=bf16 out=f16", NULL},
    .check_cases =
        (const char *const[]){
            "rows=1,33 dim=1,31,129",
            "rows=3 dim=16384,151936",
            "batch=2 rows=5 dim=264,265 in_place=x",
            "rows=5 dim=264 x.layout=transposed,unaligned out.layout=padded",
            "rows=70000 dim=8",
            NULL,
        },
    .bench_cases = (const char *const[]){"rows=2048 dim=2048", NULL},
};
