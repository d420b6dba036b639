// A user's kernel may hang, or take the driver down with it, so it runs in a child process.
//
// The child is this command again, with the same arguments and seed: a driver does not survive a
// bare fork. It is sent a request for a case and sends back a report, for as long as it stays well.
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "harness/kernel_file/hints.h"
#include "harness/kernel_file/tuning.h"
#include "runtime/choice.h"
#include "session.h"

#define SEED_VARIABLE "ASSAY_WORKER_SEED"

enum { CHANNEL = 9, FILE_VARIANT = -1, FIRST_PEER = 1000 };

// A case, and the parts of the runner that change between the stages of tuning.
typedef struct request {
    int index;
    uint64_t fingerprint, seed;
    double seconds;
    bool is_alone, every_pattern;
} request;

// A result, whose pointers mean nothing to the parent, and what it takes to restore them.
typedef struct report_row {
    result result;
    timing timing;
    int variant, culprit;
} report_row;

// Each message of the child's begins with one of these, as a byte.
typedef enum message_kind { MESSAGE_PROGRESS, MESSAGE_REPORT } message_kind;

typedef struct report {
    assay_error error;
    int count;
    report_row rows[MOST_SUBJECTS];
} report;

// The child reads the file and the tuning records for itself, and may do so much later.
static uint64_t fingerprint_of(const kernel_case *kernel) {
    text identity = {0};
    kernel_point_key(kernel->file, &kernel->point, &identity);
    kernel_point_tuning(&kernel->point, &identity);
    uint64_t hash = hash_string(HASH_START, text_string(&identity));
    text_free(&identity);
    return hash;
}

// ---- The child ----

const char *worker_seed(void) {
    return getenv(SEED_VARIABLE);
}

static void write_row(const runner *runner, const result *from, report_row *row) {
    const test_case *test_case = &from->test_case;
    const variant *variant = from->subject.variant;
    *row = (report_row){*from, .variant = FILE_VARIANT, .culprit = NO_OPERAND};
    if (from->timing)
        row->timing = *from->timing;
    if (!variant->planned && !variant->call)
        row->variant = (int)(variant - backend_variants(runner->device->backend, test_case->op));
    for (int i = 0; i < runner->peer_count; i++)
        if (variant == &runner->peers[i]->variant)
            row->variant = FIRST_PEER + i;
    FOR_EACH (i, test_case->op->operands)
        if (from->subject.verdict.culprit.operand == case_operand_name(test_case, i))
            row->culprit = i;
}

static bool send_kind(message_kind kind) {
    return send(CHANNEL, &(uint8_t){(uint8_t)kind}, 1, MSG_NOSIGNAL) == 1;
}

// If the parent has gone, sending the report finds that out.
static void show_progress(void) {
    send_kind(MESSAGE_PROGRESS);
}

static void serve_case(session *self, request request, report *answer) {
    const test_case *test_case =
        request.index < self->cases.count ? &self->cases.cases[request.index] : NULL;
    const kernel_case *kernel = test_case ? session_kernel(self, test_case) : NULL;
    answer->count = 0;
    if (!kernel || fingerprint_of(kernel) != request.fingerprint) {
        error_set(&answer->error, ASSAY_ERROR_FILE,
                  "a kernel file or its tuning record changed during the run; start it again");
        return;
    }
    session_aim_dump(self, request.index);
    const variant *const alone[] = {&kernel->variant, NULL};
    runner runner = self->runner;
    runner.seed = request.seed;
    runner.timer.seconds = request.seconds;
    runner.every_pattern = request.every_pattern;
    runner.progress = show_progress;
    runner.lineup = request.is_alone ? alone : NULL;
    result results[MOST_SUBJECTS];
    do { // once more if its loops had to be unrolled
        for (int i = 0; i < answer->count; i++)
            free(results[i].timing);
        answer->error.status = runner_run(&runner, test_case, &kernel->variant, results,
                                          &answer->count, &answer->error);
    } while (answer->error.status == ASSAY_OK && answer->count > 0 &&
             kernel_case_explain((kernel_case *)kernel, runner.team, runner.seed,
                                 &results[0].subject.verdict));
    for (int i = 0; i < answer->count; i++) {
        write_row(&self->runner, &results[i], &answer->rows[i]);
        free(results[i].timing);
    }
}

assay_status worker_serve(session *self, assay_error *error) {
    fcntl(CHANNEL, F_SETFD, FD_CLOEXEC);
    if (self->runner.mode == RUN_BENCH)
        TRY(limits_make_eviction(self->runner.device, &self->runner.limits, error));
    report *answer = calloc(1, sizeof *answer);
    if (!answer)
        return FAIL_NO_MEMORY(error);
    // The first report is empty, and says that the child is ready.
    for (request next; send_kind(MESSAGE_REPORT) &&
                       send(CHANNEL, answer, sizeof *answer, MSG_NOSIGNAL) == sizeof *answer &&
                       recv(CHANNEL, &next, sizeof next, MSG_WAITALL) == sizeof next;)
        serve_case(self, next, answer);
    free(answer);
    return ASSAY_OK;
}

// ---- The parent ----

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

void worker_kill(const worker *self) {
    if (self->process)
        kill(-self->group.id, SIGKILL);
}

