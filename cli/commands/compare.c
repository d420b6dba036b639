// assay compare
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "cli.h"
#include "harness/results/comparison.h"

// A longer name pushes its own row out of line, rather than widening all the others.
enum { WIDEST_NAME = 64 };

typedef struct widths {
    int op, variant, test_case;
} widths;

// Leaves `*share` as it is if the option was not given.
static assay_status read_percent(const char *name, const char *value, double *share,
                                 assay_error *error) {
    if (!value)
        return ASSAY_OK;
    char *end;
    *share = strtod(value, &end) / 100;
    if (end == value || (*end && strcmp(end, "%") != 0) || !isfinite(*share) || *share < 0)
        return REFUSE(error, "%s must be a percentage of 0 or more, not '%s'", name, value);
    return ASSAY_OK;
}

static void print_run(const char *role, const saved_run *run) {
    printf("%s %s, on %s (%s)%s\n", role, run->path, run->device, run->backend,
           run->is_incomplete ? ", incomplete" : "");
}

static void warn_of_differences(const saved_run *before, const saved_run *after) {
    if (!saved_runs_share_device(before, after))
        fprintf(stderr,
                "assay: warning: the devices differ: %s (%s, %d compute units) and %s (%s, %d)\n",
                before->device, before->backend, before->compute_units, after->device,
                after->backend, after->compute_units);
    else if (strcmp(before->details, after->details) != 0)
        fprintf(stderr, "assay: warning: the devices' details differ: '%s' and '%s'\n",
                before->details, after->details);
    else if (before->dependent_launch != after->dependent_launch)
        fprintf(stderr, "assay: warning: dependent launch was on only in %s\n",
                (before->dependent_launch ? before : after)->path);
    if (before->hot != after->hot)
        fprintf(stderr, "assay: warning: the caches were hot only in %s\n",
                (before->hot ? before : after)->path);
}

static const saved_result *either(const result_pair *pair) {
    return pair->after ? pair->after : pair->before;
}

// Free the text.
static text variant_names(const result_pair *pair) {
    text names = {0};
    if (pair->before && strcmp(pair->before->variant, either(pair)->variant) != 0)
        text_add(&names, "%s -> ", pair->before->variant);
    text_add(&names, "%s", either(pair)->variant);
    return names;
}

static void widen(int *width, size_t length) {
    *width = (int)clamp_i64((int64_t)length, *width, WIDEST_NAME);
}

static widths measure_columns(const comparison *self) {
    widths widths = {sizeof "op" - 1, sizeof "variant" - 1, sizeof "case" - 1};
    for (const result_pair *pair = self->pairs; pair < self->pairs + self->count; pair++) {
        text names = variant_names(pair);
        widen(&widths.op, strlen(either(pair)->op));
        widen(&widths.variant, names.length);
        widen(&widths.test_case, strlen(either(pair)->label));
        text_free(&names);
    }
    return widths;
}

static void print_names(widths widths, const char *op, const char *variant, const char *settings) {
    printf("%-*s  %-*s  %-*s", widths.op, op, widths.variant, variant, widths.test_case, settings);
}

static void print_time(const saved_result *result) {
    if (result && result->is_timed)
        printf(" %10s", figure_in_words(result->time_us.median).string);
    else
        printf(" %10s", result ? saved_status_names[result->status] : "-");
}

static double percent_change(double ratio) {
    return 100 * (ratio - 1);
}

static void print_pair(const result_pair *pair, widths widths) {
    text names = variant_names(pair);
    print_names(widths, either(pair)->op, text_string(&names), either(pair)->label);
    text_free(&names);
    print_time(pair->before);
    print_time(pair->after);
    if (pair_has_ratio(pair))
        printf(" %+7.1f%% %+7.1f to %+6.1f%%", percent_change(pair->ratio.median),
               percent_change(pair->ratio.low), percent_change(pair->ratio.high));
    else
        printf("%28s", "");
    printf("  %s", change_names[pair->change]);
}

static void print_counts(const int counts[CHANGE_COUNT]) {
    const char *separator = "\n";
    for (int change = 0; change < CHANGE_COUNT; change++) {
        if (counts[change] > 0) {
            printf("%s%d %s", separator, counts[change], change_names[change]);
            separator = ", ";
        }
    }
    printf("\n");
}

