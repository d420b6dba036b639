#include "harness/kernel_file/hints.h"

#include <stddef.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/sizes.h"
#include "harness/check/checker.h"

// A copy of a case's kernel, whose source may be changed. Its parts point to each other.
typedef struct experiment {
    const kernel_case *kernel;
    const language_hints *hints;
    team *team;
    uint64_t seed;
    pattern pattern;
    expansion source;
    custom_launch launches[KERNEL_MAX_ENTRIES];
    dispatch dispatches[KERNEL_MAX_ENTRIES];
    plan plan;
    variant variant;
} experiment;

static void fill_scratch(const variant *variant, uint8_t *scratch) {
    const experiment *self = (const void *)((const char *)variant - offsetof(experiment, variant));
    self->kernel->variant.launches.fill_scratch(&self->kernel->variant, scratch);
}

static void begin(experiment *self) {
    const kernel_case *kernel = self->kernel;
    text_free(&self->source.text);
    self->source = kernel->source;
    self->source.text = (text){0};
    text_add(&self->source.text, "%s", text_string(&kernel->source.text));
    memcpy(self->launches, kernel->launches, sizeof self->launches);
    self->plan = kernel->plan;
    self->plan.borrowed = self->dispatches;
    self->variant = kernel->variant;
    self->variant.launches.plan = &self->plan;
    self->variant.launches.watched = NULL;
    self->variant.launches.fill_scratch =
        kernel->variant.launches.fill_scratch ? fill_scratch : NULL;
}

// Runs the copy once, on the inputs that the kernel failed on. It is judged if `verdict` is not
// NULL, and otherwise the first word after the case's own scratch is read.
static assay_status run_on(experiment *self, checker *checker, rig *rig, assay_batch *batch,
                           verdict *verdict, uint32_t *word, assay_error *error) {
    const kernel_case *kernel = self->kernel;
    for (int i = 0; i < kernel->launch_count; i++) {
        self->launches[i].source = &self->source;
        self->dispatches[i] = custom_dispatch(&self->launches[i]);
    }
    TRY(checker_new(checker, kernel->host->device, self->team, &kernel->test_case, self->seed,
                    error));
    trial_draw(&checker->trial, self->pattern, self->seed);
    TRY(rig_new(rig, checker->device, &checker->layout, 1, true, error));
    for (int i = 0; i < OP_MAX_OPERANDS; i++)
        TRY(rig_load(rig, &checker->trial, i, error));
    op_call call = rig_call(rig, 0);
    TRY(batch_add_call(batch, &call, &self->variant));
    TRY(batch_run(batch, error));
    probe_range scratch = batch_last_scratch(batch);
    if (!verdict)
        return assay_buffer_read(scratch.buffer,
                                 (size_t)(scratch.offset + kernel->plan.scratch_bytes), word,
                                 sizeof *word, error);
    subject subject = {.kind = SUBJECT_KERNEL, .variant = &self->variant};
    subject = checker_admit(checker, subject, false);
    TRY(checker_judge_copy(checker, rig, 0, &subject, error));
    *verdict = subject.verdict;
    return ASSAY_OK;
}

// An experiment that cannot be run shows nothing.
static bool run(experiment *self, verdict *verdict, uint32_t *word) {
    checker checker = {0};
    rig rig = {0};
    assay_batch *batch = batch_new(self->kernel->host->device, LAUNCH_DIRECT);
    assay_error error;
    bool ran = !self->source.text.failed &&
               run_on(self, &checker, &rig, batch, verdict, word, &error) == ASSAY_OK;
    assay_batch_free(batch);
    rig_free(&rig);
    checker_free(&checker);
    return ran;
}

// ---- The limit on loops ----

typedef enum loops_end { LOOPS_UNKNOWN, LOOPS_COMPLETE, LOOPS_CUT } loops_end;

static loops_end try_loops(experiment *self, int unrolling) {
    begin(self);
    text *code = &self->source.text;
    custom_argument added = {
        .home = CUSTOM_SCRATCH,
        .offset = self->plan.scratch_bytes,
        .bytes = 2 * sizeof(uint32_t),
    };
    if ((unrolling > 1 && self->hints->unroll_loops(code, unrolling, NULL) != ASSAY_OK) ||
        self->hints->report_cut_loops(code, &added, NULL) != ASSAY_OK)
        return LOOPS_UNKNOWN;
    for (custom_launch *next = self->launches; next < self->launches + self->kernel->launch_count;
         next++) {
        if (next->argument_count == CUSTOM_MAX_ARGUMENTS)
            return LOOPS_UNKNOWN;
        next->arguments[next->argument_count++] = added;
    }
    self->plan.scratch_bytes += SCRATCH_ALIGNMENT;
    uint32_t report = 0;
    return !run(self, NULL, &report) ? LOOPS_UNKNOWN : report ? LOOPS_COMPLETE : LOOPS_CUT;
}

