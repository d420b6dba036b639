#include "check/judge.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "check/coverage.h"
#include "check/region.h"
#include "formats/half.h"

// Lets products flush to zero, and is far below what any pattern gives.
#define UNDERFLOW_ALLOWANCE 0x1p-110

// ---- Reporting ----

// Sets the culprit, and returns its name as "out[0,3,17]".
static words blame(const trial *trial, int output, int64_t position, verdict *verdict) {
    const view *tensor = &trial->layout->plain[output];
    culprit *self = &verdict->culprit;
    shown_axes shown = case_shown_axes(trial->test_case, output);
    self->operand = case_operand_name(trial->test_case, output);
    self->rank = shown.rank;
    int64_t index[ASSAY_MAX_RANK] = {0};
    for (int axis = tensor->rank - 1; axis >= 0; position /= tensor->shape[axis--])
        index[axis] = position % tensor->shape[axis];
    for (int axis = 0; axis < shown.rank; axis++)
        self->index[axis] = index[shown.axes[axis]];
    words name = {""};
    for (int axis = 0; axis < shown.rank; axis++)
        string_append(name.string, sizeof name.string, "%s%c%" PRId64, axis ? "" : self->operand,
                      axis ? ',' : '[', self->index[axis]);
    string_append(name.string, sizeof name.string, "]");
    return name;
}

static int digits_of(holding how) {
    return how == HOLDS_VALUES ? 9 : 10;
}

// One value says where it is by its name.
static void locate(const region *found, const trial *trial, int output, verdict *verdict) {
    if (found->count > 1)
        region_describe(found, trial, output, verdict->message, sizeof verdict->message);
}

void judge_same_bits(const trial *trial, int output, const float *first, const float *second,
                     fault fault, const char *difference, verdict *verdict) {
    int64_t total = view_count(&trial->layout->plain[output]);
    region found = {0};
    for (int64_t i = 0; i < total; i++)
        if (float_bits(first[i]) != float_bits(second[i]))
            region_add(&found, &trial->layout->plain[output], i);
    if (found.count == 0 || verdict->fault)
        return;
    verdict->count = found.count;
    holding how = trial->test_case->operands[output].holding;
    double before = held_value(how, first[found.first]),
           after = held_value(how, second[found.first]);
    verdict->culprit = (culprit){.got = after, .expected = before};
    verdict_fail(verdict, fault,
                 "%" PRId64 " of %" PRId64 " values change %s; first %s: %.*g, then %.*g",
                 found.count, total, difference, blame(trial, output, found.first, verdict).string,
                 digits_of(how), before, digits_of(how), after);
    locate(&found, trial, output, verdict);
}

// What a block of this type reads as, if all its bytes are `poison`.
static void decode_poison(const format *storage, uint8_t poison, float values[FORMAT_MAX_BLOCK]) {
    uint8_t bytes[FORMAT_MAX_BLOCK_BYTES];
    memset(bytes, poison, sizeof bytes);
    storage->decode(bytes, (value_range){0, storage->block_values, storage->block_values}, values);
}

void judge_written(const trial *trial, int output, const float *after_nan, const float *after_huge,
                   verdict *verdict) {
    const view *tensor = &trial->layout->plain[output];
    const format *storage = format_of(tensor->type);
    float nan[FORMAT_MAX_BLOCK], huge[FORMAT_MAX_BLOCK];
    decode_poison(storage, POISON_NAN, nan);
    decode_poison(storage, POISON_HUGE, huge);
    int64_t total = view_count(tensor);
    region found = {0};
    for (int64_t i = 0; i < total; i++) {
        int64_t place = i & (storage->block_values - 1);
        // A GPU that adds to a NaN gives one with other bits.
        bool kept_nan = isnan(nan[place]) ? isnan(after_nan[i]) : after_nan[i] == nan[place];
        if (kept_nan && float_bits(after_huge[i]) == float_bits(huge[place]))
            region_add(&found, tensor, i);
    }
    if (found.count == 0 || verdict->fault)
        return;
    verdict->count = found.count;
    verdict->culprit = (culprit){.got = NAN, .expected = NAN};
    verdict_fail(verdict, FAULT_UNWRITTEN,
                 "%" PRId64 " of %" PRId64 " values were never written, or only added to; first %s",
                 found.count, total, blame(trial, output, found.first, verdict).string);
    locate(&found, trial, output, verdict);
}

// ---- The two gates ----

static double allowance(const error_terms *terms, const expected *want) {
    return terms->value * fabs(want->value) + terms->magnitude * want->magnitude +
           terms->spread * want->spread + terms->sensitivity * want->sensitivity + terms->absolute +
           UNDERFLOW_ALLOWANCE;
}

// For outputs whose values are not rounded one by one: integers, and quantized blocks.
static const format unrounded = {0};

static double round_to(const format *storage, double value) {
    if (storage == &unrounded)
        return value;
    return format_round(storage, (float)fmax(fmin(value, 0x1.ffffffp127), -0x1.ffffffp127));
}

// Whether some number within `bound` of `want` rounds to `got`. Written so that a NaN fails.
static bool is_within(const format *storage, double got, double want, double bound) {
    return fabs(got - want) <= bound ||
           (got >= round_to(storage, want - bound) && got <= round_to(storage, want + bound));
}

