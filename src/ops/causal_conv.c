#include "ops/causal_conv.h"

#include <inttypes.h>

#include "base/sizes.h"
#include "ops/problem.h"

enum { SCAN_CHANNELS = 64 };

assay_status conv_validate(const problem *problem, assay_error *error) {
    int64_t taps = problem->axes[CONV_TAPS];
    const char *state = problem->op->operands[CONV_STATE].name;
    assay_type kept = problem->views[CONV_STATE].type, given = problem->views[RECURRENT_X].type;
    if (taps < 2 || taps > MOST_TAPS)
        return REFUSE(error, "taps is %" PRId64 ", but must be from 2 to %d", taps, MOST_TAPS);
    if (problem->axes[CONV_HISTORY] != taps - 1)
        return REFUSE(error, "%s keeps %" PRId64 " rows, but %" PRId64 " taps need %" PRId64, state,
                      problem->axes[CONV_HISTORY], taps, taps - 1);
    if (kept != ASSAY_F32 && kept != given)
        return REFUSE(error, "%s is %s, which would round the %s rows that it keeps", state,
                      format_of(kept)->name, format_of(given)->name);
    return ASSAY_OK;
}

static assay_status validate(const problem *problem, assay_error *error) {
    TRY(recurrent_validate(problem, error));
    return conv_validate(problem, error);
}

static double flops(const problem *problem) {
    return (double)view_count(&problem->views[CONV_OUT]) *
           (double)(2 * problem->axes[CONV_TAPS] + 8);
}

// `row` may lie before the sequence's first.
static double input_at(const problem *problem, op_inputs inputs, sequence_span span, int64_t row,
                       int64_t channel) {
    int64_t channels = problem->axes[CONV_CHANNELS], history = problem->axes[CONV_HISTORY];
    if (row >= span.first)
        return inputs[RECURRENT_X][row * channels + channel];
    int64_t kept = (span.read_slot + 1) * history + row - span.first;
    return span.read_slot == NO_SLOT ? 0 : inputs[CONV_STATE][kept * channels + channel];
}

// The sum's error passes through the slope of SiLU, which is below 1.1, and far below 0 vanishes.
// An exponential's own error grows with its argument, as if that had been rounded twice more.
expected conv_reference_at(const problem *problem, op_inputs inputs, sequence_span span,
                           int64_t row, int64_t channel) {
    int64_t taps = problem->axes[CONV_TAPS];
    double sum = 0, magnitude = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        double term = inputs[CONV_WEIGHT][channel * taps + tap] *
                      input_at(problem, inputs, span, row - (taps - 1) + tap, channel);
        sum += term;
        magnitude += fabs(term);
    }
    double sigmoid = 1 / (1 + exp(-sum));
    double flushed = 0x1p-88; // where exp leaves float32's range, the sigmoid may be taken for 0
    double slope = fmin(1.1, (2 + fabs(sum)) * (sigmoid + flushed));
    return (expected){.value = sum * sigmoid, .magnitude = slope * magnitude};
}

// A rounding for each tap, and as many as gated_activation has.
double conv_error(const problem *problem, arithmetic declared) {
    return (double)(problem->axes[CONV_TAPS] + (declared.is_users ? 24 : 12)) * F32_ROUNDOFF;
}

static void keep(const problem *problem, op_inputs inputs, sequence_span span, int64_t last_row,
                 int64_t slot, int64_t begin, int64_t end, expected *results) {
    int64_t history = problem->axes[CONV_HISTORY];
    for (int64_t i = 0; i < history && slot != NO_SLOT; i++)
        for (int64_t channel = begin; channel < end; channel++)
            results[(slot * history + i) * problem->axes[CONV_CHANNELS] + channel] =
                (expected){input_at(problem, inputs, span, last_row + 1 - history + i, channel)};
}

void conv_reference_state(const problem *problem, op_inputs inputs, int64_t begin, int64_t end,
                          expected *results) {
    int64_t channels = problem->axes[CONV_CHANNELS];
    for (int64_t row = 0; row < view_rows(&problem->views[CONV_STATE]); row++)
        for (int64_t i = row * channels + begin; i < row * channels + end; i++)
            results[i] = (expected){inputs[CONV_STATE][i]};
    index_reader indices = indices_among(problem, inputs);
    for (int64_t sequence = 0; sequence < problem->axes[RECURRENT_SEQUENCES]; sequence++) {
        sequence_span span = recurrent_span(&indices, sequence);
        for (int64_t row = span.first; row < span.end; row++)
            keep(problem, inputs, span, row, recurrent_row_slot(&indices, row, &span.was_clamped),
                 begin, end, results);
        keep(problem, inputs, span, span.end - 1, span.write_slot, begin, end, results);
    }
}

