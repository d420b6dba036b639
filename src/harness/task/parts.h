// What the steps of a task share.
#pragma once

#include "harness/task/task.h"

typedef struct task {
    const runner *runner;
    bridge *python;
    task_outcome *outcome;
    subject subject;
    uint64_t draws; // so far, each of which had a seed of its own

    double share;   // of its size, by which a right value may be off
    double reach;   // of its size, by which an input is moved to see how far the results follow
    bool is_narrow; // it may be rounded to 16 bits on its way
    int output_count;
    bool has_nonzero, rejects_zeros; // on the problem's own inputs
    bool seems_rounded;              // the values that failed are off by no more than 16 bits are
} task;

// rounds.c
json_int_t task_next_seed(task *self);

// judge.c: holds the outputs that Python has kept to those of the reference. A value that fails is
// judged again once more is known of the reference.
typedef enum input_source { INPUTS_OWN, INPUTS_PATTERN } input_source;
assay_status task_judge(task *self, input_source source, assay_error *error);

// patterns.c: `facts` is the answer to "rehearse".
assay_status task_try_patterns(task *self, const json_t *facts, assay_error *error);

// rounds.c: calls the function on the inputs that were drawn last.
assay_status task_call(task *self, assay_error *error);

// timing.c
assay_status task_time(task *self, assay_error *error);
