// The parent's side: starting the child, waiting for it, and making sense of what it sends.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "harness/session/protocol.h"
#include "harness/session/python_child.h"
#include "runtime/choice.h"

// Returns the child's status, as waitpid gives it.
static int stop(worker *self, bool by_force) {
    int status = 0;
    if (by_force)
        kill(self->process, SIGKILL);
    close(self->channel);
    waitpid(self->process, &status, 0);
    process_group_end(&self->group); // which holds any Python that it started
    self->process = 0;
    return status;
}

void worker_stop(worker *self) {
    if (self->process)
        stop(self, false);
}

void worker_abort(worker *self) {
    if (self->process)
        stop(self, true);
}

void worker_kill(const worker *self) {
    if (self->process)
        kill(-self->group.id, SIGKILL);
}

// Waits for a struct, for `seconds` from the last sign of progress. If none comes, the child is
// stopped and the error says what became of it.
static assay_status receive(worker *self, double seconds, void *answer, size_t bytes,
                            assay_error *error) {
    double deadline_us = clock_us() + 1e6 * seconds;
    uint8_t kind = MESSAGE_PROGRESS;
    for (size_t done = 0; done < bytes;) {
        int wait_ms = (int)max_i64((int64_t)((deadline_us - clock_us()) * 1e-3), 0);
        int ready = poll(&(struct pollfd){self->channel, POLLIN}, 1, wait_ms);
        if (ready == 0) {
            stop(self, true);
            return FAIL(error, ASSAY_ERROR_DEVICE,
                        "timed out: it had not ended after %g s (--timeout)", seconds);
        }
        bool has_begun = kind == MESSAGE_STRUCT;
        ssize_t got = ready < 0   ? -1
                      : has_begun ? recv(self->channel, (char *)answer + done, bytes - done, 0)
                                  : recv(self->channel, &kind, 1, 0);
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0) {
            int status = stop(self, false);
            return WIFSIGNALED(status)
                       ? FAIL(error, ASSAY_ERROR_DEVICE, "its process crashed: %s",
                              strsignal(WTERMSIG(status)))
                       : FAIL(error, ASSAY_ERROR_DEVICE, "its process ended with status %d",
                              WEXITSTATUS(status));
        }
        done += has_begun ? (size_t)got : 0;
        deadline_us = clock_us() + 1e6 * seconds;
    }
    return ASSAY_OK;
}

assay_status worker_receive(worker *self, void *answer, size_t bytes, assay_error *error) {
    return receive(self, self->timeout_seconds, answer, bytes, error);
}

static const char *child_program(const session *self) {
    if (!session_needs_python(self))
        return self->options.command;
    return self->options.python ? self->options.python : "python3";
}

static assay_status spawn(session *self, assay_error *error) {
    const char *program = child_program(self);
    const char *arguments[PYTHON_CHILD_ARGUMENTS] = {"assay", WORKER_ARGUMENT};
    if (session_needs_python(self))
        TRY(python_child_command(program, arguments, error));
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return FAIL(error, ASSAY_ERROR_MEMORY, "cannot talk to a child process: %s",
                    strerror(errno));
    for (int i = 0; i < 2; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC); // macOS has no flag for this
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], CHILD_CHANNEL);
    // A kernel may print, and standard output may be taken by JSON.
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    posix_spawnattr_setpgroup(&attributes, self->worker.group.id);
    pid_t process;
    int failure =
        posix_spawnp(&process, program, &actions, &attributes, (char **)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        return FAIL(error, ASSAY_ERROR_FILE, "cannot start %s, which runs kernel files: %s%s",
                    program, strerror(failure),
                    session_needs_python(self) ? "; name a Python with --python" : "");
    }
    self->worker.process = process;
    self->worker.channel = ends[0];
    return ASSAY_OK;
}