// Waits for a report, for `seconds` from the last sign of progress. If none comes, the child is
// stopped and the error says what became of it.
static assay_status receive(worker *self, double seconds, report *answer, assay_error *error) {
    double deadline_us = clock_us() + 1e6 * seconds;
    uint8_t kind = MESSAGE_PROGRESS;
    for (size_t done = 0; done < sizeof *answer;) {
        int wait_ms = (int)max_i64((int64_t)((deadline_us - clock_us()) * 1e-3), 0);
        int ready = poll(&(struct pollfd){self->channel, POLLIN}, 1, wait_ms);
        if (ready == 0) {
            stop(self, true);
            return FAIL(error, ASSAY_ERROR_DEVICE,
                        "timed out: it had not ended after %g s (--timeout)", seconds);
        }
        bool has_begun = kind == MESSAGE_REPORT;
        ssize_t got = ready < 0 ? -1
                      : has_begun
                          ? recv(self->channel, (char *)answer + done, sizeof *answer - done, 0)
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

static assay_status spawn(session *self, assay_error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return FAIL(error, ASSAY_ERROR_MEMORY, "cannot talk to a child process: %s",
                    strerror(errno));
    for (int i = 0; i < 2; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC); // macOS has no flag for this
    char seed[32];
    snprintf(seed, sizeof seed, "%" PRIu64, self->runner.seed);
    setenv(SEED_VARIABLE, seed, 1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], CHANNEL);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO,
                                     STDOUT_FILENO); // for a kernel's printf
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    posix_spawnattr_setpgroup(&attributes, self->worker.group.id);
    char *const *arguments = self->options->command_line;
    char path[PATH_MAX];
    const char *program = process_program(arguments[0], path);
    pid_t process;
    int failure = posix_spawnp(&process, program, &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    unsetenv(SEED_VARIABLE);
    close(ends[1]);
    if (failure) {
        close(ends[0]);
        return FAIL(error, ASSAY_ERROR_MEMORY, "cannot start a child process: %s",
                    strerror(failure));
    }
    self->worker.process = process;
    self->worker.channel = ends[0];
    return ASSAY_OK;
}

static assay_status start(session *self, report *answer, assay_error *error) {
    const double start_up_seconds = 300; // no user's code runs in that time
    TRY(process_group_start(&self->worker.group, error));
    assay_status status = spawn(self, error);
    if (status != ASSAY_OK)
        process_group_end(&self->worker.group);
    TRY(status);
    return error_context(error, receive(&self->worker, start_up_seconds, answer, error),
                         "the child did not start");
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

static assay_status read_row(const runner *runner, const kernel_case *kernel, const report_row *row,
                             result *target, assay_error *error) {
    *target = row->result;
    target->test_case = kernel->test_case;
    target->timing = NULL;
    target->is_tuned |= row->variant == FILE_VARIANT && kernel->point.is_from_record;
    subject *subject = &target->subject;
    subject->variant =
        row->variant == FILE_VARIANT ? &kernel->variant
        : row->variant >= FIRST_PEER
            ? &runner->peers[row->variant - FIRST_PEER]->variant
            : &backend_variants(runner->device->backend, kernel->test_case.op)[row->variant];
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

static assay_status ask(session *self, const request *request, report *answer, result *results,
                        int *count, assay_error *error) {
    const kernel_case *kernel = session_kernel(self, &self->cases.cases[request->index]);
    worker *worker = &self->worker;
    if (!worker->process)
        TRY(start(self, answer, error));
    send(worker->channel, request, sizeof *request,
         MSG_NOSIGNAL); // if it has died, `receive` says so
    assay_error cause;
    assay_status status = receive(worker, worker->timeout_seconds, answer, &cause);
    bool may_be_damaged = false, has_failure = false;
    for (int i = 0; status == ASSAY_OK && i < answer->count; i++) {
        TRY(read_row(&self->runner, kernel, &answer->rows[i], &results[*count], error));
        fault fault = results[(*count)++].subject.verdict.fault;
        has_failure |= fault != FAULT_NONE;
        may_be_damaged |= fault == FAULT_DID_NOT_RUN || fault == FAULT_OUT_OF_BOUNDS;
    }
    if (status == ASSAY_OK) {
        cause = answer->error;
        status = cause.status;
    }
    if (worker->process && (may_be_damaged || status != ASSAY_OK))
        stop(worker, true);
    if (status == ASSAY_ERROR_ARGUMENT) // which only the compiled kernel could show
        return kernel_file_blame(kernel->file, kernel_file_arguments(kernel->file),
                                 FAIL(error, status, "%s", cause.message), error);
    if (status != ASSAY_OK && status != ASSAY_ERROR_DEVICE)
        return FAIL(error, status, "%s", cause.message);
    if (status != ASSAY_OK && !has_failure) {
        results[*count] = (result){kernel->test_case, {&kernel->variant}};
        return subject_absorb(&results[(*count)++].subject, status, &cause);
    }
    return ASSAY_OK;
}

assay_status worker_run(session *self, const runner *runner, int index,
                        result results[MOST_SUBJECTS], int *count, assay_error *error) {
    const kernel_case *kernel = session_kernel(self, &self->cases.cases[index]);
    *count = 0;
    if (kernel->variant.refusal) {
        results[(*count)++] =
            (result){kernel->test_case, {&kernel->variant, .refusal = kernel->variant.refusal}};
        return ASSAY_OK;
    }
    request request = {index,
                       fingerprint_of(kernel),
                       runner->seed,
                       runner->timer.seconds,
                       runner->lineup != NULL,
                       runner->every_pattern};
    report *answer = calloc(1, sizeof *answer);
    assay_status status =
        answer ? ask(self, &request, answer, results, count, error) : FAIL_NO_MEMORY(error);
    free(answer);
    return status;
}
