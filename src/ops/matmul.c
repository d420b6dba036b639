#include "ops/matmul.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "ops/dot.h"
#include "ops/problem.h"
#include "ops/rows.h"

static double flops(const problem *problem) {
    const int64_t *axes = problem->axes;
    return 2.0 * (double)axes[MATMUL_BATCH] * (double)axes[MATMUL_M] * (double)axes[MATMUL_N] *
           (double)axes[MATMUL_K];
}

static const float *weights_for_row(const problem *problem, op_inputs inputs, int64_t row) {
    int64_t matrix = row / problem->axes[MATMUL_M] % problem->views[MATMUL_W].shape[0];
    return inputs[MATMUL_W] + matrix * problem->axes[MATMUL_N] * problem->axes[MATMUL_K];
}

// A weight with a minimum is two terms, which may cancel, and which a kernel may sum apart. This
// is what they have in magnitude beyond their difference.
static double magnitude_of_minima(const double *x, const float *w, const float *minima, int64_t k,
                                  int group) {
    pair more = {0};
    for (int64_t first = 0; first < k; first += group) {
        double minimum = *minima++;
        pair block = {0};
        for (int64_t i = first; i < first + group; i += 2) {
            pair weights = {w[i], w[i + 1]};
            block += magnitudes_of((pair){x[i], x[i + 1]}) *
                     (magnitudes_of(weights + minimum) + fabs(minimum) - magnitudes_of(weights));
        }
        more += block;
    }
    return more[0] + more[1];
}

// The sum's error shrinks by the cap's steepest slope within any error that a bound could allow.
static expected soft_cap(expected sum, double cap) {
    double nearest =
        tanh(fmax(fabs(sum.value) - fmax(sum.magnitude, sum.sensitivity) / 16, 0) / cap);
    double slope = 1 - nearest * nearest;
    return (expected){cap * tanh(sum.value / cap), sum.magnitude * slope, sum.spread * slope,
                      sum.sensitivity * slope};
}

static double x_scale_at(const problem *problem, op_inputs inputs, int64_t row, int64_t column) {
    int64_t m = problem->axes[MATMUL_M];
    return scale_at(problem, inputs, MATMUL_X, row / m, row % m, column);
}

// `row` is the output's.
static double w_scale_at(const problem *problem, op_inputs inputs, int64_t row, int64_t w_row,
                         int64_t column) {
    return scale_at(problem, inputs, MATMUL_W, row / problem->axes[MATMUL_M], w_row, column);
}

// A row of x after any norm or scales, and then the largest magnitude in each of its blocks.
static double *read_activations(const problem *problem, op_inputs inputs, int64_t row) {
    int64_t k = problem->axes[MATMUL_K];
    const float *x = problem_input_row(problem, inputs, MATMUL_X, MATMUL_OUT, row);
    const float *weight = inputs[MATMUL_NORM_WEIGHT];
    double scale = weight ? inverse_rms(x, k, problem->parameters[MATMUL_NORM_EPS]) : 1;
    double *values = calloc((size_t)(k + ceil_div(k, GGUF_BLOCK)), sizeof *values);
    for (int64_t i = 0; i < k && values; i++) {
        if (inputs[MATMUL_X_SCALES] && i % SCALE_BLOCK == 0)
            scale = x_scale_at(problem, inputs, row, i);
        values[i] = x[i] * scale * (weight ? weight[i] : 1);
        values[k + i / GGUF_BLOCK] = fmax(values[k + i / GGUF_BLOCK], fabs(values[i]));
    }
    return values;
}

static expected add_term(expected sum, const float *terms, int64_t column) {
    double term = terms ? terms[column] : 0;
    return (expected){sum.value + term, sum.magnitude + fabs(term), sum.spread, sum.sensitivity};
}

static expected scaled_dot(const problem *problem, op_inputs inputs, const double *x, int64_t row,
                           int64_t column) {
    int64_t k = problem->axes[MATMUL_K];
    int64_t span = scales_vary_along_rows(&problem->views[MATMUL_W_SCALES]) ? SCALE_BLOCK : k;
    const float *w = weights_for_row(problem, inputs, row) + column * k;
    expected sum = {0};
    for (int64_t first = 0; first < k; first += span) {
        double scale = w_scale_at(problem, inputs, row, column, first);
        expected part = dot(x + first, NULL, w + first, min_i64(span, k - first));
        sum.value += part.value * scale;
        sum.magnitude += part.magnitude * fabs(scale);
        sum.spread += part.spread * scale * part.spread * scale;
    }
    sum.spread = sqrt(sum.spread);
    return sum;
}

