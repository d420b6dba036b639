// From a session's results, which point into its device and its cases, to plain data.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/session/session.h"

static void *keep_array(saved_run *run, const void *array, int count, size_t element_bytes) {
    void *copy = saved_allocate(run, (size_t)count, element_bytes);
    return copy ? memcpy(copy, array, (size_t)count * element_bytes) : NULL;
}

// Frees the text.
static const char *keep_text(saved_run *run, text *contents) {
    run->is_out_of_memory |= contents->failed;
    const char *kept = saved_keep(run, text_string(contents));
    text_free(contents);
    return kept;
}

static void save_case(saved_run *run, const test_case *test_case, saved_result *target) {
    text label = {0};
    case_describe(test_case, &label);
    target->label = keep_text(run, &label);
    setting settings[CASE_MAX_SETTINGS];
    int count = case_settings(test_case, settings);
    target->settings = saved_allocate(run, (size_t)count, sizeof *target->settings);
    for (int i = 0; i < count && target->settings; i++)
        target->settings[target->setting_count++] = (saved_setting){
            .name = saved_keep(run, settings[i].name),
            .value = saved_keep(run, settings[i].value),
            .number = settings[i].is_number ? strtod(settings[i].value, NULL) : NAN,
            .is_literal = settings[i].is_number,
            .is_default = settings[i].is_default,
        };
}

static void save_tune_names(saved_run *run, const kernel_point *point, saved_result *target) {
    target->tune_names = (const char **)saved_allocate(run, (size_t)point->count, sizeof(char *));
    for (int i = 0; i < point->count && target->tune_names; i++)
        if (point->tuned >> i & 1)
            target->tune_names[target->tune_name_count++] =
                saved_keep(run, point->variables[i].name);
}

static saved_failure save_failure(const session *self, saved_run *run, const result *result) {
    const verdict *verdict = &result->subject.verdict;
    const culprit *culprit = &verdict->culprit;
    text replay = {0};
    replay_command(self, result, &replay);
    return (saved_failure){
        .kind = fault_name(verdict->fault),
        .message = saved_keep(run, verdict->message),
        .pattern = pattern_names[verdict->pattern],
        .replay = keep_text(run, &replay),
        .count = verdict->count,
        .has_culprit = culprit->operand != NULL,
        .operand = saved_keep(run, culprit->operand ? culprit->operand : ""),
        .index = keep_array(run, culprit->index, culprit->rank, sizeof *culprit->index),
        .rank = culprit->rank,
        .got = culprit->got,
        .expected = culprit->expected,
        .bound = culprit->bound,
    };
}

static const assay_dispatch_info *save_dispatches(saved_run *run, const timing *timing) {
    assay_dispatch_info *copies =
        keep_array(run, timing->dispatches, timing->dispatch_count, sizeof *copies);
    for (int i = 0; i < timing->dispatch_count && copies; i++) {
        copies[i].op = saved_keep(run, copies[i].op);
        copies[i].variant = saved_keep(run, copies[i].variant);
        copies[i].kernel = saved_keep(run, copies[i].kernel);
    }
    return copies;
}

static void save_timing(const session *self, saved_run *run, const result *result,
                        saved_result *target) {
    const timing *timing = result->timing;
    target->is_timed = true;
    target->time_us = timing->time_us;
    target->samples_us = keep_array(run, timing->samples_us, timing->sample_count, sizeof(double));
    target->sample_count = timing->sample_count;
    target->dispatches = save_dispatches(run, timing);
    target->dispatch_count = timing->dispatch_count;
    target->bytes = result->bytes;
    target->flops = result->flops;
    target->gb_per_s = result_gb_per_s(result);
    target->tflop_per_s = result_tflop_per_s(result);
    target->of_limit = result_of_limit(result);
    target->limit = result->limit.name;
    target->timer = timing->host_clock ? "host" : "device";
    target->is_above_limit = result_is_suspect(result, &self->runner);
    target->launch_us = timing->calls.launch_us;
    target->device_us = timing->calls.device_us;
    target->is_host_limited = call_times_host_limits(&timing->calls);
    target->left_running = timing->calls.left_running;
    target->launches = timing->launches;
    target->copies = timing->copies;
    target->core_mhz = timing->clocks.core_mhz;
    target->memory_mhz = timing->clocks.memory_mhz;
}

static void save_task(saved_run *run, const result *result, saved_result *target) {
    const their_verdict *theirs = &result->task->theirs;
    target->has_theirs = theirs->status != THEIRS_UNKNOWN;
    target->theirs = (saved_verdict){
        .benchmark = saved_keep(run, theirs->benchmark),
        .status = theirs->status == THEIRS_PASS ? SAVED_PASS : SAVED_FAIL,
        .message = saved_keep(run, theirs->message),
    };
    target->has_reference = result->timing != NULL;
    target->reference_us = result->task->reference_us;
    target->speed_up = result->timing ? target->reference_us / result->timing->time_us.median : 0;
}

