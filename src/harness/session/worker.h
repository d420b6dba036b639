// A user's kernel may hang, or take the driver down with it, so it runs in a child process.
//
// A driver does not survive a bare fork, and the program that calls the harness may be anything,
// such as Python. So the child is always the command, as `assay __worker`, or for Python
// code the one of python_child.h. It is sent the session's
// options, from which it makes the same cases, and then runs one for each request.
#pragma once

#include "harness/bench/runner.h"
#include "harness/session/process_group.h"

#define WORKER_ARGUMENT "__worker"

struct session;

typedef struct worker {
    pid_t process; // 0 if none is running
    process_group group;
    int channel;
    double timeout_seconds;
    const struct kernel_file *file; // that it ran last
} worker;

// runner_run for a kernel file's case. A hang or a crash is one failed result.
assay_status worker_run(struct session *self, const runner *runner, int case_index,
                        result results[MOST_SUBJECTS], int *count, assay_error *error);

// Starting does nothing if there is a child already.
assay_status worker_start(struct session *self, assay_error *error);

// Waits for a struct. If none comes, the child is stopped and the error says what became of it.
assay_status worker_receive(worker *self, void *answer, size_t bytes, assay_error *error);

// Stopping lets the child finish, and aborting does not.
void worker_stop(worker *self);
void worker_abort(worker *self);
void worker_kill(const worker *self); // from any thread

// worker_child.c: all that the child does. It returns when the parent hangs up. `answerer` is NULL
// unless the child is Python.
assay_status worker_serve(python_answerer *answerer, assay_error *error);
