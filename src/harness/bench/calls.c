#include "harness/bench/calls.h"

#include <math.h>

#include "base/clock.h"
#include "harness/bench/sampling.h"

// A hold is made of launches, and the driver queues only about a thousand of those.
#define LONGEST_HOLD_US 10000.0

// Waiting for a device that is idle takes a few microseconds, and now and then more.
#define IDLE_DRAIN_US 30.0

static assay_status drain(const call_timer *self, assay_error *error) {
    const backend *backend = self->device->backend;
    return backend->drain ? backend->drain(self->device, error) : ASSAY_OK;
}

static assay_status issue(const call_timer *self, assay_error *error) {
    return bridge_ask(self->bridge, "issue", json_object(), error);
}

static void add_eviction(const call_timer *self, assay_batch *batch) {
    if (self->eviction.buffer)
        batch_add_probe(batch, PROBE_READ, self->eviction, (probe_range){0});
}

// ---- By the host's clock, on a device that is idle at the start ----

// Since the first call began.
typedef struct moments {
    double returned_us, stream_done_us, all_done_us;
} moments;

static assay_status watch(const call_timer *self, assay_batch *eviction, assay_batch *last,
                          moments *when, assay_error *error) {
    TRY(assay_batch_prepare(last, error));
    TRY(batch_run(eviction, error));
    TRY(drain(self, error));
    double start_us = clock_us();
    TRY(issue(self, error));
    when->returned_us = when->stream_done_us = when->all_done_us = clock_us() - start_us;
    if (!self->device->info.is_gpu)
        return ASSAY_OK;
    TRY(batch_run(last, error));
    when->stream_done_us = clock_us() - start_us;
    TRY(drain(self, error));
    when->all_done_us = clock_us() - start_us;
    return ASSAY_OK;
}

static assay_status run_open(call_timer *self, int launches, moments *when, assay_error *error) {
    TRY(self->stage(self, launches, error));
    assay_batch *eviction = batch_new(self->device, LAUNCH_DIRECT);
    assay_batch *last = batch_new(self->device, LAUNCH_DIRECT); // only there to be waited for
    add_eviction(self, eviction);
    assay_status status = watch(self, eviction, last, when, error);
    assay_batch_free(eviction);
    assay_batch_free(last);
    return status;
}

assay_status call_timer_run(call_timer *self, int launches, double *time_us, assay_error *error) {
    moments when;
    TRY(run_open(self, launches, &when, error));
    *time_us = when.all_done_us / launches;
    return ASSAY_OK;
}

// ---- By the device's clock, with the host ahead ----

typedef struct issuer {
    variant variant; // first, so that its `call` can find the rest
    const call_timer *timer;
} issuer;

static assay_status issue_in_batch(const variant *variant, const problem *problem, void *stream,
                                   assay_error *error) {
    (void)problem, (void)stream;
    return issue(((const issuer *)variant)->timer, error);
}

static assay_status run_held(call_timer *self, int launches, double hold_us, double *time_us,
                             assay_error *error) {
    TRY(self->stage(self, launches, error));
    issuer calls = {
        .variant = {.name = "python",
                    .form = VARIANT_CALLS,
                    .plan = plan_any_call,
                    .call = issue_in_batch},
        .timer = self,
    };
    assay_batch *batch = batch_new(self->device, LAUNCH_DIRECT);
    bridge_add_hold(self->device, batch, hold_us);
    add_eviction(self, batch);
    assay_batch_mark(batch, "timed");
    batch_add_bare(batch, &calls.variant);
    assay_status status = drain(self, error);
    if (status == ASSAY_OK)
        status = time_last_stage(batch, time_us, error);
    assay_batch_free(batch);
    return status;
}

// ---- Samples ----

assay_status call_timer_sample(call_timer *self, int launches, double *time_us,
                               assay_error *error) {
    moments when;
    TRY(run_open(self, launches, &when, error));
    *time_us = when.all_done_us / launches;
    if (!self->device->info.is_gpu)
        return ASSAY_OK;
    double device_us, hold_us = fmin(2 * when.returned_us + 500, LONGEST_HOLD_US);
    TRY(run_held(self, launches, hold_us, &device_us, error));
    bool left_running =
        when.all_done_us - when.stream_done_us > IDLE_DRAIN_US + 0.01 * when.stream_done_us;
    if (!left_running)
        *time_us = fmax(when.returned_us, device_us) / launches;
    if (self->count < MOST_SAMPLES) {
        self->left_running += left_running;
        self->launch_us[self->count] = when.returned_us / launches;
        self->device_us[self->count++] = device_us / launches;
    }
    return ASSAY_OK;
}

assay_status call_timer_calibrate(call_timer *self, int most, int *launches, assay_error *error) {
    for (*launches = 1;;) {
        double time_us;
        for (int run = 0; run < 2; run++)
            TRY(call_timer_run(self, *launches, &time_us, error));
        int wanted = sampling_launches(*launches, time_us, most);
        if (wanted == *launches)
            return ASSAY_OK;
        *launches = wanted;
    }
}

call_times call_timer_medians(const call_timer *self) {
    if (self->count == 0)
        return (call_times){0};
    return (call_times){
        .launch_us = estimate_median(self->launch_us, self->count).median,
        .device_us = estimate_median(self->device_us, self->count).median,
        .left_running = 2 * self->left_running > self->count,
    };
}
