// A function and its reference, both in Python, on tensors that Python holds: one case of a problem
// set, or of assay.check. They may have any rank and type, and fill most of the device, so only the
// values that are most in doubt come to the host. docs/problems.md has the method.
#pragma once

#include "harness/bench/runner.h"

enum { TASK_MAX_LABELS = 32 };

typedef enum their_status { THEIRS_UNKNOWN, THEIRS_PASS, THEIRS_FAIL } their_status;

// By the rule of the benchmark that the problem is from.
typedef struct their_verdict {
    char benchmark[32];
    their_status status;
    char message[256];
} their_verdict;

// It has no pointers, so that a child process can send it. In the verdict, the culprit's is NULL.
typedef struct task_outcome {
    int case_count; // of its problem
    char problem[128];
    setting labels[TASK_MAX_LABELS];
    int label_count;
    assay_math math;

    char skipped[512]; // why the case could not be tried; empty if it was
    verdict verdict;
    char culprit[64]; // the output's name
    their_verdict theirs;
    timing timing;
    double reference_us; // 0 unless it was timed
    double bytes, flops;
} task_outcome;

// Has Python select a case, and fills in the first group of fields.
assay_status task_select(bridge *python, int index, task_outcome *outcome, assay_error *error);

// Checks the case that was selected, and in a benchmark times both sides.
assay_status task_run(const runner *runner, bridge *python, task_outcome *outcome,
                      assay_error *error);
