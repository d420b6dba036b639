#include "bench/timer.h"

#include <math.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "ops/problem.h"

// Long enough that a timestamp's step and the start of a chain are a fraction of a percent.
#define SAMPLE_US 4000.0

// Sampling ends once the interval is this narrow on each side.
#define STABLE 0.005

enum { MOST_LAUNCHES = 1024, SAMPLES_BEFORE_STABLE = 15 };

typedef struct timer {
    checker *checker;
    const device_limits *limits;
    timer_options options;
    subject *subjects;
    timing *timings;
    int count;
    rig rig;
    bool updates_inputs; // so each copy can be launched on only once before it is restored
    assay_batch *batches[MOST_SUBJECTS];
    double host_us[MOST_SUBJECTS][MOST_SAMPLES];
} timer;

static bool updates_inputs(const checker *checker) {
    FOR_EACH (i, checker->test_case.op->operands)
        if (checker->trial.results[i] && checker->trial.images[checker->layout.home[i]])
            return true;
    return false;
}

static int copies_wanted(const timer *self) {
    const assay_device_info *device = &self->checker->device->info;
    double fitting = (double)device->cache_bytes / problem_bytes(&self->checker->layout.problem);
    double wanted = !self->options.hot ? ceil(4 * fitting) : self->updates_inputs ? fitting / 4 : 1;
    return (int)fmax(fmin(wanted, MOST_LAUNCHES), 1);
}

// An op may touch little of a large operand, as attention does of a cache that is nearly empty.
static int copies_that_fit(const timer *self) {
    const assay_device *device = self->checker->device;
    int64_t room = (int64_t)device->info.memory_bytes / 4;
    if (!device->info.is_gpu) // host memory is slow to fill
        room = min_i64(room, 16 * (int64_t)device->info.cache_bytes);
    return (int)clamp_i64(room / rig_copy_bytes(&self->checker->layout), 1, copies_wanted(self));
}

static assay_status load(timer *self, bool only_written, assay_error *error) {
    FOR_EACH (i, self->checker->test_case.op->operands)
        if (!only_written || rig_is_written(&self->rig, i))
            TRY(rig_load(&self->rig, &self->checker->trial, i, error));
    return ASSAY_OK;
}

static void record(timer *self, int index, int launches) {
    assay_batch_free(self->batches[index]);
    assay_batch *batch = self->batches[index] = assay_batch_new(self->checker->device);
    if (!self->options.hot)
        batch_add_probe(batch, PROBE_READ, self->limits->eviction, (probe_range){0});
    assay_batch_mark(batch, "timed");
    for (int launch = 0; launch < launches; launch++) {
        op_call call = rig_call(&self->rig, launch % self->rig.copies);
        call.math = self->subjects[index].math;
        batch_add_call(batch, &call, self->subjects[index].variant);
    }
    self->timings[index].launches = launches;
    self->timings[index].copies = (int)min_i64(launches, self->rig.copies);
}

// Runs a subject's batch, and gives the time of one launch by the device's clock and the host's.
static assay_status sample(timer *self, int index, double *device_us, double *host_us,
                           assay_error *error) {
    if (self->updates_inputs)
        TRY(load(self, true, error));
    double start = clock_us();
    TRY(time_last_stage(self->batches[index], device_us, error));
    *host_us = (clock_us() - start) / self->timings[index].launches;
    *device_us /= self->timings[index].launches;
    return ASSAY_OK;
}

