// Finding the fastest of some candidates for one case, whatever they are. Each step is saved in the
// device's records as it ends, which is how a search resumes and how shards meet.
#pragma once

#include "harness/bench/timer.h"
#include "runtime/records.h"

typedef enum search_stage {
    STAGE_GLANCE,  // a few samples of every candidate, to drop the losers
    STAGE_FINAL,   // the best few as rivals, in full
    STAGE_CONFIRM, // the winner and the usual one again, on other inputs, after a thorough check
} search_stage;

// Checks candidates, and times those that pass. A timing with no samples means a failure.
typedef assay_status search_measure(void *user, search_stage stage, const int *candidates,
                                    int count, timing *timings, assay_error *error);

typedef struct search {
    records *records;
    const char *key;          // of the record that will name the winner
    const char *const *names; // of the candidates; the first is the usual one, which runs untuned
    int count;
    int group;       // how many to glance at between two saves: 1 to MOST_SUBJECTS
    int shard_count; // this search glances at every `shard_count`th candidate
    int shard_first; // from this one on
    search_measure *measure;
    void *user;
} search;

typedef enum search_end {
    SEARCH_WON,
    SEARCH_KNOWN,      // the records already named a winner
    SEARCH_INCOMPLETE, // other shards have candidates left
    SEARCH_ALL_FAILED,
} search_end;

typedef struct search_outcome {
    search_end end;
    int winner;
    double time_us, usual_us; // of SEARCH_WON; `usual_us` is 0 if that candidate failed
    int resumed;              // candidates that an earlier run or another shard had glanced at
    int failed;               // those included
} search_outcome;

assay_status search_run(const search *self, search_outcome *outcome, assay_error *error);

// Removes the winner, and any saved steps, from the records.
assay_status search_forget(const search *self, assay_error *error);
