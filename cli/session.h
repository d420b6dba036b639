// One run of `assay check`, `bench` or `tune`: what it is to do, and what came of it.
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "cli.h"
#include "harness/bench/layer_runner.h"
#include "harness/bench/model_runner.h"
#include "harness/kernel_file/case.h"
#include "process.h"

// Cases [first, end) of the session, for one word of the command line.
typedef struct job {
    const variant *only; // NULL unless the word names one
    int first, end;
} job;

// The part of the work that this process does, of `count` that take turns.
typedef struct shard {
    int index, count; // the index is from 0
} shard;

// The child process that runs kernel files.
typedef struct worker {
    pid_t process; // 0 if none is running
    process_group group;
    int channel;
    double timeout_seconds;
} worker;

typedef struct session {
    const options *options;
    runner runner;
    shard shard;
    given_input inputs[MOST_WORDS];
    case_list cases;
    case_list layers;   // of the layer suite, whose steps are the cases
    model_bench *model; // for --model, which has no cases
    job jobs[MOST_WORDS];
    int job_count;
    kernel_file *files[MOST_WORDS]; // for each word that names one
    kernel_host host;
    kernel_case **kernels;
    int kernel_count;
    worker worker;
    bool is_tuning;             // so a file has a case for every combination of its `tune` values
    char dump_folder[PATH_MAX]; // of the case that is running
    result *results;
    int result_count;
    double start_us;
    bool is_incomplete; // an interrupt or an error came before the last case
    FILE *table;        // standard error, if standard output is taken by JSON or CSV
    struct {
        int op, variant, test_case;
    } widths;
} session;

// session.c: reads the options, opens the device and selects the cases. Finish even after a
// failure.
assay_status session_start(session *self, assay_error *error);
void session_finish(session *self);

// Waits for the device's lock, and returns a descriptor to close, or -1.
int session_lock(const session *self);

// selection.c: fills in the inputs, cases and jobs. Everything that can be wrong with them is found
// here, before anything runs.
assay_status session_select(session *self, assay_error *error);

// Whether a case falls to this shard. Neighbours cost about the same, so they are dealt out in
// turn.
static inline bool session_has_case(const session *self, int case_index) {
    return case_index % self->shard.count == self->shard.index;
}

// session.c: the folder that a case is dumped in, and pointing the runner at it.
void session_dump_folder(const session *self, int case_index, char folder[PATH_MAX]);
void session_aim_dump(session *self, int case_index);

// kernel_files.c. Opening sets `*backend`, if that is NULL, to the one that the first file needs.
assay_status session_open_files(session *self, const char **backend, assay_error *error);
assay_status session_add_file(session *self, const kernel_file *file, assay_error *error);
void session_close_files(session *self);
// What a case was made from; NULL unless that is a kernel file.
const kernel_case *session_kernel(const session *self, const test_case *test_case);

// worker.c: runner_run for a kernel file's case. A hang or a crash is one failed result.
assay_status worker_run(session *self, const runner *runner, int index,
                        result results[MOST_SUBJECTS], int *count, assay_error *error);
void worker_stop(worker *self);
void worker_kill(const worker *self); // from any thread
const char *worker_seed(void);        // NULL unless this process is the child
assay_status worker_serve(session *self, assay_error *error);

// bench_model.c
assay_status session_check_model_options(const options *options, assay_error *error);
assay_status session_run_model(session *self, assay_error *error);

// emit.c
assay_status session_emit(const session *self, assay_error *error);

// table.c
void table_begin(session *self);
void table_progress(const session *self, int case_index); // -1 wipes it
void table_add(const session *self, const result *result);
void table_end(const session *self, double seconds);

// details.c
void table_add_totals(const session *self, const result totals[TOTAL_COUNT]);
void table_add_dispatches(const session *self, const timing *timing);
void table_add_startup(const session *self);
assay_device_profile session_startup(const session *self);

// replay.c: appends the command that runs a result's case and variant again on the same inputs.
void replay_command(const session *self, const result *result, text *out);

// json.c and csv.c
void results_as_json(const session *self, text *out);
void results_as_csv(const session *self, text *out);
