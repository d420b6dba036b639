// Sessions whose cases come from Python: solutions to a problem, each in a child process of its
// own, or one function in this process.
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "harness/session/protocol.h"

// What a result points to.
struct task_record {
    task_record *next;
    op op;
    variant variant;
    task_outcome outcome;
};

assay_status session_select_tasks(session *self, assay_error *error) {
    const session_options *options = &self->options;
    const assay_device *device = self->runner.device;
    if (!device->backend->uses_host_memory && !device->backend->adopt_stream)
        return REFUSE(error, "Python code runs on cuda and cpu, not on %s", device->info.id);
    const char *unwanted = options->suite              ? "--suite"
                           : options->inputs.count     ? "--input"
                           : options->peers.count      ? "--vs"
                           : options->dump             ? "--dump"
                           : options->mode == RUN_ONCE ? "--once"
                                                       : NULL;
    if (unwanted)
        return REFUSE(error, "--problem does not take %s", unwanted);
    if (options->answerer) // which is told what to run
        return ASSAY_OK;
    if (access(options->problem, R_OK) != 0)
        return FAIL(error, ASSAY_ERROR_FILE, "cannot read %s: %s", options->problem,
                    strerror(errno));
    if (options->subjects.count == 0)
        return REFUSE(error, "--problem needs a solution, or a folder of them");
    for (int i = 0; i < options->subjects.count; i++)
        TRY(solutions_add(&self->solutions, options->subjects.words[i], error));
    return ASSAY_OK;
}

void session_free_tasks(session *self) {
    for (task_record *next = self->tasks, *after; next; next = after) {
        after = next->next;
        free(next);
    }
    solutions_free(&self->solutions);
}

// ---- Results ----

static assay_status apply_limits(runner *runner, result *target, assay_error *error) {
    target->limit = limits_apply_counts(&runner->limits, target->bytes, target->flops, 0);
    if (!result_is_suspect(target, runner))
        return ASSAY_OK;
    TRY(limits_improve(runner->device, &runner->limits, error));
    target->limit = limits_apply_counts(&runner->limits, target->bytes, target->flops, 0);
    return ASSAY_OK;
}

static assay_status add_result(session *self, const char *name, const task_outcome *found,
                               assay_error *error) {
    task_record *record = malloc(sizeof *record);
    if (!record)
        return FAIL_NO_MEMORY(error);
    *record = (task_record){.next = self->tasks, .variant.name = name, .outcome = *found};
    self->tasks = record;
    const task_outcome *outcome = &record->outcome;
    record->op.name = outcome->problem;
    result next = {
        .test_case = case_default(&record->op),
        .subject = {.kind = SUBJECT_KERNEL,
                    .variant = &record->variant,
                    .refusal = *outcome->skipped ? outcome->skipped : NULL,
                    .verdict = outcome->verdict},
        .bytes = outcome->bytes,
        .flops = outcome->flops,
        .task = outcome,
    };
    next.test_case.labels = outcome->labels;
    next.test_case.label_count = outcome->label_count;
    next.test_case.math = outcome->math;
    next.subject.verdict.culprit.operand = *outcome->culprit ? outcome->culprit : NULL;
    TRY(result_keep_timing(&next, &outcome->timing, error));
    assay_status status = next.timing ? apply_limits(&self->runner, &next, error) : ASSAY_OK;
    if (status == ASSAY_OK)
        status = session_add_result(self, &next, error);
    if (status != ASSAY_OK)
        free(next.timing);
    return status;
}

// ---- In this process ----

static assay_status run_function(session *self, assay_error *error) {
    task_outcome *outcome = malloc(sizeof *outcome);
    if (!outcome)
        return FAIL_NO_MEMORY(error);
    assay_status status = task_select(&self->python, 0, outcome, error);
    if (status == ASSAY_OK)
        status = task_run(&self->runner, &self->python, outcome, error);
    if (status == ASSAY_OK)
        status = add_result(self, self->options.subjects.words[0], outcome, error);
    free(outcome);
    return status;
}

// ---- In a child ----

static void report_loss(task_report *report, const task_outcome *known, const assay_error *cause) {
    *report = (task_report){.outcome = *known};
    report->outcome.theirs.status = THEIRS_FAIL;
    verdict_fail(&report->outcome.verdict, FAULT_DID_NOT_RUN, "%s", cause->message);
}

// The child reports twice: once it knows the case, and when it is done. A hang or a crash is the
// solution's failure, unless none of that has run yet. `report` holds the case before, if any.
static void receive_case(worker *worker, int case_index, task_report *report) {
    task_outcome known = {.case_count = case_index ? report->outcome.case_count : 0,
                          .problem = "none"};
    assay_error cause;
    if (worker_receive(worker, report, sizeof *report, &cause) != ASSAY_OK) {
        *report = (task_report){.outcome = known};
        if (case_index > 0)
            report_loss(report, &known, &cause);
        else
            string_append(report->outcome.skipped, sizeof report->outcome.skipped,
                          "the problem could not be read: %s", cause.message);
        return;
    }
    known = report->outcome;
    if (report->error.status == ASSAY_OK && !*known.skipped &&
        worker_receive(worker, report, sizeof *report, &cause) != ASSAY_OK)
        report_loss(report, &known, &cause);
}

static assay_status ask_child(session *self, const task_request *request, task_report *report,
                              assay_error *error) {
    TRY(worker_start(self, error));
    channel_send(self->worker.channel, request, sizeof *request); // if it died, receiving says so
    receive_case(&self->worker, request->case_index, report);
    if (report->error.status != ASSAY_OK)
        return FAIL(error, report->error.status, "%s", report->error.message);
    return ASSAY_OK;
}

// After a wrong value a process is as good as new. Anything else may have harmed it.
static bool may_be_damaged(const task_report *report) {
    fault found = report->outcome.verdict.fault;
    return report->lost_device || (found != FAULT_NONE && found != FAULT_WRONG &&
                                   found != FAULT_NOT_FINITE && found != FAULT_UNCHECKABLE);
}

static assay_status run_solution(session *self, const char *path, task_report *report,
                                 assay_error *error) {
    task_request request = {0};
    string_append(request.solution, sizeof request.solution, "%s", path);
    for (int count = 1; request.case_index < count; request.case_index++) {
        session_announce(self, (session_event){.kind = EVENT_WORK_BEGINS, .case_index = NO_CASE});
        assay_status status = ask_child(self, &request, report, error);
        session_announce(self, (session_event){.kind = EVENT_WORK_ENDS});
        TRY(status);
        count = report->outcome.case_count;
        if (may_be_damaged(report))
            worker_abort(&self->worker);
        TRY(add_result(self, path, &report->outcome, error));
    }
    return ASSAY_OK;
}

assay_status session_run_tasks(session *self, assay_error *error) {
    if (self->options.answerer)
        return run_function(self, error);
    task_report *report = malloc(sizeof *report);
    assay_status status = report ? ASSAY_OK : FAIL_NO_MEMORY(error);
    for (int i = 0; i < self->solutions.count && status == ASSAY_OK; i++) {
        if (session_has_case(self, i))
            status = run_solution(self, self->solutions.paths[i], report, error);
        worker_abort(&self->worker);
    }
    free(report);
    return status;
}
