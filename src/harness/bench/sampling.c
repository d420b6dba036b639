#include "harness/bench/sampling.h"

#include <math.h>

#include "base/clock.h"
#include "harness/check/checker.h"

// Long enough that a timestamp's step and the start of a chain are a fraction of a percent.
#define SAMPLE_US 4000.0

// Sampling ends once the interval is this narrow on each side.
#define STABLE 0.005

enum { SAMPLES_BEFORE_STABLE = 15 };

int sampling_launches(int launches, double time_us, int most) {
    int wanted = (int)fmin(ceil(SAMPLE_US / time_us), most);
    return wanted <= launches + launches / 2 ? launches : wanted;
}

static bool is_stable(const timing *self) {
    return self->sample_count >= SAMPLES_BEFORE_STABLE &&
           self->time_us.high - self->time_us.low <= 2 * STABLE * self->time_us.median;
}

// The host's clock also covers the submit and the eviction, so a true device time is never longer.
static void summarize(timing *self, const double *host_us) {
    int last = self->sample_count - 1;
    self->host_clock |=
        !(self->samples_us[last] > 0 && self->samples_us[last] < 1.05 * host_us[last]);
    for (int i = 0; i <= last && self->host_clock; i++)
        self->samples_us[i] = host_us[i];
    self->time_us = estimate_median(self->samples_us, self->sample_count);
}

// Rivals take turns, a sample each, so that drift and throttling reach them all alike.
assay_status sampling_run(const sampling *self, assay_error *error) {
    double host_us[MOST_SUBJECTS][MOST_SAMPLES] = {0};
    double start = clock_us();
    for (int round = 0; round < MOST_SAMPLES; round++) {
        int rivals = 0, stable = 0;
        for (int i = 0; i < self->count; i++) {
            timing *timing = &self->timings[i];
            if (!subject_is_passing(&self->subjects[i]))
                continue;
            assay_status status =
                self->sample(self->user, i, &timing->samples_us[round], &host_us[i][round], error);
            TRY(subject_absorb(&self->subjects[i], status, error));
            timing->sample_count++;
            summarize(timing, host_us[i]);
            rivals++;
            stable += is_stable(timing);
        }
        bool out_of_time = clock_us() - start > 1e6 * self->seconds * rivals;
        if (stable == rivals || (out_of_time && round + 1 >= FEWEST_SAMPLES))
            break;
    }
    device_clocks clocks = self->device->backend->read_clocks(self->device);
    for (int i = 0; i < self->count; i++)
        self->timings[i].clocks = clocks;
    return ASSAY_OK;
}
