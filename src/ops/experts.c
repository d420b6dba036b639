#include "ops/experts.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "formats/blocks.h"
#include "ops/matmul.h"
#include "ops/problem.h"
#include "ops/rows.h"

static assay_status validate(const problem *problem, assay_error *error) {
    const int64_t *axes = problem->axes;
    if (axes[EXPERTS_N] != 2 * axes[EXPERTS_FFN])
        return REFUSE(error,
                      "w has n = %" PRId64 ", but must have gate and up for down's ffn = %" PRId64,
                      axes[EXPERTS_N], axes[EXPERTS_FFN]);
    if (axes[EXPERTS_FFN] % ASSAY_GATE_ROWS)
        return REFUSE(error, "ffn = %" PRId64 " must be a multiple of %d", axes[EXPERTS_FFN],
                      ASSAY_GATE_ROWS);
    if (axes[EXPERTS_COUNT] > ASSAY_MOST_EXPERTS)
        return REFUSE(error, "there are %" PRId64 " experts, and the limit is %d",
                      axes[EXPERTS_COUNT], ASSAY_MOST_EXPERTS);
    if (experts_used(problem) > axes[EXPERTS_COUNT])
        return REFUSE(error, "used is %d, but there are only %" PRId64 " experts",
                      experts_used(problem), axes[EXPERTS_COUNT]);
    if (axes[EXPERTS_ROWS] > 1 << 24)
        return REFUSE(error, "there are %" PRId64 " rows, and the limit is 2^24",
                      axes[EXPERTS_ROWS]);
    if (problem->views[EXPERTS_SHARED_LOGITS].rank && !problem->views[EXPERTS_SHARED].rank)
        return REFUSE(error, "shared_logits needs shared");
    return ASSAY_OK;
}

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    (void)parameters, (void)present, (void)error;
    if (!axes[EXPERTS_N])
        axes[EXPERTS_N] = 2 * axes[EXPERTS_FFN];
    return ASSAY_OK;
}

problem experts_product(const problem *whole, int weights) {
    const view *w = &whole->views[weights];
    problem product = {.op = &op_matmul, .math = whole->math, .invariant = whole->invariant};
    product.axes[MATMUL_BATCH] = w->shape[0];
    product.axes[MATMUL_N] = w->shape[1];
    product.axes[MATMUL_K] = w->shape[2];
    product.views[MATMUL_W] = *w;
    product.parameters[MATMUL_NORM_EPS] = whole->parameters[EXPERTS_NORM_EPS];
    product.parameters[MATMUL_GATE_ALPHA] = whole->parameters[EXPERTS_ALPHA];
    product.parameters[MATMUL_GATE_LIMIT] = whole->parameters[EXPERTS_LIMIT];
    if (weights == EXPERTS_W)
        product.parameters[MATMUL_GATE] = ASSAY_GATE_SILU + whole->parameters[EXPERTS_ACTIVATION];
    return product;
}

// ---- The least work ----

static double flops(const problem *problem) {
    return 6.0 * (double)experts_routes(problem) * (double)problem->axes[EXPERTS_DIM] *
           (double)problem->axes[EXPERTS_FFN];
}

static double bytes_with(const problem *problem, int64_t experts_read) {
    double bytes = 0, share = (double)experts_read / (double)problem->axes[EXPERTS_COUNT];
    FOR_EACH (i, problem->op->operands) {
        bool is_an_experts_own =
            problem->op->operands[i].axes[0] == EXPERTS_COUNT && problem->op->operands[i].rank > 1;
        if (problem->views[i].rank)
            bytes += operand_bytes(problem, i) * (is_an_experts_own ? share : 1);
    }
    return bytes;
}

static double bytes(const problem *problem) {
    return bytes_with(problem, min_i64(experts_routes(problem), problem->axes[EXPERTS_COUNT]));
}

