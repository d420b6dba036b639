// From a JSON file to a saved_run. Unknown fields are passed over, since later versions add some.
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/sizes.h"
#include "harness/bench/layer.h"
#include "harness/results/saved.h"

enum { MOST_RESULTS = 20000, MOST_FILE_BYTES = 256 * MIB };

// No real time or rate is outside this range, and within it no ratio of two overflows.
#define LEAST_FIGURE 1e-30
#define MOST_FIGURE 1e30

typedef struct allocation {
    struct allocation *next;
    max_align_t bytes[];
} allocation;

// Keeps its first error, so that fields can be read one after another and checked once.
typedef struct reader {
    saved_run *run;
    assay_error error;
} reader;

#define BAD_FILE(self, ...)                                                                        \
    ((self)->error.status ? (void)0 : error_set(&(self)->error, ASSAY_ERROR_FILE, __VA_ARGS__))

static void *allocate(reader *self, size_t count, size_t element_bytes) {
    allocation *fresh = calloc(1, sizeof *fresh + count * element_bytes);
    if (!fresh) {
        (void)FAIL_NO_MEMORY(&self->error);
        return NULL;
    }
    fresh->next = self->run->allocations;
    self->run->allocations = fresh;
    return fresh->bytes;
}

// Control characters become spaces, so that a name cannot drive the terminal that shows it.
static const char *keep(reader *self, const char *string) {
    char *copy = allocate(self, strlen(string) + 1, 1);
    for (size_t i = 0; copy && string[i]; i++)
        copy[i] = (char)((unsigned char)string[i] < ' ' || string[i] == 0x7f ? ' ' : string[i]);
    return copy ? copy : "";
}

// ---- Fields ----

typedef enum presence { OPTIONAL, REQUIRED } presence;

static json_t *get(reader *self, json_t *object, const char *name, json_type type, presence need) {
    static const char *const kinds[] = {[JSON_OBJECT] = "an object",
                                        [JSON_ARRAY] = "an array",
                                        [JSON_STRING] = "a string",
                                        [JSON_REAL] = "a number",
                                        [JSON_TRUE] = "true or false"};
    json_t *value = json_object_get(object, name);
    if (value && (json_is_false(value) ? JSON_TRUE : json_typeof(value)) == type)
        return value;
    if (value && !json_is_null(value))
        BAD_FILE(self, "'%s' is not %s", name, kinds[type]);
    else if (need == REQUIRED)
        BAD_FILE(self, "'%s' is missing", name);
    return NULL;
}

static const char *get_string(reader *self, json_t *object, const char *name, presence need) {
    json_t *value = get(self, object, name, JSON_STRING, need);
    return value ? keep(self, json_string_value(value)) : "";
}

static bool get_flag(reader *self, json_t *object, const char *name) {
    return json_is_true(get(self, object, name, JSON_TRUE, OPTIONAL));
}

static double check_figure(reader *self, const char *name, double value, presence need) {
    if (!(value >= LEAST_FIGURE && value <= MOST_FIGURE) && (value != 0 || need == REQUIRED))
        BAD_FILE(self, "'%s' cannot be %g", name, value);
    return value;
}

static double get_figure(reader *self, json_t *object, const char *name, presence need) {
    return check_figure(self, name, json_real_value(get(self, object, name, JSON_REAL, need)),
                        need);
}

// ---- Results ----

// Only the description of an op knows its defaults. Any other result keeps all of its settings.
static void mark_defaults(const char *op_name, saved_setting *settings, int count) {
    const op *op = &op_layer;
    if (strcmp(op_name, op->name) != 0 && op_find(op_name, &op, NULL) != ASSAY_OK)
        return;
    test_case usual = case_default(op);
    setting known[CASE_MAX_SETTINGS];
    int known_count = case_settings(&usual, known);
    for (saved_setting *next = settings; next < settings + count; next++)
        for (int i = 0; i < known_count; i++)
            if (strcmp(known[i].name, next->name) == 0)
                next->is_default =
                    known[i].is_default && (strcmp(known[i].value, next->value) == 0 ||
                                            strtod(known[i].value, NULL) == next->number);
}

static saved_setting read_setting(reader *self, const char *name, json_t *value) {
    if (json_is_string(value))
        return (saved_setting){keep(self, name), keep(self, json_string_value(value)), NAN};
    if (json_is_boolean(value)) // of a kernel file
        return (saved_setting){keep(self, name), json_is_true(value) ? "true" : "false", NAN};
    if (!json_is_real(value))
        BAD_FILE(self, "the setting '%s' is neither a number nor a string", name);
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", json_real_value(value));
    return (saved_setting){keep(self, name), keep(self, digits), json_real_value(value)};
}