static expected product_at(const problem *problem, op_inputs inputs, const double *x, int64_t row,
                           int64_t column) {
    int64_t k = problem->axes[MATMUL_K];
    const float *w = weights_for_row(problem, inputs, row) + column * k;
    const view *stored = &problem->views[MATMUL_W]; // only these can meet integer activations
    bool has_blocks = format_is_quantized(stored->type) && stored->block_axis == stored->rank - 1;
    expected sum = inputs[MATMUL_W_SCALES] ? scaled_dot(problem, inputs, x, row, column)
                   : has_blocks            ? dot(x, x + k, w, k)
                                           : dot(x, NULL, w, k);
    int group = format_of(stored->type)->group_values;
    if (view_minima(stored))
        sum.magnitude += magnitude_of_minima(
            x, w, inputs[MATMUL_W] + view_count(stored) + (w - inputs[MATMUL_W]) / group, k, group);
    sum = add_term(sum, inputs[MATMUL_BIAS], column);
    double cap = problem->parameters[MATMUL_SOFTCAP];
    return cap > 0 ? soft_cap(sum, cap) : sum;
}

// Before any quantizing.
static void finished_columns(const problem *problem, op_inputs inputs, int64_t row, int64_t begin,
                             int64_t end, expected *results) {
    const float *residual = problem_input_row(problem, inputs, MATMUL_RESIDUAL, MATMUL_OUT, row);
    double *x = read_activations(problem, inputs, row);
    for (int64_t i = begin; i < end; i++) {
        int64_t gate = 2 * i - i % ASSAY_GATE_ROWS;
        if (!x) // out of memory, so nothing may pass
            results[i] = (expected){NAN};
        else if (matmul_is_gated(problem))
            results[i] =
                gating_of_sums(matmul_gating(problem), product_at(problem, inputs, x, row, gate),
                               product_at(problem, inputs, x, row, gate + ASSAY_GATE_ROWS));
        else
            results[i] = add_term(product_at(problem, inputs, x, row, i), residual, i);
    }
    free(x);
}

// Columns [begin, end) of out, or the scales that cover them.
static void quantized_columns(const problem *problem, op_inputs inputs, int output, int64_t row,
                              int64_t begin, int64_t end, expected *results) {
    int64_t length = problem->views[MATMUL_OUT].shape[2];
    int64_t span = scales_span(&problem->views[MATMUL_OUT_SCALES], length);
    expected *whole = malloc((size_t)length * sizeof *whole);
    for (int64_t first = begin - begin % span; first < end; first += span) {
        int64_t last = min_i64(first + span, length);
        expected scale = {NAN};
        if (whole) {
            finished_columns(problem, inputs, row, first, last, whole);
            scale = scale_for(whole + first, last - first, inputs[MATMUL_STORED_SCALE]);
        }
        if (output == MATMUL_OUT_SCALES)
            results[first / span] = scale;
        for (int64_t i = max_i64(first, begin); i < min_i64(last, end) && output == MATMUL_OUT; i++)
            results[i] = whole ? over_scale(whole[i], scale) : scale;
    }
    free(whole);
}

static void reference_columns(const problem *problem, op_inputs inputs, int64_t row, int64_t begin,
                              int64_t end, expected *results) {
    if (matmul_quantizes(problem))
        quantized_columns(problem, inputs, MATMUL_OUT, row, begin, end, results);
    else
        finished_columns(problem, inputs, row, begin, end, results);
}

static void reference(const problem *problem, op_inputs inputs, int output, int64_t row,
                      expected *results) {
    int64_t length = problem->views[MATMUL_OUT].shape[2];
    if (output == MATMUL_OUT)
        reference_columns(problem, inputs, row, 0, length, results);
    else
        quantized_columns(problem, inputs, output, row, 0, length, results);
}