static void save_result(const session *self, saved_run *run, const result *result,
                        saved_result *target) {
    const subject *subject = &result->subject;
    const verdict *verdict = &subject->verdict;
    *target = (saved_result){
        .op = saved_keep(run, result->test_case.op->name),
        .variant = saved_keep(run, subject->variant->name),
        .status = subject->refusal ? SAVED_SKIP
                  : verdict->fault ? SAVED_FAIL
                                   : SAVED_PASS,
        .reason = saved_keep(run, subject->refusal ? subject->refusal : ""),
        .is_choice = result->is_choice,
        .is_tuned = result->is_tuned,
        .is_excused = result->is_excused,
        .summed = result->summed,
        .is_judged = verdict->patterns_judged > 0,
        .worst_error = verdict->worst_error,
        .mean_error = verdict->mean_error,
        .of_bound = verdict->worst_share,
        .judging = result_judging(result),
        .has_failure = verdict->fault != FAULT_NONE,
        .is_kernel_file = subject->kind == SUBJECT_KERNEL,
    };
    target->judging.notes = saved_keep(run, verdict->notes);
    save_case(run, &result->test_case, target);
    if (result->task)
        save_task(run, result, target);
    const kernel_case *kernel = session_kernel(self, &result->test_case);
    if (kernel)
        save_tune_names(run, &kernel->point, target);
    if (target->has_failure)
        target->failure = save_failure(self, run, result);
    target->note = target->has_failure ? target->failure.message : target->reason;
    if (result->timing)
        save_timing(self, run, result, target);
}

static saved_phase save_phase(saved_run *run, const model_phase *phase, const result *result) {
    saved_kernel_time *kernels = saved_allocate(run, (size_t)phase->kernel_count, sizeof *kernels);
    for (int i = 0; i < phase->kernel_count && kernels; i++)
        kernels[i] = (saved_kernel_time){
            .step = saved_keep(run, phase->kernels[i].step),
            .variant = saved_keep(run, phase->kernels[i].variant),
            .launches = phase->kernels[i].launches,
            .time_us = phase->kernels[i].time_us,
        };
    return (saved_phase){
        .is_timed = true,
        .tokens_per_s = phase->tokens_per_s,
        .of_limit = result_of_limit(result),
        .kernels = kernels,
        .kernel_count = phase->kernel_count,
    };
}

// A phase that failed its check has no figures.
static void save_model(const session *self, saved_run *run) {
    const model_bench *model = self->model;
    run->has_model = true;
    run->model = (saved_model){
        .path = saved_keep(run, self->model_path),
        .architecture = saved_keep(run, model->info.architecture),
        .types = saved_keep(run, model->info.types),
        .parameters = model->info.parameters,
        .weight_bytes = model->info.weight_bytes,
    };
    saved_phase *phases[PHASE_COUNT] = {
        [PHASE_PREFILL] = &run->model.prefill, [PHASE_DECODE] = &run->model.decode};
    for (int i = 0; i < self->result_count && i < PHASE_COUNT; i++)
        if (self->results[i].timing)
            *phases[i] = save_phase(run, &model->phases[i], &self->results[i]);
}

static void save_device(const runner *runner, saved_run *run) {
    const assay_device_info *info = &runner->device->info;
    run->backend = saved_keep(run, info->backend);
    run->device = saved_keep(run, info->name);
    run->device_id = saved_keep(run, info->id);
    run->details = saved_keep(run, info->details);
    run->compute_units = info->compute_units;
    run->memory_bytes = (int64_t)info->memory_bytes;
    run->cache_bytes = (int64_t)info->cache_bytes;
    run->dependent_launch = runner->device->capabilities.dependent_launch;
    run->has_limits = runner->mode == RUN_BENCH;
    run->read_gb_per_s = runner->limits.read_gb_per_s;
    run->f32_tflop_per_s = runner->limits.f32_tflop_per_s;
    run->tensor_tflop_per_s = runner->limits.tensor_tflop_per_s;
    run->int8_top_per_s = runner->limits.int8_top_per_s;
    run->f8_tflop_per_s = runner->limits.f8_tflop_per_s;
    run->launch_us = runner->limits.launch_us;
}

assay_status session_save(const session *self, saved_run *run, assay_error *error) {
    *run = (saved_run){
        .path = "this run",
        .schema = RESULTS_SCHEMA,
        .version = assay_version(),
        .seed = (int64_t)self->runner.seed,
        .hot = self->runner.timer.hot,
        .startup = session_startup(self),
        .is_incomplete = self->is_incomplete,
    };
    save_device(&self->runner, run);
    const word_list *inputs = &self->options.inputs;
    run->inputs = (const char **)saved_allocate(run, (size_t)inputs->count, sizeof(char *));
    for (int i = 0; i < inputs->count && run->inputs; i++)
        run->inputs[run->input_count++] = saved_keep(run, inputs->words[i]);
    run->results = saved_allocate(run, (size_t)self->result_count, sizeof *run->results);
    for (int i = 0; i < self->result_count && run->results; i++)
        save_result(self, run, &self->results[i], &run->results[run->result_count++]);
    if (self->model)
        save_model(self, run);
    return run->is_out_of_memory ? FAIL_NO_MEMORY(error) : ASSAY_OK;
}
