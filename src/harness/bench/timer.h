// Timing the subjects that passed their check. docs/timing.md explains the method.
#pragma once

#include "harness/bench/sampling.h"
#include "harness/check/chain.h"

typedef struct timer_options {
    bool hot;       // leave the operands in the caches
    double seconds; // stop sampling a subject after this long, even if it is not stable
} timer_options;

// Fills in a timing for each subject. One that gives a wrong result afterwards loses its timing.
assay_status time_subjects(chain *chain, const device_limits *limits, timer_options options,
                           subject *subjects, timing *timings, int count, assay_error *error);

// Launches each subject once, and judges what it wrote.
assay_status launch_subjects_once(chain *chain, launch_mode mode, subject *subjects, int count,
                                  assay_error *error);