static error_bound bound(const problem *problem, arithmetic declared) {
    double k = (double)problem->axes[MATMUL_K];
    bool capped = problem->parameters[MATMUL_SOFTCAP] > 0, quantizes = matmul_quantizes(problem);

    double summing = summing_error(k, declared), rounding = rounding_error(declared);
    // A kernel may apply the norm's scale to x, or to the sum.
    bool normed = problem->views[MATMUL_NORM_WEIGHT].rank, gated = matmul_is_gated(problem);
    double fusing = (normed ? norm_error(problem->axes[MATMUL_K], declared) : 0) +
                    (gated ? activation_error(declared) : 0) +
                    (problem->views[MATMUL_RESIDUAL].rank ? F32_ROUNDOFF : 0) +
                    (problem->views[MATMUL_W_SCALES].rank ? 3 * F32_ROUNDOFF : 0) +
                    (quantizes ? 4 * F32_ROUNDOFF : 0);
    // In a short sum, each of 128 terms and 4 running sums is cut off 13 bits below the largest so
    // far. Those cuts add up only where one term dwarfs the rest, or where all have one sign.
    double cutting =
        declared.short_sums && problem->views[MATMUL_X].type == ASSAY_F8_E4M3 ? 132 * 0x1p-13 : 0;
    double tanh_error = capped ? 8 * F32_ROUNDOFF : 0;
    double near_zero = problem->parameters[MATMUL_SOFTCAP] * declared.tanh_error;
    return (error_bound){
        // Activations rounded in blocks err, in all, by at most √k of what they do independently.
        .worst = {.magnitude = summing + rounding + fusing + cutting,
                  .sensitivity = sqrt(k) * declared.block_roundoff,
                  .value = tanh_error,
                  .absolute = near_zero},
        // Rounded inputs err independently, by 0.43 of their roundoff in deviation, unless they are
        // all alike: then the error follows the value.
        .typical = {.magnitude = summing / 2 + fusing,
                    .spread = 2.5 * rounding + cutting / 4,
                    .sensitivity = 3.5 * declared.block_roundoff, // whose deviation is 0.58
                    .value = (gated ? 2 : 1) * (rounding + cutting / 4) + tanh_error,
                    .absolute = near_zero},
        .exact_below = capped || normed || gated || quantizes ? 0 : 0x1p24,
    };
}

static uint64_t wrapped(float integer) {
    return (uint64_t)(int64_t)integer;
}

// Freivalds: out · c = x · (wᵀ c) + (bias + residual) · c, in mk + nk + mn steps instead of mnk.
static bool checksum(const problem *problem, op_inputs inputs, const uint64_t *coefficients,
                     uint64_t *row_sums) {
    int64_t m = problem->axes[MATMUL_M], n = problem->axes[MATMUL_N], k = problem->axes[MATMUL_K];
    uint64_t bias_sum = 0;
    for (int64_t column = 0; column < n && inputs[MATMUL_BIAS]; column++)
        bias_sum += wrapped(inputs[MATMUL_BIAS][column]) * coefficients[column];

    for (int64_t first = 0; first < problem->axes[MATMUL_BATCH] * m; first += m) {
        uint64_t *folded = calloc((size_t)k, sizeof *folded);
        if (!folded)
            return false;
        const float *w = weights_for_row(problem, inputs, first);
        for (int64_t column = 0; column < n; column++) {
            for (int64_t start = 0; start < k; start += SCALE_BLOCK) {
                uint64_t factor = coefficients[column] *
                                  wrapped((float)w_scale_at(problem, inputs, first, column, start));
                for (int64_t i = start; i < min_i64(start + SCALE_BLOCK, k); i++)
                    folded[i] += wrapped(w[column * k + i]) * factor;
            }
        }
        for (int64_t row = first; row < first + m; row++) {
            const float *x = problem_input_row(problem, inputs, MATMUL_X, MATMUL_OUT, row);
            const float *residual =
                problem_input_row(problem, inputs, MATMUL_RESIDUAL, MATMUL_OUT, row);
            row_sums[row] = bias_sum;
            for (int64_t column = 0; column < n && residual; column++)
                row_sums[row] += wrapped(residual[column]) * coefficients[column];
            for (int64_t start = 0; start < k; start += SCALE_BLOCK) {
                uint64_t factor = wrapped((float)x_scale_at(problem, inputs, row, start));
                for (int64_t i = start; i < min_i64(start + SCALE_BLOCK, k); i++)
                    row_sums[row] += wrapped(x[i]) * factor * folded[i];
            }
        }
        free(folded);
    }
    return true;
}