static bool has_string(json_t *array, const char *wanted) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *next = json_string_value(json_array_get(array, i));
        if (next && strcmp(next, wanted) == 0)
            return true;
    }
    return false;
}

static void read_case(reader *self, json_t *object, json_t *tune_names, saved_result *result) {
    if (json_object_size(object) > CASE_MAX_SETTINGS)
        BAD_FILE(self, "the case has more than %d settings", CASE_MAX_SETTINGS);
    saved_setting *settings = allocate(self, json_object_size(object), sizeof *settings);
    if (!settings || self->error.status)
        return;
    int count = 0;
    for (void *next = json_object_iter(object); next; next = json_object_iter_next(object, next))
        settings[count++] =
            read_setting(self, json_object_iter_key(next), json_object_iter_value(next));
    mark_defaults(result->op, settings, count);
    for (int i = 0; i < count; i++)
        settings[i].is_tuned = has_string(tune_names, settings[i].name);

    text label = {0};
    for (int i = 0; i < count; i++)
        if (!settings[i].is_default)
            text_add(&label, "%s%s=%s", label.length ? " " : "", settings[i].name,
                     settings[i].value);
    if (label.failed)
        (void)FAIL_NO_MEMORY(&self->error);
    result->label = keep(self, text_string(&label));
    result->settings = settings;
    result->setting_count = count;
    text_free(&label);
}

static void read_samples(reader *self, json_t *array, saved_result *result) {
    size_t count = json_array_size(array);
    if (count > MOST_SAMPLES)
        BAD_FILE(self, "there are more than %d samples", MOST_SAMPLES);
    double *samples_us = allocate(self, count, sizeof *samples_us);
    for (size_t i = 0; samples_us && i < count; i++) {
        if (!json_is_real(json_array_get(array, i)))
            BAD_FILE(self, "sample %zu is not a number", i);
        samples_us[i] =
            check_figure(self, "samples_us", json_real_value(json_array_get(array, i)), REQUIRED);
    }
    result->samples_us = samples_us;
    result->sample_count = (int)count;
}

static void read_timing(reader *self, json_t *object, json_t *time, saved_result *result) {
    result->is_timed = true;
    result->time_us.median = get_figure(self, time, "median", REQUIRED);
    result->time_us.low = get_figure(self, time, "low", REQUIRED);
    result->time_us.high = get_figure(self, time, "high", REQUIRED);
    if (result->time_us.low > result->time_us.median ||
        result->time_us.high < result->time_us.median)
        BAD_FILE(self, "the median is not between 'low' and 'high'");
    read_samples(self, get(self, object, "samples_us", JSON_ARRAY, OPTIONAL), result);
    result->gb_per_s = get_figure(self, object, "gb_per_s", OPTIONAL);
    result->tflop_per_s = get_figure(self, object, "tflop_per_s", OPTIONAL);
    result->of_limit = get_figure(self, object, "of_limit", OPTIONAL);
    result->is_above_limit = get_flag(self, object, "above_limit");
}

static saved_status read_status(reader *self, const char *name) {
    for (int i = 0; saved_status_names[i]; i++)
        if (strcmp(saved_status_names[i], name) == 0)
            return (saved_status)i;
    BAD_FILE(self, "the status is '%s', not pass, fail or skip", name);
    return SAVED_FAIL;
}

static void read_result(reader *self, json_t *object, saved_result *result) {
    if (!json_is_object(object))
        BAD_FILE(self, "it is not an object");
    result->op = get_string(self, object, "op", REQUIRED);
    result->variant = get_string(self, object, "variant", REQUIRED);
    read_case(self, get(self, object, "case", JSON_OBJECT, REQUIRED),
              get(self, object, "tune_names", JSON_ARRAY, OPTIONAL), result);
    result->is_kernel_file = strchr(result->variant, '.') != NULL; // which no variant's name has
    result->status = read_status(self, get_string(self, object, "status", REQUIRED));
    json_t *failure = get(self, object, "failure", JSON_OBJECT, OPTIONAL);
    result->note = failure ? get_string(self, failure, "message", OPTIONAL)
                           : get_string(self, object, "reason", OPTIONAL);
    result->is_choice = get_flag(self, object, "chosen");
    result->is_excused = get_flag(self, object, "known_failure");
    result->is_sum = get_figure(self, object, "sum_of", OPTIONAL) > 0;
    json_t *errors = get(self, object, "error", JSON_OBJECT, OPTIONAL);
    result->worst_error = json_real_value(get(self, errors, "worst", JSON_REAL, OPTIONAL));
    result->limit = get_string(self, object, "limit", OPTIONAL);
    json_t *time = get(self, object, "time_us", JSON_OBJECT, OPTIONAL);
    if (time && result->status == SAVED_PASS)
        read_timing(self, object, time, result);
}

