#include "harness/bench/timer.h"

#include <math.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "runtime/language.h"

enum { MOST_LAUNCHER_CALLS = 32 };

typedef struct timer {
    chain *chain;
    const device_limits *limits;
    timer_options options;
    subject *subjects;
    timing *timings;
    int count;
    bool in_place;    // so each copy can be launched on only once before it is restored
    int own_copies;   // of the outputs, if each launch must have its own: see `place`
    launch_mode mode; // of a single launch
    bool keeps_globals[MOST_SUBJECTS]; // changed, so that a sample can have only one launch
    assay_batch *batches[MOST_SUBJECTS];
    call_timer calls; // of the one subject that may be in Python
} timer;

// A sample has at most MOST_LAUNCHES ops, however many of them make one launch of the chain.
static int most_launches(const timer *self) {
    return MOST_LAUNCHES / self->chain->count;
}

static int copies_wanted(const timer *self) {
    double fitting = (double)self->chain->device->info.cache_bytes / chain_bytes(self->chain);
    double wanted = !self->options.hot ? ceil(4 * fitting) : self->in_place ? fitting / 4 : 1;
    return (int)fmax(fmin(wanted, most_launches(self)), 1);
}

// An op may touch little of a large operand, as attention does of a cache that is nearly empty.
static int copies_that_fit(const timer *self) {
    const assay_device *device = self->chain->device;
    int64_t room = (int64_t)device->info.memory_bytes / 4;
    if (!device->info.is_gpu) // host memory is slow to fill
        room = min_i64(room, 16 * (int64_t)device->info.cache_bytes);
    return (int)clamp_i64(room / chain_copy_bytes(self->chain), 1, copies_wanted(self));
}

// The most outputs, and the most scratch, that are restored before a sample.
static int64_t restored_bytes(const assay_device *device) {
    int64_t bytes =
        min_i64(device->info.is_gpu ? GIB : 64 * MIB, (int64_t)device->info.memory_bytes / 16);
    int64_t binding_bytes = device->capabilities.binding_bytes; // no buffer is smaller
    return binding_bytes ? min_i64(bytes, binding_bytes) : bytes;
}

// A user's code could remember its result in what it writes. So each launch of a sample writes
// memory of its own, which is restored before the next. Its rivals are timed the same way.
static assay_status place(timer *self, int copies, assay_error *error) {
    TRY(chain_place(self->chain, copies, error));
    rig *rig = &self->chain->links[0].rig;
    bool has_users = false;
    for (int i = 0; i < self->count; i++)
        has_users |= subject_is_users(&self->subjects[i]);
    if (!has_users)
        return ASSAY_OK;
    int64_t fitting = restored_bytes(rig->device) / max_i64(rig_written_bytes(rig), 1);
    bool has_enough = self->in_place || !self->limits; // or it is launched only once
    self->own_copies = has_enough ? copies : (int)clamp_i64(fitting, copies, MOST_LAUNCHES);
    rig->launches = 1;
    return rig_prepare_timing(rig, self->own_copies, error);
}

static int copy_of(const timer *self, int launch) {
    return self->own_copies ? launch : launch % self->chain->copies;
}

static assay_status restore_outputs(timer *self, int index, assay_error *error) {
    if (self->own_copies)
        self->chain->links[0].rig.launches = self->timings[index].launches;
    return chain_load(self->chain, true, error);
}

// Restoring the outputs may have pushed the inputs out of the caches.
static void warm_inputs(const timer *self, assay_batch *batch) {
    const rig *rig = &self->chain->links[0].rig;
    for (int i = 0; i < OP_MAX_OPERANDS; i++) {
        assay_buffer *all = rig->slots[i].buffer;
        if (!all || rig_is_written(rig, i))
            continue;
        int64_t bytes = min_i64((int64_t)all->bytes, (int64_t)rig->device->info.cache_bytes);
        if (bytes >= 256)
            batch_add_probe(batch, PROBE_READ, (probe_range){all, 0, bytes / 256 * 256},
                            (probe_range){0});
    }
}

static void record(timer *self, int index, int launches) {
    assay_batch_free(self->batches[index]);
    assay_batch *batch = self->batches[index] = assay_batch_new(self->chain->device);
    if (!self->options.hot)
        batch_add_probe(batch, PROBE_READ, self->limits->eviction, (probe_range){0});
    else if (self->own_copies)
        warm_inputs(self, batch);
    assay_batch_mark(batch, "timed");
    for (int launch = 0; launch < launches; launch++)
        chain_record(self->chain, batch, copy_of(self, launch), &self->subjects[index]);
    self->timings[index].launches = launches;
    self->timings[index].copies = (int)min_i64(launches, self->chain->copies);
}

// NULL unless the subject is a user's kernel.
static const plan *kernel_plan(const subject *subject) {
    return subject->variant->form == VARIANT_LAUNCHES ? subject->variant->launches.plan : NULL;
}