static double bytes_on(const problem *problem, op_inputs inputs) {
    bool is_read[ASSAY_MOST_EXPERTS] = {0};
    int64_t count = 0;
    for (int64_t row = 0; row < problem->axes[EXPERTS_ROWS]; row++) {
        exact_route routes[ASSAY_MOST_USED_EXPERTS];
        experts_route(problem, inputs, row, routes);
        for (int slot = 0; slot < experts_used(problem); slot++) {
            count += !is_read[routes[slot].expert];
            is_read[routes[slot].expert] = true;
        }
    }
    return bytes_with(problem, count);
}

// ---- The reference ----

// What the gate gives, by matmul's own reference.
static void find_hidden(const problem *whole, op_inputs inputs, int64_t row, int64_t expert,
                        expected *hidden) {
    const int64_t *axes = whole->axes;
    problem product = experts_product(whole, EXPERTS_W);
    product.axes[MATMUL_M] = 1;
    product.views[MATMUL_X] = (view){.rank = 3, .shape = {1, 1, axes[EXPERTS_DIM]}};
    product.views[MATMUL_OUT] =
        (view){.rank = 3, .shape = {axes[EXPERTS_COUNT], 1, axes[EXPERTS_FFN]}};
    const float *bias = inputs[EXPERTS_BIAS];
    op_inputs own = {[MATMUL_X] = inputs[EXPERTS_X] + row * axes[EXPERTS_DIM],
                     [MATMUL_W] = inputs[EXPERTS_W],
                     [MATMUL_BIAS] = bias ? bias + expert * axes[EXPERTS_N] : NULL,
                     [MATMUL_NORM_WEIGHT] = inputs[EXPERTS_NORM_WEIGHT]};
    op_matmul.reference(&product, own, MATMUL_OUT, expert, hidden);
}

// A hidden value, and the squares of the three ways in which it is off as `down` meets it.
typedef struct hidden_term {
    double value, magnitude, spread, sensitivity;
} hidden_term;

static void square_errors(const expected *hidden, int64_t ffn, hidden_term *terms) {
    for (int64_t first = 0; first < ffn; first += GGUF_BLOCK) {
        int64_t end = min_i64(first + GGUF_BLOCK, ffn);
        double largest = 0;
        for (int64_t i = first; i < end; i++)
            largest = fmax(largest, fabs(hidden[i].value));
        for (int64_t i = first; i < end; i++)
            terms[i] = (hidden_term){
                .value = hidden[i].value,
                .magnitude = pow(hidden[i].magnitude, 2),
                .spread = pow(hidden[i].spread, 2) + pow(hidden[i].value, 2),
                .sensitivity = pow(hidden[i].sensitivity, 2) + largest * largest,
            };
    }
}

// The errors of the hidden values are independent, but for a part that follows each one's value,
// and so the result's. Taking them all at their worst would pass zeros.
static expected find_output(const problem *problem, op_inputs inputs, const hidden_term *terms,
                            int64_t line) {
    const view *down = &problem->views[EXPERTS_DOWN];
    int64_t ffn = problem->axes[EXPERTS_FFN];
    const float *w = inputs[EXPERTS_DOWN] + line * ffn;
    hidden_term sum = {0};
    double own_magnitude = 0;
    for (int64_t i = 0; i < ffn; i++) {
        double weight = w[i], square = weight * weight;
        sum.value += terms[i].value * weight;
        sum.magnitude += terms[i].magnitude * square;
        sum.spread += terms[i].spread * square;
        sum.sensitivity += terms[i].sensitivity * square;
        own_magnitude += fabs(terms[i].value * weight);
    }
    // A weight with a minimum is two terms, which a kernel may sum apart.
    int group = view_minima(down) ? format_of(down->type)->group_values : 0;
    const float *minima = inputs[EXPERTS_DOWN] + view_count(down);
    for (int64_t i = 0; group && i < ffn; i++)
        own_magnitude += fabs(terms[i].value * minima[(line * ffn + i) / group]);
    double bias = inputs[EXPERTS_DOWN_BIAS] ? inputs[EXPERTS_DOWN_BIAS][line] : 0;
    double alike = 4 * sum.value * sum.value;
    return (expected){.value = sum.value + bias,
                      .magnitude = 2 * sqrt(sum.magnitude) + 3 * own_magnitude + fabs(bias),
                      .spread = sqrt(sum.spread + alike + bias * bias),
                      .sensitivity = sqrt(sum.sensitivity + alike)};
}

