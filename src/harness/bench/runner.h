// Taking a case from its settings to its results: choose the subjects, check them, time them.
#pragma once

#include "harness/bench/peers/peer.h"
#include "harness/bench/timer.h"
#include "harness/check/judging.h"

typedef enum run_mode {
    RUN_CHECK,
    RUN_QUICK_CHECK, // on two patterns
    RUN_BENCH,
    RUN_ONCE,
} run_mode;

enum { MOST_PEERS = 4 };

typedef struct runner {
    assay_device *device;
    team *team; // for the reference
    run_mode mode;
    uint64_t seed;
    bool all_variants; // rather than the one that the library would choose
    bool only_chosen;  // of all those, a check takes its choices for exact and for fast math
    peer *peers[MOST_PEERS];
    int peer_count;
    timer_options timer;
    device_limits limits;    // for RUN_BENCH
    const char *dump_folder; // may be NULL
    void (*progress)(void); // likewise: called for each set of inputs, and each call of a reference

    // For tuning.
    const variant *const *lineup; // exactly these variants, in this order; ends with NULL
    bool is_alone;                // a user's kernel gets no rivals
    bool every_pattern;           // which neither of those is otherwise checked on
} runner;

// How one subject fared on one case.
typedef struct result {
    test_case test_case; // with the math that the subject was called with
    subject subject;
    bool is_choice;  // the library would have chosen this variant
    bool is_tuned;   // and only because a tuning record says so
    bool is_excused; // a teaching variant, not asked for by name, failed as it is known to
    timing *timing;  // NULL if it was not timed; to be freed
    double flops, bytes;
    limit limit;
    int summed; // how many results this is the sum of; 0 for one that was measured
    const struct task_outcome *task; // NULL unless Python gave the case
} result;

// "pass", "fail" or "skip".
const char *result_status(const result *self);

// Whether it is a skip of a case that the variant takes, but would take too long over in software.
bool result_was_spared(const result *self);

// Gives the result a copy of a timing, if that has any samples.
assay_status result_keep_timing(result *self, const timing *found, assay_error *error);

// Figures of a result that was timed.
double result_gb_per_s(const result *self);
double result_tflop_per_s(const result *self);
double result_of_limit(const result *self);

// A cold time that beats the device's limit means that a count or a clock is wrong.
bool result_is_suspect(const result *self, const runner *runner);

// The limits may only have been measured while the device was busy. So if any of the results is
// suspect, this measures them again, keeps the better of each, and applies those to the results.
assay_status runner_review_limits(runner *self, result *results, int count, assay_error *error);

judging result_judging(const result *self);

// Gives a result for each subject, those that refuse the case included. `only` may name one.
// If that is a user's, a benchmark also runs the variants that it would have without one.
// After an error there are results only for the subjects that had failed by then.
assay_status runner_run(const runner *self, const test_case *test_case, const subject *only,
                        result results[MOST_SUBJECTS], int *count, assay_error *error);