static assay_status reset_globals(timer *self, int index, bool *changed, assay_error *error) {
    assay_device *device = self->chain->device;
    const plan *launches = kernel_plan(&self->subjects[index]);
    const language *language = device->backend->language;
    if (!launches || !language->reset_globals)
        return ASSAY_OK;
    for (int i = 0; i < launches->dispatch_count; i++)
        TRY(language->reset_globals(device, plan_dispatch(launches, i), changed, error));
    return ASSAY_OK;
}

// Runs a subject's batch, and gives the time of one launch by the device's clock and the host's.
static assay_status sample(timer *self, int index, double *device_us, double *host_us,
                           assay_error *error) {
    if (self->in_place || self->own_copies)
        TRY(restore_outputs(self, index, error));
    TRY(batch_restore_scratch(self->batches[index], error));
    double start = clock_us();
    TRY(time_last_stage(self->batches[index], device_us, error));
    *host_us = (clock_us() - start) / self->timings[index].launches;
    *device_us /= self->timings[index].launches;
    TRY(reset_globals(self, index, &self->keeps_globals[index], error));
    if (!self->keeps_globals[index] || self->timings[index].launches == 1)
        return ASSAY_OK;
    record(self, index, 1);
    return sample(self, index, device_us, host_us, error);
}

// Notes the dispatches of one launch: the last, in a batch that has run.
static assay_status describe(timer *self, int index, assay_error *error) {
    timing *timing = &self->timings[index];
    const assay_batch_profile *profile = assay_batch_read_profile(self->batches[index], error);
    if (!profile)
        return error->status;
    int count = profile->stages[profile->stage_count - 1].dispatches / timing->launches;
    int first = profile->dispatches - count;
    timing->dispatch_count = (int)min_i64(count, MOST_DISPATCHES);
    for (int i = 0; i < timing->dispatch_count; i++) {
        timing->dispatches[i].size = sizeof(assay_dispatch_info);
        TRY(assay_batch_describe_dispatch(self->batches[index], first + i, &timing->dispatches[i],
                                          error));
    }
    return ASSAY_OK;
}

// Tells Python where each launch of a sample has its operands.
static assay_status stage_calls(const call_timer *calls, int launches, assay_error *error) {
    timer *self = calls->user;
    rig *rig = &self->chain->links[0].rig;
    rig->launches = launches;
    TRY(chain_load(self->chain, true, error));
    json_t *all = json_array();
    for (int launch = 0; launch < launches; launch++) {
        json_t *addresses = json_array();
        FOR_EACH (i, rig->layout->call.op->operands) {
            probe_range range = rig_range(rig, i, launch);
            json_int_t start = range.buffer ? (json_int_t)range.buffer->address : 0;
            json_array_append_new(addresses, json_integer(start + range.offset));
        }
        json_array_append_new(all, addresses);
    }
    return bridge_ask(calls->bridge, "stage", json_pack("{so}", "launches", all), error);
}

static assay_status calibrate_calls(timer *self, int index, int most, assay_error *error) {
    timing *timing = &self->timings[index];
    self->calls = (call_timer){
        .device = self->chain->device,
        .bridge = self->subjects[index].python,
        .eviction = self->options.hot ? (probe_range){0} : self->limits->eviction,
        .stage = stage_calls,
        .user = self,
    };
    TRY(call_timer_calibrate(&self->calls, most, &timing->launches, error));
    timing->copies = (int)min_i64(timing->launches, self->chain->copies);
    return ASSAY_OK;
}

// Finds how many launches fill a sample. Its runs are also the warm-up.
static assay_status calibrate(timer *self, int index, assay_error *error) {
    // With too few copies to outrun the cache, a second turn through them would find it warm.
    bool one_turn = self->in_place || self->chain->copies < copies_wanted(self);
    int most = one_turn ? self->chain->copies : most_launches(self);
    const plan *kernels = kernel_plan(&self->subjects[index]);
    if (self->own_copies)
        most = (int)min_i64(most, self->own_copies);
    if (self->subjects[index].python)
        return calibrate_calls(self, index, most, error);
    for (int i = 0; kernels && i < kernels->dispatch_count; i++)
        if (plan_dispatch(kernels, i)->custom->is_launcher) // whose library is loaded for each
            most = (int)min_i64(most, MOST_LAUNCHER_CALLS);
    if (kernels && kernels->scratch_bytes) // each launch has its own
        most =
            (int)clamp_i64(restored_bytes(self->chain->device) / kernels->scratch_bytes, 1, most);
    TRY(reset_globals(self, index, &(bool){false}, error)); // of what the check left
    for (int launches = 1;;) {
        record(self, index, launches);
        double device_us, host_us;
        for (int run = 0; run < 2; run++)
            TRY(sample(self, index, &device_us, &host_us, error));
        int wanted = sampling_launches(launches, device_us > 0 ? device_us : host_us, most);
        if (wanted == launches || self->keeps_globals[index])
            return describe(self, index, error);
        launches = wanted;
    }
}

static assay_status sample_any(void *user, int index, double *device_us, double *host_us,
                               assay_error *error) {
    timer *self = user;
    if (!self->subjects[index].python)
        return sample(self, index, device_us, host_us, error);
    TRY(call_timer_sample(&self->calls, self->timings[index].launches, device_us, error));
    *host_us = *device_us;
    return ASSAY_OK;
}

