#include "harness/bench/runner.h"

#include <stdlib.h>

#include "ops/problem.h"
#include "runtime/choice.h"

const char *result_status(const result *self) {
    return self->subject.refusal ? "skip" : self->subject.verdict.fault ? "fail" : "pass";
}

assay_status result_keep_timing(result *self, const timing *found, assay_error *error) {
    if (found->sample_count == 0)
        return ASSAY_OK;
    self->timing = malloc(sizeof *found);
    if (!self->timing)
        return FAIL_NO_MEMORY(error);
    *self->timing = *found;
    return ASSAY_OK;
}

double result_gb_per_s(const result *self) {
    return self->bytes / self->timing->time_us.median * 1e-3;
}

double result_tflop_per_s(const result *self) {
    return self->flops / self->timing->time_us.median * 1e-6;
}

double result_of_limit(const result *self) {
    return self->limit.time_us / self->timing->time_us.median;
}

bool result_is_suspect(const result *self, const runner *runner) {
    const double noise = 0.05; // the limits are measurements too
    return !runner->timer.hot && result_of_limit(self) > 1 + noise;
}

static bool any_is_suspect(const runner *self, const result *results, int count) {
    for (int i = 0; i < count; i++)
        if (results[i].timing && result_is_suspect(&results[i], self))
            return true;
    return false;
}

assay_status runner_review_limits(runner *self, result *results, int count, assay_error *error) {
    const int attempts = 2;
    for (int attempt = 0; attempt < attempts && any_is_suspect(self, results, count); attempt++) {
        TRY(limits_improve(self->device, &self->limits, error));
        for (result *next = results; next < results + count; next++) {
            case_layout layout;
            if (!next->timing)
                continue;
            TRY(case_lay_out(&next->test_case, self->device->capabilities.packing, &layout, error));
            next->limit = limits_apply(&self->limits, &layout.problem, next->subject.variant,
                                       next->flops, next->bytes);
        }
    }
    return ASSAY_OK;
}

judging result_judging(const result *self) {
    const arithmetic *declared = &self->subject.variant->arithmetic;
    return (judging){
        .has_tolerance = declared->has_tolerance,
        .absolute_tolerance = declared->absolute_tolerance,
        .relative_tolerance = declared->relative_tolerance,
        .had_one_input = self->subject.verdict.had_one_input,
        .notes = self->subject.verdict.notes,
    };
}

static bool only_checks(const runner *self) {
    return self->mode == RUN_CHECK || self->mode == RUN_QUICK_CHECK;
}

static int choose_subjects(const runner *self, const checker *checker, const subject *only,
                           const variant *choice, subject *subjects) {
    const variant *list = backend_variants(self->device->backend, checker->test_case.op);
    int count = 0;
    if (self->lineup) {
        for (; self->lineup[count]; count++)
            subjects[count] = checker_subject(checker, self->lineup[count], false);
        return count;
    }
    if (only)
        subjects[count++] = checker_admit(checker, *only, !subject_is_users(only));
    if (self->is_alone)
        return count;
    bool runs_ours = !only || (subject_is_users(only) && self->mode == RUN_BENCH);
    FOR_EACH (i, list)
        if (runs_ours && (self->all_variants || !choice || &list[i] == choice))
            subjects[count++] = checker_subject(checker, &list[i], only_checks(self));
    for (int i = 0; i < self->peer_count; i++) {
        subject peer = {.kind = SUBJECT_PEER, .variant = &self->peers[i]->variant};
        subjects[count++] = checker_admit(checker, peer, false);
    }
    return count;
}

// In software, the slow rungs of a ladder would spend minutes on cases that are large for the sake
// of other kernels' tiles.
#define MOST_SOFTWARE_FLOPS 1e7
static const char too_slow[] =
    "over 10^7 operations in software, and not the choice; name it to run it";

