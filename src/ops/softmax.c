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
        total += results[i].value = x[i] > -INFINITY ? exp(x[i] - largest) : 0;
    for (int64_t i = 0; i < dim; i++) {
        double share = results[i].value / total;
        // A relative error in an exponent is an absolute one in its power.
        results[i] = largest == -INFINITY
                         ? expected_by_convention(0)
                         : (expected){share, .magnitude = share * fabs(largest),
                                      .sensitivity = share > 0 ? share * (largest - x[i]) : 0};
    }
}

// A user's kernel may scale x for exp2 before it takes the maximum away, or take away the logarithm
// of the sum with it. Either rounds at the size of x.
static error_bound bound(const problem *problem, arithmetic declared) {
    double terms = (double)problem->axes[ROWS_DIM];
    return (error_bound){
        .worst = {.value = summing_error(terms, declared) + absorbing_error(terms, declared) +
                           (declared.is_users ? 32 : 8) * F32_ROUNDOFF + rounding_error(declared),
                  .magnitude = declared.is_users ? 4 * F32_ROUNDOFF : 0,
                  .sensitivity = (declared.is_users ? 6 : 4) * F32_ROUNDOFF}};
}

// With the zeros pattern, what would be 0 is masked instead: blocks, and one whole row.
static void mask_some(const problem *problem, pattern pattern, uint64_t seed,
                      float *const values[OP_MAX_OPERANDS]) {
    (void)seed;
    int64_t dim = problem->axes[ROWS_DIM];
    for (int64_t row = 0; row < rows_count(problem); row++) {
        float *x = values[UNARY_X] + row * dim;
        for (int64_t i = 0; i < dim && pattern_of_part(pattern, row) == PATTERN_ZEROS; i++)
            x[i] = x[i] == 0 ? -INFINITY : x[i];
    }
}

const op op_softmax = {
    .name = "softmax",
    .formula = "out = exp(x) / Σ exp(x)",
    .struct_bytes = sizeof(assay_softmax),
    .axes = ROWS_AXES,
    .operands =
        {
            {ROWS_OPERAND(assay_softmax, x), .types = any_float,
             .flags = OPERAND_IN_PLACE | OPERAND_LOGITS},
            {ROWS_OPERAND(assay_softmax, out), .types = any_float, .flags = OPERAND_OUTPUT},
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
