// Holding an output to its reference.
#include "harness/check/judge.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/check/blame.h"
#include "harness/check/coverage.h"
#include "harness/check/within.h"

// The rows are judged in a fixed number of runs, so that sums do not depend on the threads.
enum { RUNS = 64 };

typedef struct worst_value {
    int64_t position;
    double rank, share, bound; // a wrong value outranks any right one
} worst_value;

typedef struct tally {
    int64_t judged, wrong, not_finite;
    double error_sum, worst_error;
    worst_value worst;
    bool has_nonzero, rejects_zeros;
    // For the second gate. Each pattern of a mixture meets it alone, so that none is diluted.
    int64_t counts[PATTERN_COUNT];
    double square_sums[PATTERN_COUNT];
    double square_sums_of_zeros[PATTERN_COUNT]; // were they the output
} tally;

typedef struct judging {
    const trial *trial;
    int output;
    const float *got;
    bool *wanted;
    int64_t rows, length;
    holding how;
    const format *storage; // as `is_within` takes it
    bool is_users, is_f64;
    error_bound bounds[PATTERN_COUNT];
    tally runs[RUNS];
} judging;

static double got_at(const judging *job, int64_t position) {
    return held_exactly(job->how, &job->trial->layout->plain[job->output], job->got, position);
}

// ---- Bounds ----

// Bounds are worked out for float32. A double has 29 more bits, of which 5 are left as room for the
// reference, which has no more than the kernel.
static void narrow_to_double(error_terms *terms) {
    const double share = 0x1p-24;
    *terms = (error_terms){
        .value = terms->value * share,
        .magnitude = terms->magnitude * share,
        .spread = terms->spread * share,
        .sensitivity = terms->sensitivity * share,
        .absolute = terms->absolute * share,
    };
}

// A tolerance was chosen for normal inputs, and its absolute part means nothing at another scale.
// So on other patterns a value may also be as far off as arithmetic of that precision leaves it.
static error_bound bound_on(const problem *problem, arithmetic declared, pattern pattern) {
    declared.pattern = pattern;
    if (declared.has_tolerance)
        declared.activation_roundoff =
            fmax(declared.activation_roundoff,
                 fmin(fmax(declared.absolute_tolerance, declared.relative_tolerance), 0x1p-7));
    error_bound bound = problem->op->bound(problem, declared);
    if (pattern != PATTERN_INTEGERS)
        bound.exact_below = 0;
    if (!declared.has_tolerance)
        return bound;
    bound = (error_bound){.worst = pattern == PATTERN_NORMAL ? (error_terms){0} : bound.worst};
    bound.worst.value += declared.relative_tolerance;
    bound.worst.absolute += declared.absolute_tolerance;
    return bound;
}

// ---- The two gates ----

// A result that its type cannot hold may become an infinity or the largest number, or a NaN where
// there is no infinity. Beyond float32 it may also have become a NaN on the way.
static bool overflows_alike(const format *storage, double got, double want) {
    if (fabs(want) < storage->largest || !isfinite(want))
        return false;
    return fabs(want) > FLT_MAX || (storage->lacks_infinity && isnan(got)) ||
           (fabs(got) >= storage->largest && (got < 0) == (want < 0));
}

// Returns whether the value is right.
static bool tally_value(tally *self, const judging *job, pattern pattern, int64_t position) {
    expected want = job->trial->results[job->output][position];
    if (is_by_convention(&want) && job->is_users)
        return true;
    if (is_by_convention(&want))
        want.spread = 0;
    const error_bound *bounds = &job->bounds[pattern];
    const format *storage = job->storage;
    double got = got_at(job, position), bound = 0, typical = 0, rounding = 0;
    if (job->is_users && storage && overflows_alike(storage, got, want.value))
        return true;
    bool exact = want.magnitude < bounds->exact_below || isinf(want.value);
    if (!exact) {
        bound = allowance(&bounds->worst, &want);
        typical = allowance(&bounds->typical, &want);
        typical = typical < bound ? typical : bound;
    }
    if (!exact && job->is_f64) // which may have been rounded as a float32 or as a double
        bound += fabs(want.value) * (job->trial->test_case->is_double ? 0x1p-50 : F32_ROUNDOFF);
    if (storage && isfinite(want.value))
        rounding = fabs(want.value) * storage->unit_roundoff + storage->underflow;
    bool right = is_within(storage, got, want.value, bound);
    double error = right && isinf(got) ? 0 : fabs(got - want.value); // a result may overflow
    if (isnan(error))
        error = INFINITY;

    double share = error > 0 ? error / (bound + rounding) : 0;
    double rank = !right ? share + 2 : share < 1 ? share : 1;
    if (rank > self->worst.rank)
        self->worst = (worst_value){position, rank, right ? rank : share,
                                    bound + (exact && storage == &format_f32 ? 0 : rounding)};
    double of_typical = error > 0 ? error / (typical + rounding) : 0;
    self->judged++;
    self->wrong += !right;
    self->not_finite += !right && !isfinite(got);
    self->error_sum += error;
    self->counts[pattern]++;
    self->square_sums[pattern] += of_typical * of_typical;
    self->worst_error = error > self->worst_error ? error : self->worst_error;
    if (!self->rejects_zeros && want.value != 0) {
        self->has_nonzero |= round_to(storage, want.value) != 0;
        self->rejects_zeros = !is_within(storage, 0, want.value, bound);
        double zero_of_typical = want.value / (typical + rounding);
        self->square_sums_of_zeros[pattern] += zero_of_typical * zero_of_typical;
    }
    return right;
}