static int64_t count_scans(const problem *problem) {
    return ceil_div(problem->axes[CONV_CHANNELS], SCAN_CHANNELS);
}

static bool reference_scan(const problem *problem, op_inputs inputs, int output, int64_t scan,
                           expected *results) {
    int64_t channels = problem->axes[CONV_CHANNELS];
    int64_t begin = scan * SCAN_CHANNELS, end = min_i64(begin + SCAN_CHANNELS, channels);
    if (output == CONV_STATE) {
        conv_reference_state(problem, inputs, begin, end, results);
        return true;
    }
    index_reader indices = indices_among(problem, inputs);
    for (int64_t sequence = 0; sequence < problem->axes[RECURRENT_SEQUENCES]; sequence++) {
        sequence_span span = recurrent_span(&indices, sequence);
        for (int64_t row = span.first; row < recurrent_padded_end(problem, sequence, span); row++)
            for (int64_t channel = begin; channel < end; channel++)
                results[row * channels + channel] =
                    row < span.end ? conv_reference_at(problem, inputs, span, row, channel)
                                   : (expected){0};
    }
    return true;
}

static error_bound bound(const problem *problem, arithmetic declared) {
    return (error_bound){
        .worst = {.magnitude = conv_error(problem, declared) + rounding_error(declared)}};
}

static assay_status complete_case(int64_t *axes, double *parameters, const bool *present,
                                  assay_error *error) {
    (void)parameters, (void)error;
    recurrent_complete_case(axes, present);
    axes[CONV_HISTORY] = axes[CONV_HISTORY] ? axes[CONV_HISTORY] : max_i64(axes[CONV_TAPS] - 1, 1);
    return ASSAY_OK;
}

const op op_causal_conv = {
    .name = "causal_conv",
    .formula = "out[t] = SiLU(Σ weight[:, j] × x[t − (taps − 1) + j]), in each channel",
    .struct_bytes = sizeof(assay_causal_conv),
    .axes = {RECURRENT_AXES, {"channels", 6144}, {"taps", 4}, {"history", 0}},
    .operands =
        {
            {OPERAND(assay_causal_conv, x, RECURRENT_ROWS, CONV_CHANNELS), .types = any_float},
            RECURRENT_OPERANDS(assay_causal_conv),
            {OPERAND(assay_causal_conv, weight, CONV_CHANNELS, CONV_TAPS), .types = any_float,
             .flags = OPERAND_WEIGHT},
            {OPERAND(assay_causal_conv, state, RECURRENT_SLOTS, CONV_HISTORY, CONV_CHANNELS),
             .types = any_float, .flags = STATE_FLAGS},
            {OPERAND(assay_causal_conv, out, RECURRENT_ROWS, CONV_CHANNELS), .types = any_float,
             .flags = OPERAND_OUTPUT},
        },
    .same_bits_axis = AXIS_BIT(RECURRENT_ROWS),
    .skip_rows = recurrent_skip_rows,
    .may_clamp = true,
    .validate = validate,
    .flops = flops,
    .bytes = recurrent_bytes,
    .count_scans = count_scans,
    .reference_scan = reference_scan,
    .bound = bound,
    .clamps = recurrent_clamps,
    .complete_case = complete_case,
    .shape_inputs = recurrent_shape_inputs,
    .quick_cases = (const char *const[]){"rows=2,45 sequences=3 channels=40 row_slots=i32", NULL},
    .check_cases =
        (const char *const[]){
            "rows=1,2,70 channels=1,1030",
            "rows=8 channels=264 taps=2,8 ends=none read_slots=none write_slots=none",
            "rows=40 channels=72 ends=none read_slots=none write_slots=none invariant=1",
            "rows=12 sequences=4 channels=264 ends=none write_slots=none",
            "rows=100 sequences=70 channels=33 taps=3",
            "rows=21 sequences=2 channels=72 x=bf16 state=bf16,f32 weight=f16 out=bf16",
            "rows=21 sequences=2 channels=72 state.layout=transposed weight.layout=transposed",
            "rows=21 sequences=2 channels=72 x.layout=unaligned out.layout=padded",
            NULL,
        },
    .bench_cases = (const char *const[]){"rows=512 channels=6144", NULL},
};
