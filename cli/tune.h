// One run of `assay tune`. tune.c runs searches and says how they go; tune_variants.c makes a
// search of a built-in op's variants.
#pragma once

#include "bench/search.h"
#include "session.h"

typedef struct tuner {
    session session;
    int shard_index, shard_count; // from 0
    int candidates_seen;          // in earlier searches: shards take turns across all of them
    int searches, changed, incomplete, failed;
} tuner;

// Fills in the search's records and shard, runs it, and prints the outcome.
assay_status tuner_search(tuner *self, search *search, assay_error *error);

// Gives the session's runner, with the seed and the time for a stage.
assay_status tuner_runner(tuner *self, search_stage stage, runner *staged, assay_error *error);

// A line for one candidate at one stage. `failure` is NULL if it passed.
void tuner_print_step(search_stage stage, const char *name, const timing *timing,
                      const char *failure);

assay_status tune_variants(tuner *self, const test_case *test_case, assay_error *error);
