// One run of checks or timings on a device: what it is to do, and what came of it.
#pragma once

#include "harness/bench/layer_runner.h"
#include "harness/bench/model_runner.h"
#include "harness/kernel_file/case.h"
#include "harness/results/saved.h"
#include "harness/session/callback.h"
#include "harness/session/options.h"
#include "harness/session/solutions.h"
#include "harness/session/worker.h"
#include "harness/task/task.h"

typedef struct task_record task_record;

// Cases [first, end) of the session, for one subject of its options.
typedef struct job {
    const variant *only; // NULL unless the subject names one
    int first, end;
} job;

typedef enum event_kind {
    EVENT_NOTICE, // something that a user should know, in `message`
    EVENT_READY,  // the limits are measured, and the first case is next
    // Work begins that may be long. Until it ends no result is added, so another thread may save
    // them.
    EVENT_WORK_BEGINS,
    EVENT_WORK_ENDS,
    EVENT_RESULT,
    EVENT_TOTALS, // of a layer: TOTAL_COUNT results
} event_kind;

enum { NO_CASE = -1 };

typedef struct session_event {
    event_kind kind;
    const char *message;
    int case_index; // of the work that begins, or NO_CASE
    const result *results;
} session_event;

typedef struct session {
    // The caller sets these three, and zeroes the rest.
    session_options options;
    void (*observe)(const session_event *event, void *user); // may be NULL
    void *observer;

    runner runner;
    given_input inputs[MOST_WORDS];
    case_list cases;
    case_list layers;  // of the layer suite, whose steps are the cases
    bool finds_cliffs; // as its suite does
    job jobs[MOST_WORDS];
    int job_count;

    kernel_file *files[MOST_WORDS]; // for each subject that names one
    kernel_host host;
    kernel_case **kernels;
    int kernel_count;
    worker worker;
    size_t warning_length; // of the device's, that has been passed on
    callback callback;
    char dump_folder[PATH_MAX]; // of the case that is running

    bridge python;

    // For PURPOSE_TASKS.
    solution_list solutions;
    task_record *tasks;

    // For PURPOSE_MODEL. The session frees the bench and the text.
    model_bench *model;
    const char *model_path;
    text model_replay;

    result *results;
    int result_count;
    bool is_incomplete; // an interrupt or an error came before the last case
} session;

// ---- session.c ----

// Opens the device and selects the cases. Finish even after a failure.
assay_status session_start(session *self, assay_error *error);
void session_finish(session *self);

void session_announce(const session *self, session_event event);
void session_notice(const session *self, const char *format, ...) PRINTF_LIKE(2);

// Waits for the device's lock, and returns a descriptor to close, or -1.
int session_lock(session *self);

// The folder that a case is dumped in, and pointing the runner at it.
void session_dump_folder(const session *self, int case_index, char folder[PATH_MAX]);
void session_aim_dump(session *self, int case_index);

assay_device_profile session_startup(const session *self);

// Whether a case falls to this shard. Neighbours cost about the same, so they are dealt out in
// turn.
static inline bool session_has_case(const session *self, int case_index) {
    return case_index % self->options.shard.count == self->options.shard.index;
}

// ---- selection.c ----

// Fills in the inputs, cases and jobs. Everything that can be wrong with them is found here, before
// anything runs.
assay_status session_select(session *self, assay_error *error);

// ---- kernel_files.c ----

// Opening sets `*backend`, if that is NULL, to the one that the first file needs.
assay_status session_open_files(session *self, const char **backend, assay_error *error);
assay_status session_add_file(session *self, const kernel_file *file, assay_error *error);
void session_close_files(session *self);

// What a case was made from; NULL unless that is a kernel file.
const kernel_case *session_kernel(const session *self, const test_case *test_case);

// Whether a child process must be Python.
bool session_needs_python(const session *self);

// ---- tasks.c ----

assay_status session_select_tasks(session *self, assay_error *error);
assay_status session_run_tasks(session *self, assay_error *error);
void session_free_tasks(session *self);

// ---- run.c ----

// Announces a result and keeps it.
assay_status session_add_result(session *self, const result *next, assay_error *error);

// Measures the limits, if it is a benchmark, and runs the cases and the layers.
assay_status session_run(session *self, assay_error *error);

// Whether any subject but a peer took a case. The check fails if none did, and says why.
bool session_any_ran(const session *self);
assay_status session_check_any_ran(const session *self, assay_error *error);

// Failures that are excused do not count.
bool session_any_failed(const session *self);

// ---- save.c and replay.c ----

// Copies the results so far. Free the run even after a failure.
assay_status session_save(const session *self, saved_run *run, assay_error *error);

// Appends the command that runs a result's case and subject again on the same inputs. A callback
// has none.
void replay_command(const session *self, const result *result, text *out);

// Appends a space and a word, quoted so that a POSIX shell passes it on as it is.
void replay_add_word(text *out, const char *word);