static void spare_unchosen(const runner *self, problem problem, subject *subjects, int count) {
    if (!self->only_chosen &&
        (!self->device->info.is_emulated || problem.op->flops(&problem) <= MOST_SOFTWARE_FLOPS))
        return;
    for (subject *next = subjects; next < subjects + count; next++) {
        problem.math = next->math;
        if (!next->refusal && next->kind != SUBJECT_PEER &&
            next->variant != device_choose(self->device, &problem, &(plan){0}))
            next->refusal = self->only_chosen ? "not the choice" : too_slow;
    }
}

bool result_was_spared(const result *self) {
    return self->subject.refusal == too_slow;
}

static assay_status examine(const runner *self, checker *checker, subject *subjects,
                            timing *timings, int count, assay_error *error) {
    chain chain = chain_of_one(checker);
    if (self->mode == RUN_ONCE)
        return launch_subjects_once(&chain, LAUNCH_DIRECT, subjects, count, error);
    // A user's code has few cases, and no quick ones.
    bool is_users = count > 0 && subject_is_users(&subjects[0]);
    bool thorough = self->lineup || self->is_alone ? self->every_pattern
                                                   : self->mode != RUN_QUICK_CHECK || is_users;
    TRY(checker_run(checker, subjects, count, thorough, error));
    if (self->mode != RUN_BENCH)
        return ASSAY_OK;
    if (is_users && subjects[0].python && subjects[0].python->is_interpreted) {
        string_append(subjects[0].verdict.notes, VERDICT_NOTES_BYTES, INTERPRETED_NOTE);
        return time_subjects(&chain, &self->limits, self->timer, subjects + 1, timings + 1,
                             count - 1, error);
    }
    return time_subjects(&chain, &self->limits, self->timer, subjects, timings, count, error);
}

static bool failed_as_known(const subject *self) {
    fault found = self->verdict.fault;
    return self->variant->flaw && (found == FAULT_WRONG || found == FAULT_NOT_FINITE);
}

static assay_status run(const runner *self, checker *checker, const subject *only, timing *timings,
                        result *results, int *result_count, assay_error *error) {
    problem problem = checker->layout.problem;
    const variant *choice = device_choose(self->device, &problem, &(plan){0});
    const variant *usual = variant_choose(backend_variants(self->device->backend, problem.op),
                                          &problem, &self->device->capabilities, &(plan){0});
    subject subjects[MOST_SUBJECTS];
    int count = choose_subjects(self, checker, only, choice, subjects);
    if (only_checks(self) && !only && !self->lineup)
        spare_unchosen(self, problem, subjects, count);
    assay_status status = examine(self, checker, subjects, timings, count, error);

    for (int i = 0; i < count; i++) {
        // A kernel that faults takes a GPU down with it, so its verdict explains the error.
        if (status != ASSAY_OK && !subjects[i].verdict.fault)
            continue;
        result *next = &results[*result_count];
        *next = (result){
            .test_case = checker->test_case,
            .subject = subjects[i],
            .is_choice = choice && subjects[i].variant == choice,
        };
        next->is_tuned = next->is_choice && choice != usual;
        next->is_excused = !only && failed_as_known(&subjects[i]);
        next->test_case.math = problem.math = subjects[i].math;
        const test_case *stated = &checker->test_case;
        next->flops = stated->flops > 0 ? stated->flops : problem.op->flops(&problem);
        double bytes = timings[i].sample_count ? timings[i].bytes : problem_bytes(&problem);
        next->bytes = stated->bytes > 0 ? stated->bytes : bytes;
        TRY(result_keep_timing(next, &timings[i], error));
        if (next->timing)
            next->limit = limits_apply(&self->limits, &problem, subjects[i].variant, next->flops,
                                       next->bytes);
        ++*result_count;
    }
    return status;
}

assay_status runner_run(const runner *self, const test_case *test_case, const subject *only,
                        result results[MOST_SUBJECTS], int *count, assay_error *error) {
    *count = 0;
    timing timings[MOST_SUBJECTS] = {0};
    checker checker;
    assay_status status =
        checker_new(&checker, self->device, self->team, test_case, self->seed, error);
    checker.dump_folder = self->dump_folder;
    checker.trial.progress = self->progress;
    if (status == ASSAY_OK)
        status = run(self, &checker, only, timings, results, count, error);
    checker_free(&checker);
    return status;
}
