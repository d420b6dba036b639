// The child's side: it runs the cases of kernel files, for as long as it stays well.
#include <fcntl.h>
#include <stdlib.h>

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
    subject only = kernel_case_subject(kernel);
    result results[MOST_SUBJECTS];
    do { // once more if its loops had to be unrolled
        for (int i = 0; i < answer->count; i++)
            free(results[i].timing);
        answer->error.status =
            runner_run(&runner, test_case, &only, results, &answer->count, &answer->error);
    } while (answer->error.status == ASSAY_OK && answer->count > 0 &&
             kernel_case_explain((kernel_case *)kernel, runner.team, runner.seed,
                                 &results[0].subject.verdict));
    for (int i = 0; i < answer->count; i++) {
        write_row(&results[i], &answer->rows[i]);
        free(results[i].timing);
    }
}

// The parent measures the limits, and applies them to what it is sent.
static assay_status start(session *self, assay_error *error) {
    TRY(session_start(self, error));
    if (self->runner.mode != RUN_BENCH)
        return ASSAY_OK;
    return limits_make_eviction(self->runner.device, &self->runner.limits, error);
}

static void serve(session *self, report *answer) {
    answer->error.status = start(self, &answer->error);
    bool is_ready = answer->error.status == ASSAY_OK;
    request next;
    while (send_struct(answer, sizeof *answer) && is_ready &&
           channel_receive(CHILD_CHANNEL, &next, sizeof next))
        serve_case(self, next, answer);
}

assay_status worker_serve(assay_error *error) {
    fcntl(CHILD_CHANNEL, F_SETFD, FD_CLOEXEC);
    greeting ours = greeting_of_this_build();
    if (!send_struct(&ours, sizeof ours))
        return REFUSE(error, WORKER_ARGUMENT " is only for the harness to start");
    report *answer = calloc(1, sizeof *answer);
    if (!answer)
        return FAIL_NO_MEMORY(error);
    session self = {0};
    if (options_receive(CHILD_CHANNEL, &self.options))
        serve(&self, answer);
    session_finish(&self);
    options_free_received(&self.options);
    free(answer);
    return ASSAY_OK;
}