static double root_mean(const tally *self, const double *square_sums, pattern pattern) {
    return sqrt(square_sums[pattern] / (double)max_i64(self->counts[pattern], 1));
}

static bool fails_second_gate(const judging *job, pattern pattern, double root_mean_square) {
    const error_terms *typical = &job->bounds[pattern].typical;
    return typical->value + typical->magnitude + typical->spread != 0 && !(root_mean_square <= 1);
}

// `wrong` may be NULL.
static void tally_rows(tally *self, const judging *job, int64_t begin, int64_t end, region *wrong) {
    for (int64_t row = begin; row < end; row++) {
        if (!job->wanted[row])
            continue;
        pattern pattern = trial_pattern_of_row(job->trial, job->output, row);
        for (int64_t i = row * job->length; i < (row + 1) * job->length; i++)
            if (!tally_value(self, job, pattern, i) && wrong)
                region_add(wrong, &job->trial->layout->plain[job->output], i);
    }
}

static void tally_runs(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    judging *job = context;
    for (int64_t run = begin; run < end; run++) {
        tally own = {0};
        tally_rows(&own, job, job->rows * run / RUNS, job->rows * (run + 1) / RUNS, NULL);
        job->runs[run] = own;
    }
}

static tally tally_all(judging *job) {
    team_for(job->trial->team, RUNS, tally_runs, job);
    tally all = {0};
    for (const tally *next = job->runs; next < job->runs + RUNS; next++) {
        all.judged += next->judged;
        all.wrong += next->wrong;
        all.not_finite += next->not_finite;
        all.error_sum += next->error_sum;
        all.worst_error = fmax(all.worst_error, next->worst_error);
        all.worst = next->worst.rank > all.worst.rank ? next->worst : all.worst;
        all.has_nonzero |= next->has_nonzero;
        all.rejects_zeros |= next->rejects_zeros;
        for (pattern each = 0; each < PATTERN_COUNT; each++) {
            all.counts[each] += next->counts[each];
            all.square_sums[each] += next->square_sums[each];
            all.square_sums_of_zeros[each] += next->square_sums_of_zeros[each];
        }
    }
    for (pattern each = 0; each < PATTERN_COUNT; each++)
        all.rejects_zeros |=
            fails_second_gate(job, each, root_mean(&all, all.square_sums_of_zeros, each));
    return all;
}

// ---- Verdicts ----

static void name_worst(const tally *counts, const judging *job, verdict *verdict) {
    int64_t position = counts->worst.position;
    culprit *worst = &verdict->culprit;
    *worst = (culprit){.got = got_at(job, position),
                       .expected = job->trial->results[job->output][position].value,
                       .bound = counts->worst.bound};
    int digits = digits_of(job->how, job->trial->layout->plain[job->output].type);
    if (job->how && worst->bound < 0.5) // of an integer
        worst->bound = 0;
    string_append(verdict->message, sizeof verdict->message,
                  "; worst %s: got %.*g, expected %.*g, bound %.3g",
                  blame(job->trial, job->output, position, verdict).string, digits, worst->got,
                  digits, worst->expected, worst->bound);
}

static void report_wrong(const tally *counts, const judging *job, verdict *verdict) {
    verdict->count = counts->wrong;
    bool is_sampled = memchr(job->wanted, false, (size_t)job->rows);
    verdict_fail(verdict, counts->not_finite ? FAULT_NOT_FINITE : FAULT_WRONG,
                 "%s%" PRId64 " of %" PRId64 " values are wrong", is_sampled ? "at least " : "",
                 counts->wrong, job->rows * job->length);
    name_worst(counts, job, verdict);
    // In a mixture, or among rows that were sampled, where they lie says little of the kernel.
    region wrong = {.is_partial = is_sampled || pattern_is_mixture(job->trial->pattern)};
    tally_rows(&(tally){0}, job, 0, job->rows, &wrong);
    blame_region(&wrong, job->trial, job->output, verdict);
    if (counts->not_finite > 1)
        string_append(verdict->message, sizeof verdict->message,
                      "; %" PRId64 " are NaN or infinite", counts->not_finite);
}

static void judge_average(const tally *counts, const judging *job, verdict *verdict) {
    for (pattern each = 0; each < PATTERN_COUNT && !verdict->fault; each++) {
        double root_mean_square = root_mean(counts, counts->square_sums, each);
        if (!fails_second_gate(job, each, root_mean_square))
            continue;
        verdict_fail(verdict, FAULT_WRONG_ON_AVERAGE,
                     "the RMS error of %" PRId64 " values is %.3g times its bound",
                     counts->counts[each], root_mean_square);
        name_worst(counts, job, verdict);
        verdict->pattern = each;
    }
}

