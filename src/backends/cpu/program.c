// Running a program. The team is woken once for all of it, and a dispatch begins when the one
// before it is done. What is `prepared` is only room for the times: the whole program's, then each
// stage's.
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/cpu.h"
#include "base/clock.h"

// Only member 0, which is the calling thread, keeps time.
typedef struct stopwatch {
    double *times_us;
    int stage; // counted from 1; 0 before the first mark
    double started_us;
} stopwatch;

static void stopwatch_lap(stopwatch *self) {
    double now_us = clock_us();
    self->times_us[0] += now_us - self->started_us;
    if (self->stage)
        self->times_us[self->stage] += now_us - self->started_us;
    self->started_us = now_us;
}

static void stopwatch_begin_step(stopwatch *self, const step *next) {
    if (!next->begins_stage)
        return;
    stopwatch_lap(self);
    self->stage++;
}

// Consecutive steps, none of which is a peer's.
typedef struct stretch {
    const program *program;
    const step *begin, *end;
    stopwatch *watch;
} stretch;

typedef struct launch {
    host_kernel *function;
    host_task task;
} launch;

static void run_groups(void *context, int64_t begin, int64_t end, int member) {
    (void)member;
    const launch *self = context;
    self->function(&self->task, begin, end);
}

static void run_step(const program *program, const step *step, int member) {
    const cpu_device *device = program->device->state;
    host_task task = {
        .problem = &step->problem,
        .scratch = program->scratch ? host_pointer(program->scratch->address) : NULL,
        .workspace = device->workspaces + member * CPU_WORKSPACE_BYTES,
        .clamped = program->clamped ? host_pointer(program->clamped->address) : NULL,
    };
    for (int i = 0; i < step->plan.dispatch_count; i++) {
        const dispatch *next = &step->plan.dispatches[i];
        task.context = next->context;
        if (next->threads > 1) { // its groups are for every member, instead of for any one
            next->function(&task, 0, next->groups);
            team_meet(device->team, member);
        } else {
            team_share(device->team, member, next->groups, run_groups,
                       &(launch){next->function, task});
        }
    }
}

static void run_stretch(void *context, int member) {
    const stretch *self = context;
    const cpu_device *device = self->program->device->state;
    // The clock starts once every member is awake, and before any has begun.
    team_meet(device->team, member);
    if (member == 0)
        self->watch->started_us = clock_us();
    team_meet(device->team, member);
    for (const step *next = self->begin; next < self->end; next++) {
        if (member == 0)
            stopwatch_begin_step(self->watch, next);
        if (next->begins_stage) // or the others could do its work while member 0 is not running
            team_meet(device->team, member);
        run_step(self->program, next, member);
    }
    if (member == 0)
        stopwatch_lap(self->watch);
}

// A peer has threads of its own, which a waiting team would compete with.
static assay_status run_peer(const step *step, stopwatch *watch, assay_error *error) {
    watch->started_us = clock_us();
    stopwatch_begin_step(watch, step);
    TRY(step->variant->call(step->variant, &step->problem, NULL, error));
    stopwatch_lap(watch);
    return ASSAY_OK;
}

static size_t times_bytes(const program *program) {
    return ((size_t)program->stage_count + 1) * sizeof(double);
}

assay_status cpu_prepare(program *program, assay_error *error) {
    program->prepared = malloc(times_bytes(program));
    return program->prepared ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

assay_status cpu_submit(program *program, assay_error *error) {
    const cpu_device *device = program->device->state;
    stopwatch watch = {.times_us = memset(program->prepared, 0, times_bytes(program))};
    const step *steps = program->steps;
    for (int next = 0; next < program->step_count;) {
        int first = next;
        while (next < program->step_count && steps[next].variant->form != VARIANT_CALLS)
            next++;
        if (next > first)
            team_run(device->team, run_stretch,
                     &(stretch){program, steps + first, steps + next, &watch});
        else
            TRY(run_peer(&steps[next++], &watch, error));
    }
    return ASSAY_OK;
}

assay_status cpu_wait(program *program, double *times_us, assay_error *error) {
    (void)error;
    if (times_us)
        memcpy(times_us, program->prepared, times_bytes(program));
    return ASSAY_OK;
}

void cpu_discard(program *program) {
    free(program->prepared);
}