// An exponential is off in proportion to its argument, and is flushed to 0 below 2^-126, which
// renormalizing can turn into 2^-60.
static expected add_weighted(expected sum, expected term, exact_route route) {
    double size = fabs(route.weight);
    return (expected){.value = sum.value + route.weight * term.value,
                      .magnitude = sum.magnitude + size * term.magnitude +
                                   (size * route.exponent / 4 + 0x1p-36) * fabs(term.value),
                      .spread = hypot(sum.spread, size * term.spread),
                      .sensitivity = hypot(sum.sensitivity, size * term.sensitivity)};
}

static void start_from_others(const problem *problem, op_inputs inputs, int64_t row,
                              expected *results) {
    int64_t dim = problem->axes[EXPERTS_DIM];
    exact_route gate = {.weight = 1};
    if (inputs[EXPERTS_SHARED_LOGITS]) {
        double logit = inputs[EXPERTS_SHARED_LOGITS][row];
        gate = (exact_route){.weight = 1 / (1 + exp(-logit)), .exponent = fmin(fabs(logit), 128)};
    }
    for (int64_t i = 0; i < dim; i++) {
        double residual = inputs[EXPERTS_RESIDUAL] ? inputs[EXPERTS_RESIDUAL][row * dim + i] : 0;
        double shared = inputs[EXPERTS_SHARED] ? inputs[EXPERTS_SHARED][row * dim + i] : 0;
        results[i] = add_weighted((expected){residual, fabs(residual)},
                                  (expected){shared, fabs(shared)}, gate);
    }
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    (void)output;
    int64_t dim = problem->axes[EXPERTS_DIM], ffn = problem->axes[EXPERTS_FFN];
    exact_route routes[ASSAY_MOST_USED_EXPERTS];
    experts_route(problem, inputs, row, routes);
    start_from_others(problem, inputs, row, results);
    expected *hidden = malloc((size_t)ffn * sizeof *hidden);
    hidden_term *terms = calloc((size_t)ffn, sizeof *terms);
    for (int slot = 0; slot < experts_used(problem) && hidden && terms; slot++) {
        int64_t expert = routes[slot].expert;
        find_hidden(problem, inputs, row, expert, hidden);
        square_errors(hidden, ffn, terms);
        for (int64_t i = 0; i < dim; i++)
            results[i] = add_weighted(
                results[i], find_output(problem, inputs, terms, expert * dim + i), routes[slot]);
    }
    for (int64_t i = 0; i < dim && !(hidden && terms); i++) // out of memory, so nothing may pass
        results[i] = (expected){NAN};
    free(hidden);
    free(terms);
}

// Rounding errs by 0.43 of its roundoff in deviation, and rounding in blocks by 0.58. So `worst` is
// over ten deviations, and is certain wherever a few terms outweigh the rest.
static error_bound bound(const problem *problem, arithmetic declared) {
    int64_t dim = problem->axes[EXPERTS_DIM];
    int64_t terms = max_i64(dim, problem->axes[EXPERTS_FFN] * experts_used(problem));
    double exact = summing_error((double)terms, declared) + activation_error(declared) +
                   (problem->views[EXPERTS_NORM_WEIGHT].rank ? norm_error(dim, declared) : 0);
    double rounding = rounding_error(declared);
    return (error_bound){
        .worst = {.magnitude = exact,
                  .spread = 5 * rounding,
                  .sensitivity = 6 * declared.block_roundoff},
        .typical = {.magnitude = exact / 4,
                    .spread = 1.5 * rounding,
                    .sensitivity = 2 * declared.block_roundoff},
    };
}

