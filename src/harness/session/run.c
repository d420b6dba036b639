// Running a session's cases, and keeping their results.
#include <stdlib.h>

#include "harness/session/session.h"

static void begin_work(const session *self, int case_index) {
    session_announce(self, (session_event){.kind = EVENT_WORK_BEGINS, .case_index = case_index});
}

static assay_status end_work(const session *self, assay_status status) {
    session_announce(self, (session_event){.kind = EVENT_WORK_ENDS});
    return status;
}

// A plain check would drown in variants that were never meant for a case.
static bool is_worth_keeping(const session *self, const job *job, const result *result) {
    const session_options *options = &self->options;
    const subject *subject = &result->subject;
    if (!subject->refusal || options->keeps_refusals || subject_is_users(subject) ||
        result_was_spared(result))
        return true;
    bool was_named = job->only || subject->kind == SUBJECT_PEER;
    bool case_was_chosen = options->settings.count + options->inputs.count > 0;
    return was_named && (case_was_chosen || options->mode == RUN_BENCH);
}

static assay_status make_room(session *self, int count, assay_error *error) {
    result *results =
        realloc(self->results, (size_t)(self->result_count + count) * sizeof *results);
    if (!results)
        return FAIL_NO_MEMORY(error);
    self->results = results;
    return ASSAY_OK;
}

assay_status session_add_result(session *self, const result *next, assay_error *error) {
    TRY(make_room(self, 1, error));
    session_announce(self, (session_event){.kind = EVENT_RESULT, .results = next});
    self->results[self->result_count++] = *next;
    return ASSAY_OK;
}

static assay_status run_subjects(session *self, const job *job, int index, result *results,
                                 int *count, assay_error *error) {
    const test_case *test_case = &self->cases.cases[index];
    if (session_kernel(self, test_case))
        return worker_run(self, &self->runner, index, results, count, error);
    subject only = {.kind = SUBJECT_VARIANT, .variant = job->only};
    if (self->options.callback)
        only = callback_subject(&self->callback, test_case);
    return runner_run(&self->runner, test_case, only.variant ? &only : NULL, results, count, error);
}

static assay_status run_case(session *self, const job *job, int index, assay_error *error) {
    TRY(make_room(self, MOST_SUBJECTS, error));
    result *fresh = self->results + self->result_count;
    int count;
    session_aim_dump(self, index);
    begin_work(self, index);
    assay_status status = run_subjects(self, job, index, fresh, &count, error);
    if (status == ASSAY_OK)
        status = runner_review_limits(&self->runner, fresh, count, error);
    end_work(self, status);
    for (int i = 0; i < count; i++) {
        if (is_worth_keeping(self, job, &fresh[i])) {
            session_announce(self, (session_event){.kind = EVENT_RESULT, .results = &fresh[i]});
            self->results[self->result_count++] = fresh[i];
        }
    }
    return status;
}

static assay_status run_layer(session *self, const test_case *layer, assay_error *error) {
    TRY(make_room(self, TOTAL_COUNT, error));
    result totals[TOTAL_COUNT];
    begin_work(self, NO_CASE);
    assay_status status = end_work(self, runner_run_layer(&self->runner, layer, self->results,
                                                          self->result_count, totals, error));
    bool has_verdict = status == ASSAY_OK || totals[TOTAL_ONE_BATCH].subject.verdict.fault;
    if (has_verdict)
        session_announce(self, (session_event){.kind = EVENT_TOTALS, .results = totals});
    for (int i = 0; i < TOTAL_COUNT; i++) {
        if (has_verdict && (totals[i].timing || i == TOTAL_ONE_BATCH))
            self->results[self->result_count++] = totals[i];
        else
            free(totals[i].timing);
    }
    return status;
}

static assay_status run_all(session *self, assay_error *error) {
    if (self->runner.mode == RUN_BENCH) {
        begin_work(self, NO_CASE);
        TRY(end_work(self, limits_measure(self->runner.device, &self->runner.limits, error)));
    }
    session_announce(self, (session_event){.kind = EVENT_READY});
    if (self->options.purpose == PURPOSE_TASKS)
        return session_run_tasks(self, error);
    for (const job *job = self->jobs; job < self->jobs + self->job_count; job++)
        for (int i = job->first; i < job->end; i++)
            if (session_has_case(self, i))
                TRY(run_case(self, job, i, error));
    for (int i = 0; i < self->layers.count; i++)
        TRY(run_layer(self, &self->layers.cases[i], error));
    return ASSAY_OK;
}

assay_status session_run(session *self, assay_error *error) {
    assay_status status = run_all(self, error);
    self->is_incomplete = status != ASSAY_OK;
    return status;
}

bool session_any_ran(const session *self) {
    for (int i = 0; i < self->result_count; i++)
        if (!self->results[i].subject.refusal && self->results[i].subject.kind != SUBJECT_PEER)
            return true;
    return false;
}

assay_status session_check_any_ran(const session *self, assay_error *error) {
    const shard own = self->options.shard;
    if (self->options.purpose == PURPOSE_TASKS && !session_any_ran(self))
        return REFUSE(error, "nothing ran: %s",
                      self->result_count ? self->results[0].subject.refusal
                                         : "there are more shards than solutions");
    if (self->options.purpose == PURPOSE_TASKS)
        return ASSAY_OK;
    if (own.index > 0 && own.index >= self->cases.count)
        return REFUSE(error, "nothing ran: there are more shards than the %d cases",
                      self->cases.count);
    if (!session_any_ran(self))
        return REFUSE(error, "nothing ran: the variant takes none of these cases");
    return ASSAY_OK;
}

bool session_any_failed(const session *self) {
    for (int i = 0; i < self->result_count; i++)
        if (self->results[i].subject.verdict.fault && !self->results[i].is_excused)
            return true;
    return false;
}
