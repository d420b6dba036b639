// Timing a task's function in turns with its reference. Every call gets inputs from the problem's
// generator that no call has had, so whatever remembers a result gains nothing by it.
#include "base/clock.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "harness/check/checker.h"
#include "harness/task/parts.h"

typedef enum side { SIDE_FUNCTION, SIDE_REFERENCE, SIDE_COUNT } side;

// The most that drawing a sample's inputs may take, unless it has only one call.
#define DRAWING_US 20000.0

enum { NO_LAUNCH = -1 };

typedef struct contest {
    task *task;
    call_timer timers[SIDE_COUNT];
    subject subjects[SIDE_COUNT];
    timing timings[SIDE_COUNT];
    int kept; // the launch whose inputs and results Python keeps, to be judged
} contest;

static assay_status stage(const call_timer *timer, int launches, assay_error *error) {
    contest *self = timer->user;
    json_t *arguments =
        json_pack("{sb si sI si}", "is_reference", timer == &self->timers[SIDE_REFERENCE],
                  "launches", launches, "seed", task_next_seed(self->task), "kept", self->kept);
    return bridge_ask(timer->bridge, "stage", arguments, error);
}

static assay_status count_launches(contest *self, int *most, assay_error *error) {
    const runner *runner = self->task->runner;
    const assay_device_info *info = &runner->device->info;
    double start_us = 0;
    for (int run = 0; run < 2; run++) {
        start_us = clock_us();
        TRY(stage(&self->timers[SIDE_FUNCTION], 1, error));
    }
    double drawn = DRAWING_US / (clock_us() - start_us);
    double room = runner->timer.hot ? (double)info->cache_bytes / 4
                  : info->is_gpu    ? (double)info->memory_bytes / 16
                                    : 64.0 * MIB;
    double fitting = room / fmax(self->task->outcome->bytes, 1);
    *most = (int)fmax(fmin(fmin(drawn, fitting), MOST_LAUNCHES), 1);
    return ASSAY_OK;
}

static assay_status sample(void *user, int index, double *device_us, double *host_us,
                           assay_error *error) {
    contest *self = user;
    TRY(call_timer_sample(&self->timers[index], self->timings[index].launches, device_us, error));
    *host_us = *device_us;
    return ASSAY_OK;
}

// One more sample, which the function cannot tell from the others, and one of its calls.
static assay_status recheck(contest *self, assay_error *error) {
    task *task = self->task;
    int launches = self->timings[SIDE_FUNCTION].launches;
    self->kept = (int)(task_next_seed(task) % launches);
    TRY(call_timer_run(&self->timers[SIDE_FUNCTION], launches, &(double){0}, error));
    TRY(bridge_ask(task->python, "take_kept", json_object(), error));
    TRY(bridge_ask(task->python, "call_reference", json_object(), error));
    return task_judge(task, INPUTS_OWN, error);
}

static assay_status time_both(contest *self, assay_error *error) {
    task *task = self->task;
    int most;
    TRY(count_launches(self, &most, error));
    for (side each = 0; each < SIDE_COUNT; each++) {
        timing *timing = &self->timings[each];
        TRY(call_timer_calibrate(&self->timers[each], most, &timing->launches, error));
        timing->copies = timing->launches;
    }
    const sampling turns = {
        .device = task->runner->device,
        .seconds = task->runner->timer.seconds,
        .subjects = self->subjects,
        .timings = self->timings,
        .count = SIDE_COUNT,
        .sample = sample,
        .user = self,
    };
    TRY(sampling_run(&turns, error));
    for (side each = 0; each < SIDE_COUNT; each++) {
        const verdict *found = &self->subjects[each].verdict;
        if (found->fault)
            verdict_fail(&task->subject.verdict, found->fault, "%s", found->message);
    }
    return task->subject.verdict.fault ? ASSAY_OK : recheck(self, error);
}

assay_status task_time(task *self, assay_error *error) {
    if (self->python->is_interpreted) {
        bridge_note(self->python, INTERPRETED_NOTE);
        return ASSAY_OK;
    }
    contest both = {.task = self, .kept = NO_LAUNCH};
    for (side each = 0; each < SIDE_COUNT; each++) {
        both.subjects[each] = self->subject;
        both.timers[each] = (call_timer){
            .device = self->runner->device,
            .bridge = self->python,
            .eviction = self->runner->timer.hot ? (probe_range){0} : self->runner->limits.eviction,
            .stage = stage,
            .user = &both,
        };
    }
    assay_status status = time_both(&both, error);
    if (status == ASSAY_ERROR_MEMORY) {
        bridge_note(self->python, "not timed, since that did not fit in memory");
        return ASSAY_OK;
    }
    TRY(subject_absorb(&self->subject, status, error));
    self->subject.verdict.after_timing = self->subject.verdict.fault != FAULT_NONE;
    self->outcome->timing = both.timings[SIDE_FUNCTION];
    self->outcome->timing.calls = call_timer_medians(&both.timers[SIDE_FUNCTION]);
    self->outcome->reference_us = both.timings[SIDE_REFERENCE].time_us.median;
    return ASSAY_OK;
}