#define BY_ROW(field) OPERAND(assay_experts, field, EXPERTS_ROWS, EXPERTS_DIM), .types = any_float
#define BY_EXPERT(field, ...) OPERAND(assay_experts, field, __VA_ARGS__), .types = any_float
enum { RARE = OPERAND_OPTIONAL | OPERAND_UNUSUAL, STACKED = OPERAND_WEIGHT | OPERAND_PACKABLE };

const op op_experts = {
    .name = "experts",
    .formula =
        "out = Σ weight × down(activation(gate(x)) × up(x)), over the experts that each row's "
        "logits choose",
    .struct_bytes = sizeof(assay_experts),
    .axes = {{"rows", 1}, {"experts", 32}, {"dim", 1024}, {"ffn", 512}, {"n"}},
    .operands =
        {
            {BY_ROW(x), .flags = OPERAND_IN_PLACE},
            {OPERAND(assay_experts, logits, EXPERTS_ROWS, EXPERTS_COUNT), .types = any_float},
            {OPERAND(assay_experts, w, EXPERTS_COUNT, EXPERTS_N, EXPERTS_DIM), .types = any_weight,
             .flags = STACKED},
            {OPERAND(assay_experts, down, EXPERTS_COUNT, EXPERTS_DIM, EXPERTS_FFN),
             .types = any_weight, .flags = STACKED | OPERAND_FOLLOWS},
            {BY_ROW(out), .flags = OPERAND_OUTPUT},
            {BY_EXPERT(bias, EXPERTS_COUNT, EXPERTS_N), .flags = RARE | OPERAND_WEIGHT},
            {BY_EXPERT(down_bias, EXPERTS_COUNT, EXPERTS_DIM), .flags = RARE | OPERAND_WEIGHT},
            {BY_EXPERT(choice_bias, EXPERTS_COUNT), .flags = RARE | OPERAND_WEIGHT},
            {BY_EXPERT(scales, EXPERTS_COUNT), .flags = RARE | OPERAND_WEIGHT},
            {OPERAND(assay_experts, norm_weight, EXPERTS_DIM), .types = any_float,
             .flags = RARE | OPERAND_WEIGHT},
            {BY_ROW(residual), .flags = RARE | OPERAND_IN_PLACE},
            {BY_ROW(shared), .flags = RARE | OPERAND_IN_PLACE},
            {OPERAND(assay_experts, shared_logits, EXPERTS_ROWS), .types = any_float,
             .flags = RARE},
        },
    .parameters =
        {
            {PARAMETER(assay_experts, used), .zero_means = 1, .low = 1,
             .high = ASSAY_MOST_USED_EXPERTS, .example = 4},
            {PARAMETER(assay_experts, scoring), .high = ASSAY_SCORING_SIGMOID,
             .words = (const char *const[]){"softmax", "sigmoid", NULL}},
            {PARAMETER(assay_experts, renormalize), .high = 1, .example = 1},
            {PARAMETER(assay_experts, scale), .zero_means = 1, .low = FLT_MIN, .high = FLT_MAX},
            {ACTIVATION_PARAMETER(assay_experts, activation)},
            {GATE_ALPHA_PARAMETER(assay_experts, alpha)},
            {GATE_LIMIT_PARAMETER(assay_experts, limit)},
            {NORM_EPS_PARAMETER(assay_experts, norm_eps)},
        },
    .same_bits_axis = AXIS_BIT(EXPERTS_ROWS),
    .row_period = EXPERTS_ROW_PERIOD,
    .validate = validate,
    .flops = flops,
    .bytes = bytes,
    .bytes_on = bytes_on,
    .reference = reference,
    .bound = bound,
    .complete_case = complete_case,
    .shape_inputs = experts_shape_inputs,
    .quick_cases = experts_quick_cases,
    .check_cases = experts_check_cases,
    .bench_cases = experts_bench_cases,
};
