// Holding a task's outputs to its reference. Python screens every value where it lies, and sends
// the blocks that are nearest to failing, with some others; a small output comes whole.
#include <inttypes.h>

#include "base/sizes.h"
#include "harness/check/region.h"
#include "harness/check/within.h"
#include "harness/task/parts.h"

// What is known of the reference at each effort. Each costs more calls of it than the one before.
typedef enum effort {
    EFFORT_VALUES,  // its results
    EFFORT_FLOAT64, // and how far those are from its results in float64
    EFFORT_MOVED,   // and how far they follow when the inputs move, from a few samples
    EFFORT_MOVED_OFTEN,
} effort;

// As `Screened` in python/assay/_harness/bounds.py.
typedef struct screened {
    const int64_t *positions; // in row-major order
    const double *got;
    const expected *wanted;
    int64_t count, total;
    int64_t doubted;                     // of all the values, how many seem to be out of bounds
    double roundoff, underflow, largest; // of the output's type; 0 for integers
} screened;

typedef struct tally {
    int64_t judged, wrong, not_finite, worst;
    double error_sum, worst_error, worst_rank, worst_bound, worst_share;
    bool has_nonzero, rejects_zeros;

    // Of the values above the median in size: those that are too large or too small by more than
    // their roundings could all add up to, and the sum of their relative errors.
    int64_t large, swollen, shrunken;
    double relative_sum;
} tally;

static screened read_screened(const bridge *python) {
    return (screened){
        .positions = bridge_pointer(python, "positions"),
        .got = bridge_pointer(python, "got"),
        .wanted = bridge_pointer(python, "wanted"),
        .count = (int64_t)bridge_number(python, "count"),
        .total = (int64_t)bridge_number(python, "total"),
        .doubted = (int64_t)bridge_number(python, "doubted"),
        .roundoff = bridge_number(python, "roundoff"),
        .underflow = bridge_number(python, "underflow"),
        .largest = bridge_number(python, "largest"),
    };
}

// A result that may be too large for its type may be an infinity.
static bool is_right(const screened *values, double got, double want, double bound) {
    bool may_overflow = values->largest > 0 && fabs(want) + bound > values->largest;
    return is_within(NULL, got, want, bound) || (may_overflow && got == copysign(INFINITY, want));
}

static void tally_bias(const task *self, const screened *values, double got, const expected *want,
                       tally *all) {
    double size = fabs(want->value);
    if (!isfinite(got) || !isfinite(size) || size == 0 || 1.5 * size < want->magnitude)
        return;
    double excess = (got - want->value) / want->value;
    double most =
        fmax(self->share, values->roundoff) + (want->sensitivity + values->underflow) / size;
    all->large++;
    all->swollen += excess > most;
    all->shrunken += excess < -most;
    all->relative_sum += excess;
}

// With 16 bits a value's bound is some percent, which roundings reach only here and there.
static bool is_biased(const task *self, const screened *values, const tally *counts) {
    return self->is_narrow && values->roundoff > 0 && counts->large >= 64 &&
           4 * max_i64(counts->swollen, counts->shrunken) > 3 * counts->large;
}

// `wrong` may be NULL.
static tally tally_values(const task *self, const screened *values, region *wrong,
                          const view *shape) {
    double share = values->roundoff > 0 ? self->share : 0;
    const error_terms terms = {.value = share + values->roundoff,
                               .magnitude = share,
                               .sensitivity = 1,
                               .absolute = values->underflow};
    tally all = {0};
    for (int64_t i = 0; i < values->count; i++) {
        const expected *want = &values->wanted[i];
        if (is_by_convention(want))
            continue;
        double got = values->got[i], bound = isinf(want->value) ? 0 : allowance(&terms, want);
        bool right = is_right(values, got, want->value, bound);
        double error = isfinite(got) ? fabs(got - want->value) : right ? 0 : INFINITY;
        double of_bound = error > 0 ? error / bound : 0;
        double rank = right ? fmin(of_bound, 1) : of_bound + 2;
        if (rank > all.worst_rank) {
            all.worst = i;
            all.worst_rank = rank;
            all.worst_bound = bound;
            all.worst_share = right ? rank : of_bound;
        }
        all.judged++;
        all.wrong += !right;
        all.not_finite += !right && !isfinite(got);
        all.error_sum += error;
        all.worst_error = fmax(all.worst_error, error);
        all.has_nonzero |= want->value != 0 && isfinite(want->value);
        all.rejects_zeros |= !is_within(NULL, 0, want->value, bound);
        tally_bias(self, values, got, want, &all);
        if (wrong && !right)
            region_add(wrong, shape, values->positions[i]);
    }
    return all;
}

// ---- Verdicts ----

// As in "out[3,0,17]". The culprit holds a row-major position if the output has too many axes.
static void name_value(task *self, int64_t position, text *name) {
    const json_t *shape = json_object_get(self->python->answer, "shape");
    task_outcome *outcome = self->outcome;
    culprit *culprit = &self->subject.verdict.culprit;
    int rank = (int)json_array_size(shape);
    *outcome->culprit = 0;
    string_append(outcome->culprit, sizeof outcome->culprit, "%s",
                  bridge_text(self->python, "name"));
    culprit->rank = rank <= ASSAY_MAX_RANK ? rank : 1;
    culprit->index[0] = position;
    text_add(name, "%s[", outcome->culprit);
    int64_t stride = (int64_t)bridge_number(self->python, "total");
    for (int axis = 0; axis < rank; axis++) {
        stride /= max_i64(json_integer_value(json_array_get(shape, (size_t)axis)), 1);
        text_add(name, "%s%" PRId64, axis ? "," : "", position / stride);
        if (rank <= ASSAY_MAX_RANK)
            culprit->index[axis] = position / stride;
        position %= stride;
    }
    text_add(name, "]");
}