// How often to repeat the loops' bodies: 1 if they were never cut, and 0 if nothing helps. A loop
// that never ends takes longer with each try, so a slow try is the last.
static int find_unrolling(experiment *self) {
    enum { STEP = 8, MOST = 64 };
    const double slow_us = 3e6;
    if (!self->hints->has_loops(text_string(&self->kernel->source.text)) ||
        try_loops(self, 1) != LOOPS_CUT)
        return 1;
    for (int times = STEP; times <= MOST && !self->kernel->is_unrolled; times *= STEP) {
        double start_us = clock_us();
        loops_end end = try_loops(self, times);
        if (end == LOOPS_COMPLETE)
            return times;
        if (end == LOOPS_UNKNOWN || clock_us() - start_us > slow_us)
            break;
    }
    return 0;
}

static bool unroll(kernel_case *self, int times) {
    const language_hints *hints = self->file->language->hints;
    self->is_unrolled = true;
    bool done = hints->unroll_loops(&self->source.text, times, NULL) == ASSAY_OK &&
                hints->unroll_loops(&self->watched.source.text, times, NULL) == ASSAY_OK;
    plan_dispatches(self);
    return done;
}

static void blame_loops(const kernel_case *self, verdict *failed) {
    *failed = (verdict){.pattern = failed->pattern};
    verdict_fail(failed, FAULT_DID_NOT_RUN,
                 "this software driver ends a thread's loops after %lld rounds in all, and it "
                 "ended this kernel's, so the result says nothing. Unless a loop never ends, use a "
                 "smaller case or a GPU",
                 (long long)self->host->device->capabilities.loop_limit);
}

// ---- The size of subgroups ----

static int replace_size(experiment *self, int assumed, int actual) {
    begin(self);
    return self->hints->replace_subgroup_size(&self->source.text, assumed, actual);
}

static void look_at_subgroups(experiment *self, verdict *failed) {
    static const int usual_sizes[] = {32, 64, 16};
    const kernel_case *kernel = self->kernel;
    int actual = kernel->host->subgroup_size;
    if (!actual || !self->hints->uses_subgroups(text_string(&kernel->source.text)))
        return;
    words guess = {""};
    for (int i = 0; i < COUNT_OF(usual_sizes); i++) {
        int line = usual_sizes[i] == actual ? 0 : replace_size(self, usual_sizes[i], actual);
        if (!line)
            continue;
        line = expansion_origin(&kernel->source, line).number;
        verdict changed = {0};
        if (run(self, &changed, NULL) && !changed.fault) {
            string_append(failed->message, sizeof failed->message,
                          "; it assumes subgroups of %d, and this device's have %d: it is right "
                          "here with %d in place of the %d, first on line %d",
                          usual_sizes[i], actual, actual, usual_sizes[i], line);
            return;
        }
        if (!*guess.string)
            string_append(guess.string, sizeof guess.string, "; does line %d assume %d?", line,
                          usual_sizes[i]);
    }
    if (!strstr(kernel->file->source, "subgroup_size"))
        string_append(failed->message, sizeof failed->message,
                      "; it never asks for the subgroup size, which is %d on this device%s", actual,
                      guess.string);
}

bool kernel_case_explain(kernel_case *self, team *team, uint64_t seed, verdict *verdict) {
    const language_hints *hints = self->file->language->hints;
    if (!hints || !verdict->fault || verdict->fault == FAULT_DID_NOT_RUN ||
        verdict->fault == FAULT_UNCHECKABLE)
        return false;
    experiment *copy = calloc(1, sizeof *copy);
    if (!copy)
        return false;
    copy->kernel = self;
    copy->hints = hints;
    copy->team = team;
    copy->seed = verdict->after_timing ? ~seed : seed;
    copy->pattern = verdict->pattern;
    int times = self->host->device->capabilities.loop_limit ? find_unrolling(copy) : 1;
    if (times == 1)
        look_at_subgroups(copy, verdict);
    text_free(&copy->source.text);
    free(copy);
    if (times > 1 && unroll(self, times))
        return true;
    if (times != 1)
        blame_loops(self, verdict);
    return false;
}