static assay_status greet(session *self, report *answer, assay_error *error) {
    const double start_up_seconds = 300; // no user's code runs in that time
    worker *worker = &self->worker;
    greeting theirs, ours = greeting_of_this_build();
    TRY(error_context(error, receive(worker, start_up_seconds, &theirs, sizeof theirs, error),
                      "%s did not answer as assay %s, the version that is needed",
                      child_program(self), ours.version));
    if (memcmp(&theirs, &ours, sizeof ours) != 0)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "%s is assay %.31s, but not the build of %s that this is", child_program(self),
                    theirs.version, ours.version);
    options_send(worker->channel, &self->options); // if it has died, `receive` says so
    TRY(receive(worker, start_up_seconds, answer, sizeof *answer, error));
    if (answer->error.status != ASSAY_OK)
        return FAIL(error, answer->error.status, "%s", answer->error.message);
    return ASSAY_OK;
}

assay_status worker_start(session *self, assay_error *error) {
    if (self->worker.process)
        return ASSAY_OK;
    TRY(process_group_start(&self->worker.group, error));
    assay_status status = spawn(self, error);
    if (status != ASSAY_OK)
        process_group_end(&self->worker.group);
    TRY(status);
    report *answer = malloc(sizeof *answer);
    status = answer ? greet(self, answer, error) : FAIL_NO_MEMORY(error);
    free(answer);
    if (status != ASSAY_OK)
        worker_abort(&self->worker);
    return error_context(error, status, "the child did not start");
}

typedef struct naming {
    timing *timing;
    int named;
} naming;

static void name_dispatches(const step *step, void *user) {
    naming *self = user;
    for (int i = 0; i < step_dispatch_count(step) && self->named < self->timing->dispatch_count;
         i++)
        step_name_dispatch(step, i, &self->timing->dispatches[self->named++]);
}

// What the child's names pointed to is found again by planning the same problem here.
static assay_status restore_timing(const runner *runner, const report_row *row, result *target,
                                   assay_error *error) {
    TRY(result_keep_timing(target, &row->timing, error));
    if (!target->timing)
        return ASSAY_OK;
    const variant *variant = target->subject.variant;
    case_layout layout;
    TRY(case_lay_out(&target->test_case, runner->device->capabilities.packing, &layout, error));
    target->limit =
        limits_apply(&runner->limits, &layout.problem, variant, target->flops, target->bytes);
    device_visit_steps(runner->device, &layout.problem, variant, name_dispatches,
                       &(naming){target->timing});
    return ASSAY_OK;
}

static assay_status find_variant(const runner *runner, const kernel_case *kernel,
                                 const report_row *row, const variant **found, assay_error *error) {
    *found = &kernel->variant;
    for (int i = 0; i < runner->peer_count && row->result.subject.kind == SUBJECT_PEER; i++)
        if (strcmp(runner->peers[i]->variant.name, row->subject_name) == 0)
            *found = &runner->peers[i]->variant;
    if (row->result.subject.kind != SUBJECT_VARIANT)
        return ASSAY_OK;
    return variant_find(backend_variants(runner->device->backend, kernel->test_case.op),
                        row->subject_name, found, error);
}

static assay_status read_row(const runner *runner, const kernel_case *kernel, const report_row *row,
                             result *target, assay_error *error) {
    *target = row->result;
    target->test_case = kernel->test_case;
    target->timing = NULL;
    subject *subject = &target->subject;
    subject->python = NULL;
    target->is_tuned |= subject->kind == SUBJECT_KERNEL && kernel->point.is_from_record;
    TRY(find_variant(runner, kernel, row, &subject->variant, error));
    subject->verdict.culprit.operand =
        row->culprit == NO_OPERAND ? NULL : case_operand_name(&kernel->test_case, row->culprit);
    if (subject->refusal) {
        case_layout layout;
        TRY(case_lay_out(&target->test_case, runner->device->capabilities.packing, &layout, error));
        subject->refusal = variant_plan(subject->variant, &layout.problem,
                                        &runner->device->capabilities, &(plan){0});
    }
    return restore_timing(runner, row, target, error);
}