const op op_matmul = {
    .name = "matmul",
    .formula = "out[m,n] = softcap(x[m,k] · w[n,k] + bias[n]), with a norm before, and a gate or "
               "residual after",
    .struct_bytes = sizeof(assay_matmul),
    .axes = {{"batch", 1}, {"m", 1}, {"n", 4096}, {"k", 4096}},
    .operands =
        {
            {OPERAND(assay_matmul, x, MATMUL_BATCH, MATMUL_M, MATMUL_K), .types = any_float_or_e4m3,
             .broadcast = AXIS_BIT(MATMUL_BATCH)},
            {OPERAND(assay_matmul, w, MATMUL_BATCH, MATMUL_N, MATMUL_K),
             .types = any_weight_or_e4m3, .flags = OPERAND_WEIGHT | OPERAND_PACKABLE,
             .broadcast = AXIS_BIT(MATMUL_BATCH)},
            {OPERAND(assay_matmul, bias, MATMUL_N), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL | OPERAND_UNUSUAL},
            {OPERAND(assay_matmul, out, MATMUL_BATCH, MATMUL_M, MATMUL_N),
             .types = any_float_or_e4m3, .flags = OPERAND_OUTPUT, .halved_by = 1U << MATMUL_GATE},
            {OPERAND(assay_matmul, norm_weight, MATMUL_K), .types = any_float,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL | OPERAND_UNUSUAL, .fusion = FUSION_NORM},
            {OPERAND(assay_matmul, residual, MATMUL_BATCH, MATMUL_M, MATMUL_N), .types = any_float,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL | OPERAND_IN_PLACE,
             .fusion = FUSION_RESIDUAL},
            {OPERAND(assay_matmul, x_scales, MATMUL_BATCH, MATMUL_M, MATMUL_K), .types = only_f32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL, .scales_of = 1U << MATMUL_X},
            {OPERAND(assay_matmul, w_scales, MATMUL_BATCH, MATMUL_N, MATMUL_K), .types = only_f32,
             .flags = OPERAND_WEIGHT | OPERAND_OPTIONAL | OPERAND_UNUSUAL,
             .scales_of = 1U << MATMUL_W},
            {OPERAND(assay_matmul, stored_scale, MATMUL_N), .types = only_f32,
             .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL, .fusion = FUSION_QUANTIZE,
             .scales_of = 1U << MATMUL_OUT},
            {OPERAND(assay_matmul, out_scales, MATMUL_BATCH, MATMUL_M, MATMUL_N), .types = only_f32,
             .flags = OPERAND_OUTPUT | OPERAND_OPTIONAL | OPERAND_UNUSUAL,
             .fusion = FUSION_QUANTIZE, .scales_of = 1U << MATMUL_OUT},
        },
    .parameters =
        {
            {PARAMETER(assay_matmul, softcap), .low = FLT_MIN, .high = FLT_MAX},
            {NORM_EPS_PARAMETER(assay_matmul, norm_eps), .fusion = FUSION_NORM},
            {PARAMETER(assay_matmul, gate), .high = ASSAY_GATE_CLAMPED,
             .words = (const char *const[]){"none", ACTIVATION_WORDS, NULL}, .fusion = FUSION_GATE},
            {GATE_ALPHA_PARAMETER(assay_matmul, gate_alpha), .fusion = FUSION_GATE},
            {GATE_LIMIT_PARAMETER(assay_matmul, gate_limit), .fusion = FUSION_GATE},
        },
    .same_bits_axis = AXIS_BIT(MATMUL_M),
    .validate = matmul_validate,
    .lower = matmul_lower,
    .flops = flops,
    .reference = reference,
    .reference_columns = reference_columns,
    .bound = bound,
    .checksum = checksum,
    .quick_cases = matmul_quick_cases,
    .check_cases = matmul_check_cases,
    .bench_cases = matmul_bench_cases,
};
