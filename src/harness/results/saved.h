// Reading back what `--json` wrote. Any text here may be a stranger's: it is valid UTF-8 with no
// control characters, and nothing more is promised.
#pragma once

#include "base/file.h"
#include "harness/bench/statistics.h"

enum { RESULTS_SCHEMA = 1 };

typedef struct saved_setting {
    const char *name, *value;
    double number;   // NaN for a word
    bool is_default; // of a built-in op: leaving it out gives the same case
    bool is_tuned;   // it comes from a kernel file's `tune` line
} saved_setting;

typedef enum saved_status { SAVED_PASS, SAVED_FAIL, SAVED_SKIP } saved_status;

extern const char *const saved_status_names[];

// A string that the file leaves out is empty, and a figure is 0.
typedef struct saved_result {
    const char *op, *variant;
    const char *label; // "m=1 n=33 k=96 w=q4_0": the settings that are not defaults
    const saved_setting *settings;
    int setting_count;
    saved_status status;
    const char *note; // why it failed or was skipped
    bool is_choice, is_excused, is_sum;
    bool is_kernel_file; // whose path is the variant
    double worst_error;

    bool is_timed; // only a result that passed
    estimate time_us;
    const double *samples_us;
    int sample_count;
    double gb_per_s, tflop_per_s, of_limit;
    const char *limit;
    bool is_above_limit;
} saved_result;

typedef struct saved_run {
    const char *path, *version;
    const char *backend, *device, *details;
    int compute_units;
    bool dependent_launch, hot;
    bool is_incomplete; // it ended before its last case
    double read_gb_per_s, f32_tflop_per_s, tensor_tflop_per_s, int8_top_per_s, launch_us;
    saved_result *results;
    int result_count;
    struct allocation *allocations; // of all the above
} saved_run;

// Free the run even after a failure.
assay_status saved_run_read(const char *path, saved_run *self, assay_error *error);
void saved_run_free(saved_run *self);

// Whether a file is from `--json`, of any version, sound or not.
bool saved_is_results(mapped_file contents);

// Whether two runs were on the same model of device, through the same back end.
bool saved_runs_share_device(const saved_run *first, const saved_run *second);

// NULL if the result has no such setting.
const saved_setting *saved_setting_find(const saved_result *self, const char *name);

// Whether two results have the same op and settings, but for the one called `ignored`, which may
// be NULL. Defaults need not be in both, so a setting that a later version adds changes nothing.
bool saved_cases_match(const saved_result *first, const saved_result *second, const char *ignored);
