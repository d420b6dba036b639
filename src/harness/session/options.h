// What a session is asked to do. The command and <assay/harness.h> both fill this in, and the
// child process gets a copy of it.
#pragma once

#include <assay/harness.h>

#include "harness/bench/runner.h"
#include "harness/session/word_list.h"

#define MOST_SECONDS 3600.0 // for sampling, and for a timeout

// The part of the work that this process does, of `count` that take turns.
typedef struct shard {
    int index, count; // the index is from 0
} shard;

typedef enum session_purpose {
    PURPOSE_RESULTS,
    PURPOSE_TUNING,  // a kernel file has a case for every combination of its `tune` values
    PURPOSE_SOURCES, // the cases are only planned, so a kernel file needs no rivals
    PURPOSE_TASKS,   // Python has the cases: a problem's, or a function's
    PURPOSE_MODEL,   // there are no cases: the caller runs the phases of a model
} session_purpose;

// The strings must outlive the session. A new one must be added to list_strings in protocol.c.
typedef struct session_options {
    session_purpose purpose;
    run_mode mode;
    word_list subjects; // OP, OP/VARIANT or a kernel file
    word_list settings, inputs, peers;
    const char *suite, *python, *dump; // each may be NULL
    const char *problem;               // NULL, or what the subjects are solutions to
    const char *command;               // the `assay` that is to be the child process
    assay_device_options device;
    assay_harness_callback *callback; // NULL, or what to judge in place of the op's variants
    void *callback_user;
    python_answerer *answerer; // NULL unless this process is Python, and runs its code
    uint64_t seed;
    double seconds, timeout_seconds; // 0 for the defaults
    shard shard;                     // {0} for all the work
    bool all_variants, only_chosen, hot;
    bool is_exclusive;   // even a check waits until it has the device to itself
    bool keeps_refusals; // every variant that does not take a case gets a result
} session_options;

// A seed that is short enough to type.
uint64_t session_new_seed(void);