static result skipped(const kernel_case *kernel, const char *why) {
    result skip = {.test_case = kernel->test_case, .subject = kernel_case_subject(kernel)};
    skip.subject.refusal = why;
    return skip;
}

// For Python that turned out to need a GPU. The case keeps the reason, which its rows point to.
static assay_status skip_function(kernel_case *kernel, const assay_error *cause, result *target,
                                  assay_error *error) {
    if (kernel->refusal.length == 0)
        text_add(&kernel->refusal, "%s", cause->message);
    *target = skipped(kernel, text_string(&kernel->refusal));
    return kernel->refusal.failed ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}

static assay_status ask(session *self, const request *request, report *answer, result *results,
                        int *count, assay_error *error) {
    const kernel_case *kernel = session_kernel(self, &self->cases.cases[request->case_index]);
    worker *worker = &self->worker;
    // What one Python file did to the interpreter is not for the next to find.
    if (worker->file && worker->file != kernel->file && kernel_file_is_python(worker->file))
        worker_abort(worker);
    worker->file = kernel->file;
    TRY(worker_start(self, error));
    channel_send(worker->channel, request, sizeof *request); // if it has died, `receive` says so
    assay_error cause;
    assay_status status = worker_receive(worker, answer, sizeof *answer, &cause);
    bool may_be_damaged = false, has_failure = false;
    for (int i = 0; status == ASSAY_OK && i < answer->count; i++) {
        TRY(read_row(&self->runner, kernel, &answer->rows[i], &results[*count], error));
        fault fault = results[(*count)++].subject.verdict.fault;
        has_failure |= fault != FAULT_NONE;
        may_be_damaged |= fault == FAULT_DID_NOT_RUN || fault == FAULT_OUT_OF_BOUNDS ||
                          fault == FAULT_UNFINISHED || fault == FAULT_TAMPERED;
    }
    if (status == ASSAY_OK) {
        cause = answer->error;
        status = cause.status;
    }
    if (status == ASSAY_ERROR_UNSUPPORTED && kernel_file_is_python(kernel->file) && *count == 0)
        return skip_function((kernel_case *)kernel, &cause, &results[(*count)++], error);
    if (may_be_damaged || status != ASSAY_OK)
        worker_abort(worker);
    if (status == ASSAY_ERROR_ARGUMENT) // which only the compiled kernel could show
        return kernel_file_blame(kernel->file, kernel_file_culprit(kernel->file, cause.message),
                                 FAIL(error, status, "%s", cause.message), error);
    if (status != ASSAY_OK && status != ASSAY_ERROR_DEVICE)
        return FAIL(error, status, "%s", cause.message);
    if (status != ASSAY_OK && !has_failure) {
        results[*count] =
            (result){.test_case = kernel->test_case, .subject = kernel_case_subject(kernel)};
        return subject_absorb(&results[(*count)++].subject, status, &cause);
    }
    return ASSAY_OK;
}

assay_status worker_run(session *self, const runner *runner, int case_index,
                        result results[MOST_SUBJECTS], int *count, assay_error *error) {
    const kernel_case *kernel = session_kernel(self, &self->cases.cases[case_index]);
    *count = 0;
    if (kernel_case_refusal(kernel)) {
        results[(*count)++] = skipped(kernel, kernel_case_refusal(kernel));
        return ASSAY_OK;
    }
    request request = {
        .case_index = case_index,
        .fingerprint = kernel_case_fingerprint(kernel),
        .seed = runner->seed,
        .seconds = runner->timer.seconds,
        .is_alone = runner->is_alone,
        .every_pattern = runner->every_pattern,
    };
    report *answer = calloc(1, sizeof *answer);
    assay_status status =
        answer ? ask(self, &request, answer, results, count, error) : FAIL_NO_MEMORY(error);
    free(answer);
    return status;
}
