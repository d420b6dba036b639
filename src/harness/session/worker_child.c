// The child's side: it runs the cases of kernel files, for as long as it stays well.
#include <fcntl.h>
#include <stdlib.h>

#include "harness/kernel_file/braces.h"
#include "harness/kernel_file/hints.h"
#include "harness/session/protocol.h"

static bool send_kind(message_kind kind) {
    return channel_send(CHILD_CHANNEL, &(uint8_t){(uint8_t)kind}, 1);
}

static bool send_struct(const void *data, size_t bytes) {
    return send_kind(MESSAGE_STRUCT) && channel_send(CHILD_CHANNEL, data, bytes);
}

// If the parent has gone, sending the report finds that out.
static void show_progress(void) {
    send_kind(MESSAGE_PROGRESS);
}

static void write_row(const result *from, report_row *row) {
    const test_case *test_case = &from->test_case;
    *row = (report_row){.result = *from, .culprit = NO_OPERAND};
    if (from->timing)
        row->timing = *from->timing;
    string_append(row->subject_name, sizeof row->subject_name, "%s", from->subject.variant->name);
    FOR_EACH (i, test_case->op->operands)
        if (from->subject.verdict.culprit.operand == case_operand_name(test_case, i))
            row->culprit = i;
}

// False if the file did not load, which is then the answer.
static bool open_function(session *self, kernel_case *kernel, report *answer) {
    assay_status status = function_open(kernel, &self->python, &answer->error);
    result failed = {.test_case = kernel->test_case, .subject = kernel_case_subject(kernel)};
    answer->error.status = subject_absorb(&failed.subject, status, &answer->error);
    if (failed.subject.verdict.fault)
        write_row(&failed, &answer->rows[answer->count++]);
    return status == ASSAY_OK;
}

static void serve_case(session *self, request request, report *answer) {
    int index = request.case_index;
    const test_case *test_case = index < self->cases.count ? &self->cases.cases[index] : NULL;
    const kernel_case *kernel = test_case ? session_kernel(self, test_case) : NULL;
    answer->count = 0;
    if (!kernel || kernel_case_fingerprint(kernel) != request.fingerprint) {
        error_set(&answer->error, ASSAY_ERROR_FILE,
                  "a kernel file or its tuning record changed during the run; start it again");
        return;
    }
    session_aim_dump(self, index);
    runner runner = self->runner;
    runner.seed = request.seed;
    runner.timer.seconds = request.seconds;
    runner.is_alone = request.is_alone;
    runner.every_pattern = request.every_pattern;
    runner.progress = show_progress;
    kernel_case_show_progress((kernel_case *)kernel, show_progress);
    if (kernel_file_is_python(kernel->file) && !open_function(self, (kernel_case *)kernel, answer))
        return;
    subject only = kernel_case_subject(kernel);
    result results[MOST_SUBJECTS] = {0};
    do { // once more if its loops had to be unrolled
        for (int i = 0; i < answer->count; i++)
            free(results[i].timing);
        answer->error.status =
            runner_run(&runner, test_case, &only, results, &answer->count, &answer->error);
    } while (answer->error.status == ASSAY_OK && answer->count > 0 &&
             kernel_case_explain((kernel_case *)kernel, runner.team, runner.seed,
                                 &results[0].subject.verdict));
    verdict *own = &results[0].subject.verdict;
    if (own->fault == FAULT_DID_NOT_RUN)
        string_append(own->message, sizeof own->message, "%s", braces_note(kernel, own->message));
    for (int i = 0; i < answer->count; i++) {
        write_row(&results[i], &answer->rows[i]);
        free(results[i].timing);
    }
}

static assay_status select_task(session *self, const task_request *request, task_outcome *outcome,
                                assay_error *error) {
    const session_options *options = &self->options;
    const assay_device *device = self->runner.device;
    json_t *settings = json_array();
    for (int i = 0; i < options->settings.count; i++)
        json_array_append_new(settings, json_string(options->settings.words[i]));
    json_t *arguments =
        json_pack("{ss ss so ss ss sb}", "solution", request->solution, "problem", options->problem,
                  "settings", settings, "device", device->info.id, "cache", device->cache_directory,
                  "is_timed", options->mode == RUN_BENCH);
    *outcome = (task_outcome){.problem = "none"};
    assay_status status = bridge_ask(&self->python, "open_problem", arguments, error);
    if (status != ASSAY_ERROR_FILE)
        return status ? status : task_select(&self->python, request->case_index, outcome, error);
    string_append(outcome->skipped, sizeof outcome->skipped, "%s", error->message);
    return ASSAY_OK;
}

// If the parent has gone, sending finds that out, and then receiving.
static void serve_tasks(session *self) {
    task_report *answer = calloc(1, sizeof *answer);
    task_request next;
    while (answer && channel_receive(CHILD_CHANNEL, &next, sizeof next)) {
        assay_error *error = &answer->error;
        error->status = select_task(self, &next, &answer->outcome, error);
        send_struct(answer, sizeof *answer);
        if (error->status != ASSAY_OK || *answer->outcome.skipped)
            continue;
        error->status = task_run(&self->runner, &self->python, &answer->outcome, error);
        answer->lost_device = bridge_flag(&self->python, "lost_device");
        send_struct(answer, sizeof *answer);
    }
    free(answer);
}

// The parent measures the limits, and applies them to what it is sent.
static assay_status start(session *self, assay_error *error) {
    TRY(session_start(self, error));
    self->python.progress = show_progress;
    if (self->runner.mode != RUN_BENCH)
        return ASSAY_OK;
    return limits_make_eviction(self->runner.device, &self->runner.limits, error);
}

static void serve(session *self, report *answer) {
    answer->error.status = start(self, &answer->error);
    bool is_ready = answer->error.status == ASSAY_OK;
    if (is_ready && self->options.purpose == PURPOSE_TASKS) {
        send_struct(answer, sizeof *answer);
        serve_tasks(self);
        return;
    }
    request next;
    while (send_struct(answer, sizeof *answer) && is_ready &&
           channel_receive(CHILD_CHANNEL, &next, sizeof next))
        serve_case(self, next, answer);
}

assay_status worker_serve(python_answerer *answerer, assay_error *error) {
    fcntl(CHILD_CHANNEL, F_SETFD, FD_CLOEXEC);
    greeting ours = greeting_of_this_build();
    if (!send_struct(&ours, sizeof ours))
        return REFUSE(error, WORKER_ARGUMENT " is only for the harness to start");
    report *answer = calloc(1, sizeof *answer);
    if (!answer)
        return FAIL_NO_MEMORY(error);
    session self = {0};
    bool has_options = options_receive(CHILD_CHANNEL, &self.options);
    self.options.answerer = answerer;
    if (has_options)
        serve(&self, answer);
    session_finish(&self);
    options_free_received(&self.options);
    free(answer);
    return ASSAY_OK;
}
