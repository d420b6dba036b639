// One run of `assay tune`. tune.c runs searches and says how they go; tune_variants.c makes one of
// a built-in op's variants, and tune_file.c of a kernel file's `tune` values.
#pragma once

#include <stdio.h>

#include "harness/bench/search.h"
#include "sessions.h"

typedef struct tuner {
    const options *options;
    session session;
    const search *search; // that is running
    int candidates_seen;  // in earlier searches: shards take turns across all of them
    int cases, searches, changed, incomplete, failed;
} tuner;

// Fills in the search's records and shard, runs it, and prints the outcome.
assay_status tuner_search(tuner *self, search *search, assay_error *error);

// Gives the session's runner, with the seed, the time and the check for a candidate at a stage.
assay_status tuner_runner(tuner *self, search_stage stage, int candidate, runner *staged,
                          assay_error *error);

// Prints a line for a candidate's result, and moves its timing out.
void tuner_take_result(const tuner *self, search_stage stage, int candidate, result *result,
                       timing *taken);

assay_status tune_variants(tuner *self, const test_case *test_case, assay_error *error);
assay_status tune_file(tuner *self, const job *job, assay_error *error);