// Where the wrong values lie can be told only if all of them came.
static void describe_region(task *self, const screened *values) {
    const json_t *sizes = json_object_get(self->python->answer, "shape");
    view shape = {.rank = (int)json_array_size(sizes)};
    if (values->count < values->total || shape.rank < 1 || shape.rank > ASSAY_MAX_RANK)
        return;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.shape[axis] = json_integer_value(json_array_get(sizes, (size_t)axis));
    region wrong = {0};
    tally_values(self, values, &wrong, &shape);
    verdict *verdict = &self->subject.verdict;
    if (wrong.count > 1)
        region_describe(&wrong, &shape, (shown_axes){shape.rank, {0, 1, 2, 3}}, verdict->message,
                        sizeof verdict->message);
    region_free(&wrong);
}

static void report_wrong(task *self, const screened *values, const tally *counts) {
    verdict *verdict = &self->subject.verdict;
    verdict->count =
        values->count < values->total ? max_i64(values->doubted, counts->wrong) : counts->wrong;
    culprit *worst = &verdict->culprit;
    *worst = (culprit){.got = values->got[counts->worst],
                       .expected = values->wanted[counts->worst].value,
                       .bound = values->roundoff > 0 ? counts->worst_bound : 0};
    text name = {0};
    name_value(self, values->positions[counts->worst], &name);
    verdict_fail(verdict, counts->not_finite ? FAULT_NOT_FINITE : FAULT_WRONG,
                 "%" PRId64 " of %" PRId64
                 " values are wrong; worst %s: got %.9g, expected %.9g, bound %.3g",
                 verdict->count, values->total, text_string(&name), worst->got, worst->expected,
                 worst->bound);
    text_free(&name);
    describe_region(self, values);
    const char *hint = bridge_text(self->python, "hint");
    self->seems_rounded = !self->is_narrow && values->roundoff > 0 &&
                          counts->worst_share * self->share < 3 * format_bf16.unit_roundoff;
    if (*hint)
        string_append(verdict->message, sizeof verdict->message, "; %s", hint);
}

static void report_bias(task *self, double bias) {
    verdict_fail(&self->subject.verdict, FAULT_WRONG_ON_AVERAGE,
                 "%s is %.2g%% too %s on average, and roundings explain %.2g%% at most",
                 bridge_text(self->python, "name"), 100 * fabs(bias), bias > 0 ? "large" : "small",
                 100 * self->share);
}

static void conclude(task *self, input_source source, const tally *counts) {
    verdict *verdict = &self->subject.verdict;
    if (verdict->patterns_judged == 0) {
        verdict->worst_error = fmax(verdict->worst_error, counts->worst_error);
        verdict->mean_error =
            fmax(verdict->mean_error, counts->error_sum / (double)max_i64(counts->judged, 1));
    }
    verdict->worst_share = fmax(verdict->worst_share, counts->worst_share);
    self->has_nonzero |= source == INPUTS_OWN && counts->has_nonzero;
    self->rejects_zeros |= source == INPUTS_OWN && counts->rejects_zeros;
}

// ---- Efforts ----

static assay_status raise_effort(task *self, effort wanted, assay_error *error) {
    if (wanted == EFFORT_FLOAT64)
        return bridge_ask(self->python, "add_float64", json_object(), error);
    json_t *arguments = json_pack("{si sf sI}", "samples", wanted == EFFORT_MOVED ? 4 : 28, "reach",
                                  self->reach, "seed", task_next_seed(self));
    return bridge_ask(self->python, "add_moves", arguments, error);
}

// More samples would not save a long output of which a quarter is wrong.
static bool is_hopeless(const screened *values, effort reached) {
    return reached == EFFORT_MOVED_OFTEN ||
           (reached == EFFORT_MOVED && values->total > 4096 && values->doubted > values->total / 4);
}

static assay_status judge_output(task *self, int output, input_source source, effort *reached,
                                 assay_error *error) {
    double bias = 0;
    for (;;) {
        json_t *arguments = json_pack("{si sf sb}", "output", output, "share", self->share,
                                      "asks_zeros", !self->rejects_zeros);
        TRY(bridge_ask(self->python, "screen", arguments, error));
        screened values = read_screened(self->python);
        tally counts = tally_values(self, &values, NULL, NULL);
        // A bias may be the reference's, which float64 shows. Sensitivity has no sign, so it
        // excuses none.
        bool seems_biased = source == INPUTS_OWN && is_biased(self, &values, &counts);
        if (seems_biased && *reached >= EFFORT_FLOAT64)
            bias = counts.relative_sum / (double)counts.large;
        bool is_settled = counts.wrong == 0 && (!seems_biased || bias != 0);
        if (is_settled || is_hopeless(&values, *reached)) {
            conclude(self, source, &counts);
            if (counts.wrong)
                report_wrong(self, &values, &counts);
            else if (bias != 0)
                report_bias(self, bias);
            return ASSAY_OK;
        }
        TRY(raise_effort(self, ++*reached, error));
    }
}

// Whether zeros would pass depends on the reference's own error. So until they are known to fail,
// it is measured even for values that need no such allowance.
assay_status task_judge(task *self, input_source source, assay_error *error) {
    effort reached = self->rejects_zeros ? EFFORT_VALUES : EFFORT_FLOAT64;
    if (reached == EFFORT_FLOAT64)
        TRY(raise_effort(self, reached, error));
    for (int i = 0; i < self->output_count && !self->subject.verdict.fault; i++)
        TRY(judge_output(self, i, source, &reached, error));
    self->subject.verdict.patterns_judged++;
    return ASSAY_OK;
}