// An update may be far smaller than the bound of what it updates. So a long run of values that are
// as they were, where the reference moves them by more than a rounding, is a fault by itself.
static void judge_updated(const judging *job, verdict *verdict) {
    const trial *trial = job->trial;
    const float *before = trial->values[trial->layout->home[job->output]];
    if (!before || !job->is_users || !job->storage || trial->pattern != PATTERN_NORMAL)
        return;
    const int64_t longest_run = 32;
    int64_t due = 0, kept = 0, run = 0, first = 0;
    for (int64_t i = 0; i < job->rows * job->length && run < longest_run; i++) {
        const expected *want = &trial->results[job->output][i];
        double step =
            2 * (fabsf(before[i]) * job->storage->unit_roundoff + job->storage->underflow);
        if (!job->wanted[i / job->length] || is_by_convention(want) ||
            !(fabs(want->value - before[i]) > 2 * step))
            continue;
        bool is_kept = job->got[i] == before[i];
        first = is_kept && run == 0 ? i : first;
        run = is_kept ? run + 1 : 0;
        kept += is_kept;
        due++;
    }
    if (due == 0 || (kept < due && run < longest_run))
        return;
    verdict->count = run;
    verdict->culprit =
        (culprit){.got = before[first], .expected = trial->results[job->output][first].value};
    verdict_fail(verdict, FAULT_UNWRITTEN,
                 "values were left as they were, from %s on: it is still %.9g, expected %.9g",
                 blame(trial, job->output, first, verdict).string, verdict->culprit.got,
                 verdict->culprit.expected);
}

static void conclude(const tally *counts, const judging *job, verdict *verdict) {
    if (verdict->patterns_judged == 0) {
        verdict->worst_error = fmax(verdict->worst_error, counts->worst_error);
        verdict->mean_error =
            fmax(verdict->mean_error, counts->error_sum / (double)max_i64(counts->judged, 1));
    }
    verdict->worst_share = fmax(verdict->worst_share, counts->worst.share);
    verdict->has_nonzero |= (unsigned)counts->has_nonzero << job->output;
    verdict->rejects_zeros |= (unsigned)counts->rejects_zeros << job->output;
    if (!verdict->fault)
        judge_updated(job, verdict);
    if (!verdict->fault && counts->wrong)
        report_wrong(counts, job, verdict);
    judge_average(counts, job, verdict);
    // Normal inputs are those that are timed, so zeros must fail there. A few values may all be
    // near zero by chance.
    if (job->is_users && job->trial->pattern == PATTERN_NORMAL && counts->judged >= 16 &&
        counts->has_nonzero && !counts->rejects_zeros)
        verdict_fail_uncheckable(verdict, case_operand_name(job->trial->test_case, job->output));
}

static assay_status judge(judging *job, trial *trial, const variant *variant, verdict *verdict,
                          assay_error *error) {
    const problem *problem = &trial->layout->problem;
    for (pattern each = 0; each < PATTERN_COUNT; each++)
        if (each == trial->pattern || pattern_is_mixture(trial->pattern))
            job->bounds[each] = bound_on(problem, variant->arithmetic, each);
    bool is_double = trial->test_case->is_double && !variant->arithmetic.has_tolerance &&
                     trial->test_case->math == ASSAY_MATH_EXACT && !job->how;
    for (pattern each = 0; each < PATTERN_COUNT && is_double; each++) {
        narrow_to_double(&job->bounds[each].worst);
        narrow_to_double(&job->bounds[each].typical);
    }
    TRY(coverage_choose_rows(trial, job->output, variant, job->bounds, job->got, job->wanted,
                             error));
    for (;;) {
        TRY(trial_compute(trial, job->output, job->wanted, error));
        tally counts = tally_all(job);
        if (counts.wrong == 0 || verdict->fault || trial->effort == problem->op->most_effort) {
            conclude(&counts, job, verdict);
            return ASSAY_OK;
        }
        trial_set_effort(trial, trial->effort + 1);
    }
}

assay_status judge_output(trial *trial, int output, const float *got, const variant *variant,
                          verdict *verdict, assay_error *error) {
    const view *tensor = &trial->layout->problem.views[output];
    holding how = trial->test_case->operands[output].holding;
    judging job = {
        .trial = trial,
        .output = output,
        .got = got,
        .wanted = malloc((size_t)view_rows(tensor)),
        .rows = view_rows(tensor),
        .length = tensor->shape[tensor->rank - 1],
        .how = how,
        .storage = how || format_is_quantized(tensor->type) || format_is_wide(tensor->type)
                       ? NULL
                       : format_of(tensor->type),
        .is_users = variant->arithmetic.is_users,
        .is_f64 = tensor->type == ASSAY_F64,
    };
    assay_status status =
        job.wanted ? judge(&job, trial, variant, verdict, error) : FAIL_NO_MEMORY(error);
    free(job.wanted);
    return status;
}
