// Timing calls that Python makes as the device works. They cannot be captured as a graph, they cost
// the host time, and they may use any stream. docs/timing.md#python explains the method.
#pragma once

#include "harness/bench/limits.h"
#include "harness/bench/statistics.h"
#include "harness/check/bridge.h"

// Medians over the samples, for one call. On the CPU, where the host does the work, they are 0.
typedef struct call_times {
    double launch_us;  // until Python returned
    double device_us;  // of the work on its stream, once the host was ahead
    bool left_running; // work went on, on another stream, after that. Such a sample includes it
} call_times;

// Whether the host cannot launch calls as fast as the device could run them.
static inline bool call_times_host_limits(const call_times *self) {
    return self->launch_us > 1.1 * self->device_us && !self->left_running;
}

typedef struct call_timer call_timer;

// Has Python make ready so many calls, each with operands of its own.
typedef assay_status call_stager(const call_timer *self, int launches, assay_error *error);

struct call_timer {
    // The caller sets these, and zeroes the rest.
    assay_device *device;
    bridge *bridge;
    probe_range eviction; // {0} leaves the caches as they are
    call_stager *stage;
    void *user;

    int count, left_running;
    double launch_us[MOST_SAMPLES], device_us[MOST_SAMPLES];
};

// The time of one call among `launches`, from the host's first step to the device's last.
assay_status call_timer_run(call_timer *self, int launches, double *time_us, assay_error *error);

// The time of one call when calls follow each other: the host's or the device's, whichever is
// longer.
assay_status call_timer_sample(call_timer *self, int launches, double *time_us, assay_error *error);

// Finds how many calls, up to `most`, fill a sample. Its runs are also the warm-up.
assay_status call_timer_calibrate(call_timer *self, int most, int *launches, assay_error *error);

call_times call_timer_medians(const call_timer *self);
