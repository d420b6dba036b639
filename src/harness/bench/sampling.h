// How many launches make a sample, and how many samples a time. docs/timing.md explains the method.
#pragma once

#include "harness/bench/calls.h"
#include "harness/check/subject.h"

enum { MOST_DISPATCHES = 60 }; // that are described, as docs/command.md says
enum { MOST_SUBJECTS = 32, MOST_LAUNCHES = 1024 };

typedef struct timing {
    double bytes;     // the fewest that a launch must move, on the inputs that were timed
    int sample_count; // 0 for a subject that was not timed
    double samples_us[MOST_SAMPLES];
    estimate time_us;
    int launches;    // in one sample
    int copies;      // of the operands, which the launches take in turn
    bool host_clock; // the device's timestamps could not be believed
    device_clocks clocks;
    call_times calls;   // of a subject that Python calls
    int dispatch_count; // of one launch, as far as they fit: a lowered call may have any number
    assay_dispatch_info dispatches[MOST_DISPATCHES];
} timing;

// The launches that a sample should have, if one took `time_us`. Gives `launches` if that is near
// enough.
int sampling_launches(int launches, double time_us, int most);

typedef struct sampling {
    assay_device *device;
    double seconds; // for each subject
    subject *subjects;
    timing *timings;
    int count;

    // Gives the time of one launch of a subject, by the device's clock and by the host's.
    assay_status (*sample)(void *user, int index, double *device_us, double *host_us,
                           assay_error *error);
    void *user;
} sampling;

// Samples the subjects that are passing until their medians are stable, or the time is up.
assay_status sampling_run(const sampling *self, assay_error *error);