typedef struct tally {
    const view *tensor;
    int64_t judged, not_finite;
    region wrong;
    double error_sum, worst_error, square_sum;
    struct {
        int64_t position;
        double rank, share, bound; // a wrong value outranks any right one
    } worst;
} tally;

static void tally_value(tally *self, const format *storage, const error_bound *bounds,
                        int64_t position, double got, const expected *want, verdict *verdict) {
    bool exact = want->magnitude < bounds->exact_below;
    double bound = exact ? 0 : allowance(&bounds->worst, want);
    double typical = exact ? 0 : fmin(allowance(&bounds->typical, want), bound);
    double rounding = fabs(want->value) * storage->unit_roundoff + storage->underflow;
    bool right = is_within(storage, got, want->value, bound);
    double error = right && isinf(got) ? 0 : fabs(got - want->value); // a result may overflow
    if (isnan(error))
        error = INFINITY;

    double share = error > 0 ? error / (bound + rounding) : 0;
    double rank = right ? fmin(share, 1) : share + 2;
    if (rank > self->worst.rank) {
        self->worst.position = position;
        self->worst.rank = rank;
        self->worst.share = right ? rank : share;
        self->worst.bound = bound + (exact && storage == &format_f32 ? 0 : rounding);
    }
    double of_typical = error > 0 ? error / (typical + rounding) : 0;
    self->judged++;
    if (!right)
        region_add(&self->wrong, self->tensor, position);
    self->not_finite += !right && !isfinite(got);
    self->error_sum += error;
    self->square_sum += of_typical * of_typical;
    self->worst_error = error > self->worst_error ? error : self->worst_error;
    if (!verdict->rejects_zeros) {
        verdict->has_nonzero |= round_to(storage, want->value) != 0;
        verdict->rejects_zeros = !is_within(storage, 0, want->value, bound);
    }
}

static void conclude(const tally *self, const trial *trial, int output, const float *got,
                     bool has_second_gate, verdict *verdict) {
    if (verdict->patterns_judged == 0) {
        verdict->worst_error = fmax(verdict->worst_error, self->worst_error);
        verdict->mean_error = fmax(verdict->mean_error, self->error_sum / (double)self->judged);
    }
    verdict->worst_share = fmax(verdict->worst_share, self->worst.share);
    double root_mean_square = sqrt(self->square_sum / (double)self->judged);
    if (verdict->fault || (self->wrong.count == 0 && (!has_second_gate || root_mean_square <= 1)))
        return;

    culprit *worst = &verdict->culprit;
    holding how = trial->test_case->operands[output].holding;
    *worst = (culprit){.got = held_value(how, got[self->worst.position]),
                       .expected = trial->results[output][self->worst.position].value,
                       .bound = self->worst.bound};
    verdict->count = self->wrong.count;
    if (self->wrong.count)
        verdict_fail(verdict, self->not_finite ? FAULT_NOT_FINITE : FAULT_WRONG,
                     "%" PRId64 " of %" PRId64 " values are wrong", self->wrong.count,
                     self->judged);
    else
        verdict_fail(verdict, FAULT_WRONG_ON_AVERAGE,
                     "the RMS error of %" PRId64 " values is %.3g times its bound", self->judged,
                     root_mean_square);
    string_append(verdict->message, sizeof verdict->message,
                  "; worst %s: got %.*g, expected %.*g, bound %.3g",
                  blame(trial, output, self->worst.position, verdict).string, digits_of(how),
                  worst->got, digits_of(how), worst->expected, worst->bound);
    locate(&self->wrong, trial, output, verdict);
    if (self->not_finite > 1)
        string_append(verdict->message, sizeof verdict->message,
                      "; %" PRId64 " are NaN or infinite", self->not_finite);
}

assay_status judge_output(trial *trial, int output, const float *got, arithmetic declared,
                          verdict *verdict, assay_error *error) {
    const problem *problem = &trial->layout->problem;
    const view *tensor = &problem->views[output];
    int64_t rows = view_rows(tensor), length = view_count(tensor) / rows;
    bool *wanted = malloc((size_t)rows);
    if (!wanted)
        return FAIL_NO_MEMORY(error);
    error_bound bounds = problem->op->bound(problem, declared);
    coverage_choose_rows(trial, output, &bounds, got, wanted);
    assay_status status = trial_compute(trial, output, wanted, error);
    if (status != ASSAY_OK) {
        free(wanted);
        return status;
    }
    if (declared.has_tolerance)
        bounds = (error_bound){.worst = {.value = declared.relative_tolerance,
                                         .absolute = declared.absolute_tolerance}};
    if (trial->pattern != PATTERN_INTEGERS)
        bounds.exact_below = 0;

    tally counts = {tensor};
    holding how = trial->test_case->operands[output].holding;
    const format *storage =
        how || format_is_quantized(tensor->type) ? &unrounded : format_of(tensor->type);
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = row * length; i < (row + 1) * length && wanted[row]; i++)
            tally_value(&counts, storage, &bounds, i, held_value(how, got[i]),
                        &trial->results[output][i], verdict);
    free(wanted);
    const error_terms *typical = &bounds.typical;
    conclude(&counts, trial, output, got, typical->value + typical->magnitude + typical->spread > 0,
             verdict);
    return ASSAY_OK;
}