// Finds how many launches fill a sample. Its runs are also the warm-up.
static assay_status calibrate(timer *self, int index, assay_error *error) {
    // With too few copies to outrun the cache, a second turn through them would find it warm.
    bool one_turn = self->updates_inputs || self->rig.copies < copies_wanted(self);
    int most = one_turn ? self->rig.copies : MOST_LAUNCHES;
    for (int launches = 1;;) {
        record(self, index, launches);
        double device_us, host_us;
        for (int run = 0; run < 2; run++)
            TRY(sample(self, index, &device_us, &host_us, error));
        int wanted = (int)fmin(ceil(SAMPLE_US / (device_us > 0 ? device_us : host_us)), most);
        if (wanted <= launches + launches / 2)
            return ASSAY_OK;
        launches = wanted;
    }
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
static assay_status take_samples(timer *self, assay_error *error) {
    double start = clock_us();
    for (int round = 0; round < MOST_SAMPLES; round++) {
        int rivals = 0, stable = 0;
        for (int i = 0; i < self->count; i++) {
            timing *timing = &self->timings[i];
            if (!subject_is_passing(&self->subjects[i]))
                continue;
            assay_status status =
                sample(self, i, &timing->samples_us[round], &self->host_us[i][round], error);
            TRY(subject_absorb(&self->subjects[i], status, error));
            timing->sample_count++;
            summarize(timing, self->host_us[i]);
            rivals++;
            stable += is_stable(timing);
        }
        bool out_of_time = clock_us() - start > 1e6 * self->options.seconds * rivals;
        if (stable == rivals || (out_of_time && round + 1 >= FEWEST_SAMPLES))
            break;
    }
    device_clocks clocks = self->checker->device->backend->read_clocks(self->checker->device);
    for (int i = 0; i < self->count; i++)
        self->timings[i].clocks = clocks;
    return ASSAY_OK;
}

// Runs the very batch that was timed on inputs that it has never seen, and judges its last launch.
static assay_status recheck(timer *self, int index, assay_error *error) {
    TRY(load(self, true, error));
    TRY(batch_run(self->batches[index], error));
    int copy = (self->timings[index].launches - 1) % self->rig.copies;
    return checker_judge_copy(self->checker, &self->rig, copy, &self->subjects[index], error);
}

typedef assay_status subject_step(timer *self, int index, assay_error *error);

static assay_status for_each_passing(timer *self, subject_step *step, assay_error *error) {
    bool loaded = false;
    for (int i = 0; i < self->count; i++) {
        subject *subject = &self->subjects[i];
        if (!subject_is_passing(subject))
            continue;
        if (!loaded)
            TRY(load(self, false, error));
        subject->verdict.pattern = self->checker->trial.pattern;
        subject->verdict.after_timing = true;
        TRY(subject_absorb(subject, step(self, i, error), error));
        loaded = !subject->verdict.fault; // one that failed may have damaged the inputs
    }
    return ASSAY_OK;
}

static assay_status time_all(timer *self, assay_error *error) {
    checker *checker = self->checker;
    TRY(rig_new(&self->rig, checker->device, &checker->layout, copies_that_fit(self), true, error));
    trial_draw(&checker->trial, checker->test_case.pattern, checker->seed);
    TRY(for_each_passing(self, calibrate, error));
    TRY(take_samples(self, error));
    trial_draw(&checker->trial, checker->test_case.pattern, ~checker->seed);
    return for_each_passing(self, recheck, error);
}

assay_status time_subjects(checker *checker, const device_limits *limits, timer_options options,
                           subject *subjects, timing *timings, int count, assay_error *error) {
    timer self = {checker, limits, options, subjects, timings, count};
    self.updates_inputs = updates_inputs(checker);
    bool any = false;
    for (int i = 0; i < count; i++) {
        timings[i] = (timing){0};
        any |= subject_is_passing(&subjects[i]);
    }
    assay_status status = any ? time_all(&self, error) : ASSAY_OK;
    for (int i = 0; i < count; i++) {
        assay_batch_free(self.batches[i]);
        if (subjects[i].verdict.fault)
            timings[i].sample_count = 0;
    }
    rig_free(&self.rig);
    return status;
}

static assay_status launch_once(timer *self, int index, assay_error *error) {
    self->batches[index] = batch_new(self->checker->device, LAUNCH_DIRECT);
    op_call call = rig_call(&self->rig, 0);
    call.math = self->subjects[index].math;
    batch_add_call(self->batches[index], &call, self->subjects[index].variant);
    self->timings[index].launches = 1;
    return recheck(self, index, error);
}

assay_status launch_subjects_once(checker *checker, subject *subjects, int count,
                                  assay_error *error) {
    timing unused[MOST_SUBJECTS];
    timer self = {checker, .subjects = subjects, .timings = unused, .count = count};
    assay_status status = rig_new(&self.rig, checker->device, &checker->layout, 1, true, error);
    trial_draw(&checker->trial, checker->test_case.pattern, checker->seed);
    if (status == ASSAY_OK)
        status = for_each_passing(&self, launch_once, error);
    for (int i = 0; i < count; i++)
        assay_batch_free(self.batches[i]);
    rig_free(&self.rig);
    return status;
}