// Returns whether anything regressed.
static bool print_table(const comparison *self, double allowed) {
    widths widths = measure_columns(self);
    print_names(widths, "op", "variant", "case");
    printf("  before µs   after µs   change       99%% interval  verdict\n");
    int counts[CHANGE_COUNT] = {0}, too_slow = 0;
    for (const result_pair *pair = self->pairs; pair < self->pairs + self->count; pair++) {
        print_pair(pair, widths);
        counts[pair->change]++;
        if (pair_has_ratio(pair) && pair->ratio.median > 1 + allowed) {
            bool is_sure = pair->ratio.low > 1 + allowed;
            printf(", %s %g%%", is_sure ? "FAIL: above" : "perhaps above", 100 * allowed);
            too_slow += is_sure;
        }
        if (pair->change == CHANGE_STOPPED_PASSING)
            printf(", FAIL\n    %s", either(pair)->note);
        printf("\n");
    }
    print_counts(counts);
    if (too_slow > 0)
        printf("%d slower by more than %g%%\n", too_slow, 100 * allowed);
    return too_slow + counts[CHANGE_STOPPED_PASSING] > 0;
}

static bool has_kernel_file(const saved_run *run) {
    for (int i = 0; i < run->result_count; i++)
        if (run->results[i].is_kernel_file)
            return true;
    return false;
}

// Having compared nothing must not pass for "no regression". Where both runs are of kernel files,
// it is those that count, and not the library's variants that were timed beside them.
static assay_status check_overlap(const comparison *self, const saved_run *before,
                                  const saved_run *after, bool needs_times, assay_error *error) {
    bool only_files = has_kernel_file(before) && has_kernel_file(after);
    bool any_shared = false, any_passed = false, any_judged = false;
    for (const result_pair *pair = self->pairs; pair < self->pairs + self->count; pair++) {
        if (!pair->before || !pair->after || (only_files && !pair->after->is_kernel_file))
            continue;
        any_shared = true;
        any_passed |= pair->change != CHANGE_NEVER_PASSED;
        any_judged |= pair_has_ratio(pair) || pair->change == CHANGE_STOPPED_PASSING;
    }
    if (self->ambiguous)
        return REFUSE(error,
                      "cannot tell which kernel file in %s is a version of %s (%s %s); keep each "
                      "file's name, or save one kernel's results at a time",
                      after->path, self->ambiguous->variant, self->ambiguous->op,
                      self->ambiguous->label);
    if (!any_shared)
        return REFUSE(error, "%s%s and %s have no case in common",
                      only_files ? "the kernel files in " : "", before->path, after->path);
    if (!any_passed)
        return REFUSE(error, "nothing was compared: no case that %s and %s share passes in either",
                      before->path, after->path);
    if (needs_times && !any_judged)
        return REFUSE(error, "--fail-above needs times, but no case has one in both %s and %s",
                      before->path, after->path);
    return ASSAY_OK;
}

static assay_status compare(const options *options, saved_run *before, saved_run *after,
                            comparison *found, bool *any_failed, assay_error *error) {
    if (options->subjects.count != 2)
        return REFUSE(error, "compare takes two results files, not %d: BEFORE.json AFTER.json",
                      options->subjects.count);
    double allowed = INFINITY, margin = 0.02;
    TRY(read_percent("--fail-above", options->fail_above, &allowed, error));
    TRY(read_percent("--same-within", options->same_within, &margin, error));
    TRY(saved_run_read(options->subjects.words[0], before, error));
    TRY(saved_run_read(options->subjects.words[1], after, error));
    TRY(compare_runs(before, after, fmin(margin, allowed), found, error));
    TRY(check_overlap(found, before, after, options->fail_above, error));

    warn_of_differences(before, after);
    print_run("Before:", before);
    print_run("After: ", after);
    printf("\n");
    *any_failed = print_table(found, allowed);
    if (!*any_failed && (before->is_incomplete || after->is_incomplete))
        return REFUSE(error, "%s is incomplete: its run ended early, so a regression may be missed",
                      (after->is_incomplete ? after : before)->path);
    return ASSAY_OK;
}

assay_status command_compare(const options *options, bool *any_failed, assay_error *error) {
    saved_run before = {0}, after = {0};
    comparison found = {0};
    assay_status status = compare(options, &before, &after, &found, any_failed, error);
    free(found.pairs);
    saved_run_free(&before);
    saved_run_free(&after);
    return status;
}