// ---- The file ----

static void read_device(reader *self, json_t *object) {
    saved_run *run = self->run;
    run->backend = get_string(self, object, "backend", REQUIRED);
    run->device = get_string(self, object, "name", REQUIRED);
    run->details = get_string(self, object, "details", OPTIONAL);
    run->compute_units = (int)fmin(fabs(get_figure(self, object, "compute_units", OPTIONAL)), 1e9);
    run->dependent_launch = get_flag(self, object, "dependent_launch");
    json_t *limits = get(self, object, "limits", JSON_OBJECT, OPTIONAL);
    run->read_gb_per_s = get_figure(self, limits, "read_gb_per_s", OPTIONAL);
    run->f32_tflop_per_s = get_figure(self, limits, "f32_tflop_per_s", OPTIONAL);
    run->tensor_tflop_per_s = get_figure(self, limits, "tensor_tflop_per_s", OPTIONAL);
    run->int8_top_per_s = get_figure(self, limits, "int8_top_per_s", OPTIONAL);
    run->launch_us = get_figure(self, limits, "launch_us", OPTIONAL);
}

static assay_status read_root(reader *self, json_t *root) {
    saved_run *run = self->run;
    json_t *schema = json_object_get(root, "schema");
    if (!json_is_real(schema))
        BAD_FILE(self, "it has no 'schema', so it is not from assay's --json");
    else if (json_real_value(schema) != RESULTS_SCHEMA)
        BAD_FILE(self, "its schema is %g, but assay %s reads schema %d", json_real_value(schema),
                 assay_version(), RESULTS_SCHEMA);
    run->version = get_string(self, root, "assay", OPTIONAL);
    run->hot = get_flag(self, root, "hot");
    run->is_incomplete = get_flag(self, root, "incomplete");
    read_device(self, get(self, root, "device", JSON_OBJECT, REQUIRED));
    json_t *results = get(self, root, "results", JSON_ARRAY, REQUIRED);
    size_t count = json_array_size(results);
    if (count == 0 || count > MOST_RESULTS)
        BAD_FILE(self, "it has %zu results, and must have from 1 to %d", count, MOST_RESULTS);
    TRY(self->error.status);

    run->results = allocate(self, count, sizeof *run->results);
    for (size_t i = 0; run->results && i < count; i++) {
        read_result(self, json_array_get(results, i), &run->results[run->result_count++]);
        TRY(error_context(&self->error, self->error.status, "results[%zu]", i));
    }
    return self->error.status;
}

static json_t *parse(reader *self, mapped_file file) {
    if (file.bytes == 0 || file.bytes > MOST_FILE_BYTES) {
        BAD_FILE(self, "it is %s", file.bytes ? "larger than 256 MiB" : "empty");
        return NULL;
    }
    size_t skipped = byte_order_mark_bytes(file.data, file.bytes);
    json_error_t problem;
    json_t *root = json_loadb((const char *)file.data + skipped, file.bytes - skipped,
                              JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &problem);
    if (!root)
        BAD_FILE(self, "it is not JSON in UTF-8: line %d: %s", problem.line, problem.text);
    return root;
}

bool saved_is_results(mapped_file contents) {
    json_t *root = parse(&(reader){0}, contents);
    bool has_fields = json_is_number(json_object_get(root, "schema")) &&
                      json_is_object(json_object_get(root, "device")) &&
                      json_is_array(json_object_get(root, "results"));
    json_decref(root);
    return has_fields;
}

assay_status saved_run_read(const char *path, saved_run *self, assay_error *error) {
    *self = (saved_run){0};
    mapped_file file;
    TRY(file_map(path, &file, error));
    reader reader = {self};
    json_t *root = parse(&reader, file);
    file_unmap(&file);

    json_t *utf8_path = json_string(path); // a path is bytes, which need not be text
    self->path = keep(&reader, utf8_path ? path : "(a name that is not UTF-8)");
    json_decref(utf8_path);
    assay_status status = root ? read_root(&reader, root) : reader.error.status;
    json_decref(root);
    return status ? FAIL(error, status, "%s: %s", path, reader.error.message) : ASSAY_OK;
}

void saved_run_free(saved_run *self) {
    for (allocation *next = self->allocations, *after; next; next = after) {
        after = next->next;
        free(next);
    }
    *self = (saved_run){0};
}
