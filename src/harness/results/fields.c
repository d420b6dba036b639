// In the order in which they are written. docs/command.md describes them; none is ever removed or
// renamed.
#include "harness/results/fields.h"

#include <stddef.h>

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types and members
#define TYPE_OF(value) _Generic((value), const char *: FIELD_TEXT, bool: FIELD_FLAG, \
                                int: FIELD_INT, int64_t: FIELD_INT64, double: FIELD_REAL)

// Each of these is for a member of the struct that OWNER names at the time.
#define VALUE(key, member, ...) \
    {.name = key, .type = TYPE_OF(((OWNER *)0)->member), .offset = offsetof(OWNER, member), __VA_ARGS__}
#define FIELD(key, member) VALUE(key, member, .rules = 0)
#define FIELD_WITH(key, member, its_rules) VALUE(key, member, .rules = its_rules)
#define FIGURE(key, member) VALUE(key, member, .rules = FIELD_FIGURE)
#define OBJECT(key, fields, its_rules) \
    {.name = key, .type = FIELD_OBJECT, .rules = its_rules, .members = fields}
#define OBJECT_IF(key, flag, fields) \
    {.name = key, .type = FIELD_OBJECT, .rules = FIELD_IF_SET, .offset = offsetof(OWNER, flag), .members = fields}
#define GROUP_IF(flag, fields) \
    {.name = "", .type = FIELD_GROUP, .rules = FIELD_IF_SET, .offset = offsetof(OWNER, flag), .members = fields}
#define LIST(key, pointer, count, ...) \
    {.name = key, .type = FIELD_LIST, .offset = offsetof(OWNER, pointer), .count_offset = offsetof(OWNER, count), \
     .element_bytes = sizeof *((OWNER *)0)->pointer, __VA_ARGS__}
// NOLINTEND(bugprone-macro-parentheses)

// The elements of lists. Their names are for messages.
static const json_field a_word = {.name = "word", .type = FIELD_TEXT};
static const json_field an_index = {.name = "index", .type = FIELD_INT64};
static const json_field a_sample = {.name = "sample", .type = FIELD_REAL, .rules = FIELD_FIGURE | FIELD_REQUIRED};

#define OWNER assay_dispatch_info
static const json_field dispatch_fields[] = {
    FIELD("op", op),
    FIELD("variant", variant),
    FIELD("kernel", kernel),
    FIELD("groups", groups),
    FIELD("threads", threads),
    FIELD("max_threads", max_threads),
    FIELD("subgroup_width", subgroup_width),
    FIELD("static_shared_bytes", static_shared_bytes),
    FIELD("dynamic_shared_bytes", dynamic_shared_bytes),
    FIELD("registers", registers),
    {0},
};
static const json_field a_dispatch = OBJECT("dispatch", dispatch_fields, 0);
#undef OWNER

// ---- A result ----

#define OWNER saved_result
static const json_field error_fields[] = {
    FIELD("worst", worst_error),
    FIELD("mean", mean_error),
    FIELD("of_bound", of_bound),
    {0},
};

static const json_field tolerance_fields[] = {
    FIELD("atol", judging.absolute_tolerance),
    FIELD("rtol", judging.relative_tolerance),
    {0},
};

static const json_field culprit_fields[] = {
    FIELD("operand", failure.operand),
    LIST("index", failure.index, failure.rank, .members = &an_index),
    FIELD_WITH("got", failure.got, FIELD_EXACT),
    FIELD_WITH("expected", failure.expected, FIELD_EXACT),
    FIELD("bound", failure.bound),
    {0},
};

static const json_field failure_fields[] = {
    FIELD("kind", failure.kind),
    FIELD("message", failure.message),
    FIELD("count", failure.count),
    FIELD("data", failure.pattern),
    FIELD("replay", failure.replay),
    GROUP_IF(failure.has_culprit, culprit_fields),
    {0},
};

static const json_field time_fields[] = {
    FIELD_WITH("median", time_us.median, FIELD_FIGURE | FIELD_REQUIRED),
    FIELD_WITH("low", time_us.low, FIELD_FIGURE | FIELD_REQUIRED),
    FIELD_WITH("high", time_us.high, FIELD_FIGURE | FIELD_REQUIRED),
    {0},
};

static const json_field clock_fields[] = {
    FIELD("core", core_mhz),
    FIELD("memory", memory_mhz),
    {0},
};

static const json_field timing_fields[] = {
    OBJECT("time_us", time_fields, 0),
    FIGURE("gb_per_s", gb_per_s),
    FIGURE("tflop_per_s", tflop_per_s),
    FIGURE("of_limit", of_limit),
    FIELD("limit", limit),
    FIELD("above_limit", is_above_limit),
    FIELD("bytes", bytes),
    FIELD("flops", flops),
    LIST("samples_us", samples_us, sample_count, .members = &a_sample, .most = MOST_SAMPLES),
    FIELD("launches", launches),
    FIELD("copies", copies),
    FIELD("timer", timer),
    LIST("dispatches", dispatches, dispatch_count, .members = &a_dispatch),
    OBJECT("clocks_mhz", clock_fields, 0),
    FIELD_WITH("launch_us", launch_us, FIELD_IF_SET | FIELD_FIGURE),
    FIELD_WITH("device_us", device_us, FIELD_IF_SET | FIELD_FIGURE),
    FIELD_WITH("host_limited", is_host_limited, FIELD_IF_SET),
    FIELD_WITH("left_running", left_running, FIELD_IF_SET),
    {0},
};

