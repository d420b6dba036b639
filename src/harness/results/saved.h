// Results as plain data, which points into no device and no case. It is what JSON, CSV, the
// comparison and the report are made from.
//
// Text that was read from a file may be a stranger's: it is valid UTF-8 with no control characters,
// and nothing more is promised.
#pragma once

#include "base/file.h"
#include "harness/bench/statistics.h"
#include "harness/check/judging.h"

enum { RESULTS_SCHEMA = 1 };

typedef struct saved_setting {
    const char *name, *value;
    double number;   // NaN for a word
    bool is_literal; // a number, true or false, which JSON does not quote
    bool is_default; // of a built-in op: leaving it out gives the same case
    bool is_tuned;   // it comes from a kernel file's `tune` line
} saved_setting;

typedef enum saved_status { SAVED_PASS, SAVED_FAIL, SAVED_SKIP } saved_status;

extern const char *const saved_status_names[];

typedef struct saved_failure {
    const char *kind, *message, *pattern, *replay;
    int64_t count;

    bool has_culprit; // one value that shows it
    const char *operand;
    const int64_t *index;
    int rank;
    double got, expected, bound;
} saved_failure;

// By a benchmark's own rule.
typedef struct saved_verdict {
    const char *benchmark, *message;
    saved_status status;
} saved_verdict;

// A string that does not apply is empty, and a figure is 0.
typedef struct saved_result {
    const char *op, *variant;
    saved_setting *settings;
    const char **tune_names;
    int setting_count, tune_name_count;
    saved_status status;
    const char *reason; // for a skip
    bool is_choice, is_tuned, is_excused;
    int summed; // how many results this is the sum of

    bool is_judged;
    double worst_error, mean_error, of_bound;
    judging judging;

    bool has_failure;
    saved_failure failure;

    bool is_timed; // only a result that passed
    estimate time_us;
    const double *samples_us;
    const assay_dispatch_info *dispatches;
    int sample_count, dispatch_count;
    double bytes, flops, gb_per_s, tflop_per_s, of_limit;
    const char *limit, *timer;
    bool is_above_limit;
    int launches, copies;
    int core_mhz, memory_mhz;

    // Of Python code on a GPU: see call_times.
    double launch_us, device_us;
    bool is_host_limited, left_running;

    // Of a solution to a problem, or a function with its reference.
    bool has_theirs, has_reference;
    saved_verdict theirs;
    double reference_us, speed_up;

    // These follow from the above.
    const char *label;   // "m=1 n=33 k=96 w=q4_0": the sizes, and what is not a known default
    const char *note;    // why it failed or was skipped
    bool is_kernel_file; // whose path is the variant
} saved_result;

typedef struct saved_kernel_time {
    const char *step, *variant;
    int launches;
    double time_us;
} saved_kernel_time;

typedef struct saved_phase {
    bool is_timed;
    double tokens_per_s, of_limit;
    const saved_kernel_time *kernels;
    int kernel_count;
} saved_phase;

typedef struct saved_model {
    const char *path, *architecture, *types;
    int64_t parameters, weight_bytes;
    saved_phase prefill, decode;
} saved_model;

typedef struct saved_run {
    const char *path; // that it was read from
    int schema;
    const char *version;
    const char *backend, *device, *device_id, *details;
    int compute_units;
    int64_t memory_bytes, cache_bytes;
    bool dependent_launch, has_limits;
    double read_gb_per_s, f32_tflop_per_s, tensor_tflop_per_s, int8_top_per_s, f8_tflop_per_s,
        launch_us;
    int64_t seed;
    bool hot;
    const char **inputs;
    saved_result *results;
    int input_count, result_count;
    assay_device_profile startup;
    bool is_incomplete; // it ended before its last case
    bool has_model;
    saved_model model;

    struct allocation *allocations; // of all the above
    bool is_out_of_memory;
} saved_run;

// Zeroed memory, and a copy of a string, that last as long as the run. They give NULL and "" if
// memory runs out, which the run notes.
void *saved_allocate(saved_run *self, size_t count, size_t element_bytes);
const char *saved_keep(saved_run *self, const char *string);

void saved_run_free(saved_run *self);

// read.c: from a file, or from its contents. Free the run even after a failure.
assay_status saved_run_read(const char *path, saved_run *self, assay_error *error);
assay_status saved_run_parse(const char *path, mapped_file contents, saved_run *self,
                             assay_error *error);

// Whether a file is from `--json`, of any version, sound or not.
bool saved_is_results(mapped_file contents);

// write.c and csv.c. Running out of memory sets `out->failed`.
void saved_run_as_json(const saved_run *self, text *out);
void saved_run_as_csv(const saved_run *self, text *out);

// Whether any result has a benchmark's verdict or a speed-up, for which tables need more columns.
bool saved_run_has_tasks(const saved_run *self);

// Whether two runs were on the same model of device, through the same back end.
bool saved_runs_share_device(const saved_run *first, const saved_run *second);

// NULL if the result has no such setting.
const saved_setting *saved_setting_find(const saved_result *self, const char *name);

// Whether two results have the same op and settings, but for the one called `ignored`, which may
// be NULL. Defaults need not be in both, so a setting that a later version adds changes nothing.
bool saved_cases_match(const saved_result *first, const saved_result *second, const char *ignored);
