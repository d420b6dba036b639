// Results as JSON. docs/command.md describes the fields; none is ever removed or renamed.
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/results/saved.h"
#include "session.h"

// JSON has no NaN or infinity.
static json_t *number(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

// Reals are written with nine digits, and a 32-bit integer may have ten.
static json_t *tensor_value(double value) {
    bool is_long = fabs(value) >= 1e9 && fabs(value) <= UINT32_MAX && value == trunc(value);
    return is_long ? json_integer((json_int_t)value) : number(value);
}

// Paths are bytes, and JSON is UTF-8: if a string is not, all that is past ASCII becomes "?".
static json_t *string(const char *bytes) {
    json_t *valid = json_string(bytes);
    char *copy = valid ? NULL : strdup(bytes);
    if (!copy)
        return valid;
    for (char *c = copy; *c; c++)
        if (*c & 0x80)
            *c = '?';
    valid = json_string(copy);
    free(copy);
    return valid;
}

static json_t *case_object(const test_case *test_case) {
    setting settings[CASE_MAX_SETTINGS];
    int count = case_settings(test_case, settings);
    json_t *object = json_object();
    for (int i = 0; i < count; i++)
        json_object_set_new(object, settings[i].name,
                            settings[i].is_number
                                ? json_loads(settings[i].value, JSON_DECODE_ANY, NULL)
                                : string(settings[i].value));
    return object;
}

static json_t *failure_object(const session *self, const result *result) {
    const verdict *verdict = &result->subject.verdict;
    const culprit *culprit = &verdict->culprit;
    text replay = {0};
    replay_command(self, result, &replay);
    json_t *object =
        json_pack("{ss so sI ss so}", "kind", fault_name(verdict->fault), "message",
                  string(verdict->message), "count", (json_int_t)verdict->count, "data",
                  pattern_names[verdict->pattern], "replay", string(text_string(&replay)));
    text_free(&replay);
    if (culprit->operand) {
        json_t *index = json_array();
        for (int axis = 0; axis < culprit->rank; axis++)
            json_array_append_new(index, json_integer(culprit->index[axis]));
        json_object_update_new(object, json_pack("{ss so so so so}", "operand", culprit->operand,
                                                 "index", index, "got", tensor_value(culprit->got),
                                                 "expected", tensor_value(culprit->expected),
                                                 "bound", number(culprit->bound)));
    }
    return object;
}

static json_t *dispatch_array(const timing *timing) {
    json_t *array = json_array();
    for (int i = 0; i < timing->dispatch_count; i++) {
        const assay_dispatch_info *next = &timing->dispatches[i];
        // clang-format off
        json_array_append_new(array, json_pack("{ss so so sI si si si si si si}",
            "op", next->op,
            "variant", string(next->variant),
            "kernel", string(next->kernel),
            "groups", (json_int_t)next->groups,
            "threads", next->threads,
            "max_threads", next->max_threads,
            "subgroup_width", next->subgroup_width,
            "static_shared_bytes", next->static_shared_bytes,
            "dynamic_shared_bytes", next->dynamic_shared_bytes,
            "registers", next->registers));
        // clang-format on
    }
    return array;
}

static json_t *timing_fields(const session *self, const result *result) {
    const timing *timing = result->timing;
    json_t *samples = json_array();
    for (int i = 0; i < timing->sample_count; i++)
        json_array_append_new(samples, number(timing->samples_us[i]));
    // clang-format off
    return json_pack("{s{so so so} so so so ss sb so so so si si ss so s{si si}}",
        "time_us", "median", number(timing->time_us.median),
                   "low", number(timing->time_us.low),
                   "high", number(timing->time_us.high),
        "gb_per_s", number(result_gb_per_s(result)),
        "tflop_per_s", number(result_tflop_per_s(result)),
        "of_limit", number(result_of_limit(result)),
        "limit", result->limit.name,
        "above_limit", result_is_suspect(result, &self->runner),
        "bytes", number(result->bytes),
        "flops", number(result->flops),
        "samples_us", samples,
        "launches", timing->launches,
        "copies", timing->copies,
        "timer", timing->host_clock ? "host" : "device",
        "dispatches", dispatch_array(timing),
        "clocks_mhz", "core", timing->clocks.core_mhz,
                      "memory", timing->clocks.memory_mhz);
    // clang-format on
}

// The settings of a kernel file's case that come from its `tune` lines.
static json_t *tune_names(const kernel_point *point) {
    json_t *names = json_array();
    for (int i = 0; i < point->count; i++)
        if (point->tuned >> i & 1)
            json_array_append_new(names, json_string(point->variables[i].name));
    return names;
}

static json_t *result_object(const session *self, const result *result) {
    const subject *subject = &result->subject;
    const verdict *verdict = &subject->verdict;
    json_t *object =
        json_pack("{ss so so ss sb}", "op", result->test_case.op->name, "variant",
                  string(subject->variant->name), "case", case_object(&result->test_case), "status",
                  result_status(result), "chosen", result->is_choice);
    if (result->is_tuned)
        json_object_set_new(object, "tuned", json_true());
    const kernel_case *kernel = session_kernel(self, &result->test_case);
    if (kernel && kernel->point.tuned)
        json_object_set_new(object, "tune_names", tune_names(&kernel->point));
    if (subject->refusal)
        json_object_set_new(object, "reason", string(subject->refusal));
    if (verdict->patterns_judged > 0)
        json_object_set_new(object, "error",
                            json_pack("{so so so}", "worst", number(verdict->worst_error), "mean",
                                      number(verdict->mean_error), "of_bound",
                                      number(verdict->worst_share)));
    const arithmetic *declared = &subject->variant->arithmetic;
    if (declared->has_tolerance)
        json_object_set_new(object, "tolerance",
                            json_pack("{so so}", "atol", number(declared->absolute_tolerance),
                                      "rtol", number(declared->relative_tolerance)));
    if (verdict->had_one_input)
        json_object_set_new(object, "one_input", json_true());
    if (verdict->fault)
        json_object_set_new(object, "failure", failure_object(self, result));
    if (result->is_excused)
        json_object_set_new(object, "known_failure", json_true());
    if (result->summed)
        json_object_set_new(object, "sum_of", json_integer(result->summed));
    if (result->timing)
        json_object_update_new(object, timing_fields(self, result));
    return object;
}

static json_t *device_object(const runner *runner) {
    const assay_device_info *info = &runner->device->info;
    const device_limits *limits = &runner->limits;
    // clang-format off
    json_t *object = json_pack("{ss so ss so si sI sI sb}",
        "backend", info->backend,
        "name", string(info->name),
        "id", info->id,
        "details", string(info->details),
        "compute_units", info->compute_units,
        "memory_bytes", (json_int_t)info->memory_bytes,
        "cache_bytes", (json_int_t)info->cache_bytes,
        "dependent_launch", runner->device->capabilities.dependent_launch);
    if (runner->mode == RUN_BENCH)
        json_object_set_new(object, "limits", json_pack("{so so so so so}",
            "read_gb_per_s", number(limits->read_gb_per_s),
            "f32_tflop_per_s", number(limits->f32_tflop_per_s),
            "tensor_tflop_per_s", number(limits->tensor_tflop_per_s),
            "int8_top_per_s", number(limits->int8_top_per_s),
            "launch_us", number(limits->launch_us)));
    // clang-format on
    return object;
}

static json_t *startup_object(assay_device_profile spent) {
    // clang-format off
    return json_pack("{so so sI so so si si}",
        "open_us", number(spent.open_us),
        "assemble_us", number(spent.assemble_us),
        "source_bytes", (json_int_t)spent.source_bytes,
        "compile_us", number(spent.compile_us),
        "pipeline_us", number(spent.pipeline_us),
        "kernels", spent.kernels,
        "cache_hits", spent.cache_hits);
    // clang-format on
}

static json_t *kernel_array(const model_phase *phase) {
    json_t *array = json_array();
    for (const kernel_time *next = phase->kernels; next < phase->kernels + phase->kernel_count;
         next++)
        json_array_append_new(array, json_pack("{ss ss si so}", "step", next->step, "variant",
                                               next->variant, "launches", next->launches, "time_us",
                                               number(next->time_us)));
    return array;
}

// A phase that failed its check has no figures.
static json_t *model_object(const session *self) {
    const model_bench *model = self->model;
    // clang-format off
    json_t *object = json_pack("{so ss ss sI sI}",
        "path", string(self->options->model),
        "architecture", model->info.architecture,
        "types", model->info.types,
        "parameters", (json_int_t)model->info.parameters,
        "weight_bytes", (json_int_t)model->info.weight_bytes);
    // clang-format on
    static const char *const keys[PHASE_COUNT][3] = {
        {"prefill_tok_per_s", "prefill_of_limit", "prefill_kernels"},
        {"decode_tok_per_s", "decode_of_limit", "decode_kernels"}};
    for (int i = 0; i < self->result_count; i++)
        if (self->results[i].timing)
            json_object_update_new(
                object, json_pack("{so so so}", keys[i][0], number(model->phases[i].tokens_per_s),
                                  keys[i][1], number(result_of_limit(&self->results[i])),
                                  keys[i][2], kernel_array(&model->phases[i])));
    return object;
}

void results_as_json(const session *self, text *out) {
    json_t *results = json_array(), *inputs = json_array();
    for (int i = 0; i < self->result_count; i++)
        out->failed |= json_array_append_new(results, result_object(self, &self->results[i])) != 0;
    for (int i = 0; i < self->options->inputs.count; i++)
        out->failed |= json_array_append_new(inputs, string(self->options->inputs.words[i])) != 0;
    json_t *root =
        json_pack("{si ss so sI sb so so so}", "schema", RESULTS_SCHEMA, "assay", assay_version(),
                  "device", device_object(&self->runner), "seed", (json_int_t)self->runner.seed,
                  "hot", self->runner.timer.hot, "inputs", inputs, "startup",
                  startup_object(session_startup(self)), "results", results);
    if (self->is_incomplete)
        out->failed |= json_object_set_new(root, "incomplete", json_true()) != 0;
    if (self->model)
        out->failed |= json_object_set_new(root, "model", model_object(self)) != 0;
    char *dumped = json_dumps(root, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    out->failed |= !dumped;
    text_add(out, "%s\n", dumped ? dumped : "");
    free(dumped);
    json_decref(root);
}