static const json_field their_fields[] = {
    FIELD("name", theirs.benchmark),
    {.name = "status", .type = FIELD_STATUS, .rules = FIELD_REQUIRED, .offset = offsetof(OWNER, theirs.status)},
    FIELD_WITH("message", theirs.message, FIELD_IF_SET),
    {0},
};

static const json_field reference_fields[] = {
    FIGURE("reference_us", reference_us),
    FIGURE("speed_up", speed_up),
    {0},
};

static const json_field result_fields[] = {
    FIELD_WITH("op", op, FIELD_REQUIRED),
    FIELD_WITH("variant", variant, FIELD_REQUIRED),
    {.name = "case", .type = FIELD_CASE, .rules = FIELD_REQUIRED},
    {.name = "status", .type = FIELD_STATUS, .rules = FIELD_REQUIRED, .offset = offsetof(OWNER, status)},
    FIELD("chosen", is_choice),
    FIELD_WITH("tuned", is_tuned, FIELD_IF_SET),
    LIST("tune_names", tune_names, tune_name_count, .members = &a_word, .rules = FIELD_IF_SET),
    FIELD_WITH("reason", reason, FIELD_IF_SET),
    OBJECT_IF("error", is_judged, error_fields),
    OBJECT_IF("tolerance", judging.has_tolerance, tolerance_fields),
    FIELD_WITH("one_input", judging.had_one_input, FIELD_IF_SET),
    FIELD_WITH("notes", judging.notes, FIELD_IF_SET),
    OBJECT_IF("benchmark", has_theirs, their_fields),
    OBJECT_IF("failure", has_failure, failure_fields),
    FIELD_WITH("known_failure", is_excused, FIELD_IF_SET),
    FIELD_WITH("sum_of", summed, FIELD_IF_SET | FIELD_FIGURE),
    GROUP_IF(is_timed, timing_fields),
    GROUP_IF(has_reference, reference_fields),
    {0},
};
static const json_field a_result = OBJECT("result", result_fields, 0);
#undef OWNER

// ---- The run ----

#define OWNER saved_kernel_time
static const json_field kernel_time_fields[] = {
    FIELD("step", step),
    FIELD("variant", variant),
    FIELD("launches", launches),
    FIELD("time_us", time_us),
    {0},
};
static const json_field a_kernel_time = OBJECT("kernel", kernel_time_fields, 0);
#undef OWNER

#define OWNER saved_run
#define PHASE_FIELDS(phase) { \
    FIELD(#phase "_tok_per_s", model.phase.tokens_per_s), \
    FIELD(#phase "_of_limit", model.phase.of_limit), \
    LIST(#phase "_kernels", model.phase.kernels, model.phase.kernel_count, .members = &a_kernel_time), \
    {0}}
static const json_field prefill_fields[] = PHASE_FIELDS(prefill);
static const json_field decode_fields[] = PHASE_FIELDS(decode);

static const json_field model_fields[] = {
    FIELD("path", model.path),
    FIELD("architecture", model.architecture),
    FIELD("types", model.types),
    FIELD("parameters", model.parameters),
    FIELD("weight_bytes", model.weight_bytes),
    GROUP_IF(model.prefill.is_timed, prefill_fields),
    GROUP_IF(model.decode.is_timed, decode_fields),
    {0},
};

static const json_field limit_fields[] = {
    FIGURE("read_gb_per_s", read_gb_per_s),
    FIGURE("f32_tflop_per_s", f32_tflop_per_s),
    FIGURE("tensor_tflop_per_s", tensor_tflop_per_s),
    FIGURE("int8_top_per_s", int8_top_per_s),
FIGURE("f8_tflop_per_s", f8_tflop_per_s),
    FIGURE("launch_us", launch_us),
    {0},
};

static const json_field device_fields[] = {
    FIELD_WITH("backend", backend, FIELD_REQUIRED),
    FIELD_WITH("name", device, FIELD_REQUIRED),
    FIELD("id", device_id),
    FIELD("details", details),
    FIGURE("compute_units", compute_units),
    FIELD("memory_bytes", memory_bytes),
    FIELD("cache_bytes", cache_bytes),
    FIELD("dependent_launch", dependent_launch),
    OBJECT_IF("limits", has_limits, limit_fields),
    {0},
};

static const json_field startup_fields[] = {
    FIELD("open_us", startup.open_us),
    FIELD("assemble_us", startup.assemble_us),
    FIELD("source_bytes", startup.source_bytes),
    FIELD("compile_us", startup.compile_us),
    FIELD("pipeline_us", startup.pipeline_us),
    FIELD("kernels", startup.kernels),
    FIELD("cache_hits", startup.cache_hits),
    {0},
};

const json_field saved_run_fields[] = {
    FIELD("schema", schema),
    FIELD("assay", version),
    OBJECT("device", device_fields, FIELD_REQUIRED),
    FIELD("seed", seed),
    FIELD("hot", hot),
    LIST("inputs", inputs, input_count, .members = &a_word),
    OBJECT("startup", startup_fields, 0),
    LIST("results", results, result_count, .members = &a_result, .rules = FIELD_REQUIRED),
    FIELD_WITH("incomplete", is_incomplete, FIELD_IF_SET),
    OBJECT_IF("model", has_model, model_fields),
    {0},
};
// clang-format on
