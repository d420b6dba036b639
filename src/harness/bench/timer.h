// Timing the subjects that passed their check. docs/timing.md explains the method.
#pragma once

#include "harness/bench/limits.h"
#include "harness/bench/statistics.h"
#include "harness/check/chain.h"

typedef struct timer_options {
    bool hot;       // leave the operands in the caches
    double seconds; // stop sampling a subject after this long, even if it is not stable
} timer_options;

enum { MOST_DISPATCHES = 60 }; // that are described, as docs/command.md says

typedef struct timing {
    double bytes;     // the fewest that a launch must move, on the inputs that were timed
    int sample_count; // 0 for a subject that was not timed
    double samples_us[MOST_SAMPLES];
    estimate time_us;
    int launches;    // in one sample
    int copies;      // of the operands, which the launches take in turn
    bool host_clock; // the device's timestamps could not be believed
    device_clocks clocks;
    int dispatch_count; // of one launch, as far as they fit: a lowered call may have any number
    assay_dispatch_info dispatches[MOST_DISPATCHES];
} timing;

enum { MOST_SUBJECTS = 32 };

// Fills in a timing for each subject. One that gives a wrong result afterwards loses its timing.
assay_status time_subjects(chain *chain, const device_limits *limits, timer_options options,
                           subject *subjects, timing *timings, int count, assay_error *error);

// Launches each subject once, and judges what it wrote.
assay_status launch_subjects_once(chain *chain, launch_mode mode, subject *subjects, int count,
                                  assay_error *error);