static assay_status take_samples(timer *self, assay_error *error) {
    const sampling turns = {
        .device = self->chain->device,
        .seconds = self->options.seconds,
        .subjects = self->subjects,
        .timings = self->timings,
        .count = self->count,
        .sample = sample_any,
        .user = self,
    };
    return sampling_run(&turns, error);
}

// Python can remember a result by its inputs' contents, and so be right on new ones and fast on
// those that it is timed on. Noise now and then makes one call look slow, but not five.
static assay_status judge_memory(timer *self, int index, assay_error *error) {
    enum { ATTEMPTS = 5 };
    checker *checker = self->chain->links[0].checker;
    double times_us[2];
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        trial_draw(&checker->trial, checker->test_case.pattern,
                   random_at(checker->seed, (uint64_t)attempt));
        for (int run = 0; run < 2; run++) {
            TRY(chain_load(self->chain, false, error));
            TRY(call_timer_run(&self->calls, 1, &times_us[run], error));
        }
        if (times_us[0] < 2 * times_us[1] + 200)
            return ASSAY_OK;
    }
    verdict_fail(&self->subjects[index].verdict, FAULT_REMEMBERS,
                 "a call takes %s µs on new inputs, but %s µs on inputs that it has seen",
                 figure_in_words(times_us[0]).string, figure_in_words(times_us[1]).string);
    return ASSAY_OK;
}

static assay_status recheck_calls(timer *self, int index, assay_error *error) {
    timing *timing = &self->timings[index];
    timing->calls = call_timer_medians(&self->calls);
    TRY(call_timer_run(&self->calls, timing->launches, &(double){0}, error));
    TRY(bridge_ask(self->calls.bridge, "deliver", json_object(), error));
    return chain_judge(self->chain, timing->launches - 1, &self->subjects[index], error);
}

// Runs the very batch that was timed on inputs that it has never seen, and judges its last launch.
static assay_status recheck(timer *self, int index, assay_error *error) {
    if (self->subjects[index].python)
        return recheck_calls(self, index, error);
    TRY(restore_outputs(self, index, error));
    TRY(batch_run(self->batches[index], error));
    int copy = copy_of(self, self->timings[index].launches - 1);
    return chain_judge(self->chain, copy, &self->subjects[index], error);
}

typedef assay_status subject_step(timer *self, int index, assay_error *error);

static assay_status for_each_passing(timer *self, subject_step *step, assay_error *error) {
    bool loaded = false;
    for (int i = 0; i < self->count; i++) {
        subject *subject = &self->subjects[i];
        if (!subject_is_passing(subject))
            continue;
        if (!loaded)
            TRY(chain_load(self->chain, false, error));
        subject->verdict.pattern = self->chain->links[0].checker->trial.pattern;
        subject->verdict.after_timing = true;
        TRY(subject_absorb(subject, step(self, i, error), error));
        loaded = !subject->verdict.fault; // one that failed may have damaged the inputs
    }
    return ASSAY_OK;
}

static assay_status time_all(timer *self, assay_error *error) {
    chain_draw(self->chain, false);
    for (int i = 0; i < self->count; i++)
        self->timings[i].bytes = chain_bytes(self->chain);
    TRY(place(self, copies_that_fit(self), error));
    TRY(limits_wake(self->limits, self->chain->device, error));
    TRY(for_each_passing(self, calibrate, error));
    TRY(limits_wake(self->limits, self->chain->device, error));
    TRY(take_samples(self, error));
    chain_draw(self->chain, true);
    TRY(for_each_passing(self, recheck, error));
    if (!self->calls.bridge || !subject_is_passing(self->subjects)) // a user's subject comes first
        return ASSAY_OK;
    return subject_absorb(self->subjects, judge_memory(self, 0, error), error);
}

assay_status time_subjects(chain *chain, const device_limits *limits, timer_options options,
                           subject *subjects, timing *timings, int count, assay_error *error) {
    timer self = {
        .chain = chain,
        .limits = limits,
        .options = options,
        .subjects = subjects,
        .timings = timings,
        .count = count,
        .in_place = chain_works_in_place(chain),
    };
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
    chain_release(chain);
    return status;
}

static assay_status launch_once(timer *self, int index, assay_error *error) {
    self->batches[index] = batch_new(self->chain->device, self->mode);
    chain_record(self->chain, self->batches[index], 0, &self->subjects[index]);
    TRY(chain_load(self->chain, true, error));
    TRY(batch_run(self->batches[index], error));
    return chain_judge(self->chain, 0, &self->subjects[index], error);
}

assay_status launch_subjects_once(chain *chain, launch_mode mode, subject *subjects, int count,
                                  assay_error *error) {
    timer self = {.chain = chain, .subjects = subjects, .count = count, .mode = mode};
    assay_status status = place(&self, 1, error);
    chain_draw(chain, false);
    if (status == ASSAY_OK)
        status = for_each_passing(&self, launch_once, error);
    for (int i = 0; i < count; i++)
        assay_batch_free(self.batches[i]);
    chain_release(chain);
    return status;
}
