// From JSON to a saved_run. Unknown fields are passed over, since later versions add some.
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"
#include "harness/bench/layer.h"
#include "harness/results/fields.h"

enum { MOST_RESULTS = 20000, MOST_FILE_BYTES = 256 * MIB };

// No real time or rate is outside this range, and within it no ratio of two overflows.
#define LEAST_FIGURE 1e-30
#define MOST_FIGURE 1e30

// Keeps its first error, so that fields can be read one after another and checked once.
typedef struct reader {
    saved_run *run;
    assay_error error;
} reader;

#define BAD_FILE(self, ...)                                                                        \
    ((self)->error.status ? (void)0 : error_set(&(self)->error, ASSAY_ERROR_FILE, __VA_ARGS__))

// Control characters become spaces, so that a name cannot drive the terminal that shows it.
static const char *keep(reader *self, const char *string) {
    char *copy = saved_allocate(self->run, strlen(string) + 1, 1);
    for (size_t i = 0; copy && string[i]; i++)
        copy[i] = (char)((unsigned char)string[i] < ' ' || string[i] == 0x7f ? ' ' : string[i]);
    return copy ? copy : "";
}

// ---- Fields ----

// What a value should be, if it is not; otherwise NULL.
static const char *mismatch(const json_field *field, json_t *value) {
    switch (field->type) {
    case FIELD_TEXT:
    case FIELD_STATUS: return json_is_string(value) ? NULL : "a string";
    case FIELD_FLAG: return json_is_boolean(value) ? NULL : "true or false";
    case FIELD_INT:
    case FIELD_INT64:
    case FIELD_REAL: return json_is_number(value) ? NULL : "a number";
    case FIELD_LIST: return json_is_array(value) ? NULL : "an array";
    default: return json_is_object(value) ? NULL : "an object";
    }
}

static double read_number(reader *self, const json_field *field, const char *name, json_t *value) {
    double number = json_number_value(value);
    bool is_figure = number >= LEAST_FIGURE && number <= MOST_FIGURE;
    bool may_be_zero = !(field->rules & FIELD_REQUIRED);
    if (value && field->rules & FIELD_FIGURE && !is_figure && !(number == 0 && may_be_zero))
        BAD_FILE(self, "'%s' cannot be %g", name, number);
    return number;
}

static double within(double number, double most) {
    return fmax(fmin(number, most), -most);
}

static saved_status read_status(reader *self, const char *name) {
    for (int i = 0; saved_status_names[i]; i++)
        if (strcmp(saved_status_names[i], name) == 0)
            return (saved_status)i;
    BAD_FILE(self, "the status is '%s', not pass, fail or skip", name);
    return SAVED_FAIL;
}

static saved_setting read_setting(reader *self, const char *name, json_t *value) {
    saved_setting setting = {.name = keep(self, name), .value = "", .number = NAN};
    setting.is_literal = !json_is_string(value);
    if (json_is_string(value)) {
        setting.value = keep(self, json_string_value(value));
    } else if (json_is_boolean(value)) { // of a kernel file
        setting.value = json_is_true(value) ? "true" : "false";
    } else if (json_is_number(value)) {
        char digits[32];
        setting.number = json_number_value(value);
        snprintf(digits, sizeof digits, "%.15g", setting.number);
        setting.value = keep(self, digits);
    } else {
        BAD_FILE(self, "the setting '%s' is neither a number nor a string", name);
    }
    return setting;
}

static void read_case(reader *self, json_t *object, saved_result *result) {
    if (json_object_size(object) > CASE_MAX_SETTINGS) {
        BAD_FILE(self, "the case has more than %d settings", CASE_MAX_SETTINGS);
        return;
    }
    result->settings = saved_allocate(self->run, json_object_size(object), sizeof(saved_setting));
    for (void *next = json_object_iter(object); next && result->settings;
         next = json_object_iter_next(object, next))
        result->settings[result->setting_count++] =
            read_setting(self, json_object_iter_key(next), json_object_iter_value(next));
}

static void read_value(reader *self, const json_field *field, const char *name, json_t *value,
                       char *owner);

// With no object, the members get their empty values.
static void read_members(reader *self, const json_field *members, json_t *object, char *owner) {
    for (const json_field *next = members; next->name; next++) {
        bool is_group = next->type == FIELD_GROUP;
        json_t *value = json_object_get(object, is_group ? next->members->name : next->name);
        bool is_null = json_is_null(value);
        if (is_null)
            value = NULL;
        if (value && is_group)
            value = object;
        if (value && mismatch(next, value)) {
            BAD_FILE(self, "'%s' is not %s", next->name, mismatch(next, value));
            value = NULL;
        } else if (!value && object && next->rules & FIELD_REQUIRED) {
            BAD_FILE(self, "'%s' is missing", next->name);
        }
        read_value(self, next, next->name, value, owner);
        if (is_null && next->type == FIELD_REAL && !(next->rules & FIELD_FIGURE))
            *(double *)(void *)(owner + next->offset) = NAN; // it was not finite
    }
}

static void read_list(reader *self, const json_field *list, json_t *array, char *owner) {
    const json_field *element = list->members;
    size_t count = json_array_size(array);
    if (list->most && count > list->most)
        BAD_FILE(self, "there are more than %zu %ss", list->most, element->name);
    if (count == 0 || self->error.status)
        return;
    char *elements = saved_allocate(self->run, count, list->element_bytes);
    memcpy(owner + list->offset, (const void *)&elements, sizeof elements);
    *(int *)(void *)(owner + list->count_offset) = elements ? (int)count : 0;
    for (size_t i = 0; elements && i < count && !self->error.status; i++) {
        json_t *value = json_array_get(array, i);
        bool is_object = element->type == FIELD_OBJECT;
        if (!mismatch(element, value))
            read_value(self, element, list->name, value, elements + i * list->element_bytes);
        else if (is_object)
            BAD_FILE(self, "it is not an object");
        else
            BAD_FILE(self, "%s %zu is not %s", element->name, i, mismatch(element, value));
        if (is_object)
            error_context(&self->error, self->error.status, "%s[%zu]", list->name, i);
    }
}

// `value` is of the field's type, or NULL.
static void read_value(reader *self, const json_field *field, const char *name, json_t *value,
                       char *owner) {
    void *target = owner + field->offset;
    const char *string = json_is_string(value) ? keep(self, json_string_value(value)) : "";
    double number = read_number(self, field, name, value);
    switch (field->type) {
    case FIELD_TEXT: *(const char **)target = string; break;
    case FIELD_FLAG: *(bool *)target = json_is_true(value); break;
    case FIELD_INT: *(int *)target = (int)within(number, INT_MAX); break;
    case FIELD_INT64:
        *(int64_t *)target =
            json_is_integer(value) ? json_integer_value(value) : (int64_t)within(number, 0x1p62);
        break;
    case FIELD_REAL: *(double *)target = number; break;
    case FIELD_STATUS:
        *(saved_status *)target = value ? read_status(self, string) : SAVED_FAIL;
        break;
    case FIELD_CASE: read_case(self, value, target); break;
    case FIELD_LIST: read_list(self, field, value, owner); break;
    case FIELD_OBJECT:
    case FIELD_GROUP:
        if (field->rules & FIELD_IF_SET)
            *(bool *)target = value != NULL;
        read_members(self, field->members, value, owner);
        break;
    }
}

// ---- What follows from the fields ----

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

static void complete_result(reader *self, saved_result *result) {
    mark_defaults(result->op, result->settings, result->setting_count);
    text label = {0};
    for (int i = 0; i < result->setting_count; i++) {
        saved_setting *next = &result->settings[i];
        for (int name = 0; name < result->tune_name_count; name++)
            next->is_tuned |= strcmp(result->tune_names[name], next->name) == 0;
        if (!next->is_default)
            text_add(&label, "%s%s=%s", label.length ? " " : "", next->name, next->value);
    }
    self->run->is_out_of_memory |= label.failed;
    result->label = keep(self, text_string(&label));
    text_free(&label);

    result->note = result->has_failure ? result->failure.message : result->reason;
    result->is_kernel_file = strchr(result->variant, '.') != NULL; // which no variant's name has
    result->is_timed &= result->status == SAVED_PASS;
    estimate time = result->time_us;
    if (result->is_timed && (time.low > time.median || time.high < time.median))
        BAD_FILE(self, "the median is not between 'low' and 'high'");
}

// ---- The file ----

static void check_result_count(reader *self, size_t count) {
    if (count == 0 || count > MOST_RESULTS)
        BAD_FILE(self, "it has %zu results, and must have from 1 to %d", count, MOST_RESULTS);
}

static assay_status read_root(reader *self, json_t *root) {
    saved_run *run = self->run;
    json_t *schema = json_object_get(root, "schema");
    if (!json_is_number(schema))
        BAD_FILE(self, "it has no 'schema', so it is not from assay's --json");
    else if (json_number_value(schema) != RESULTS_SCHEMA)
        BAD_FILE(self, "its schema is %g, but assay %s reads schema %d", json_number_value(schema),
                 assay_version(), RESULTS_SCHEMA);
    size_t count = json_array_size(json_object_get(root, "results"));
    if (count > 0) // too many are refused before any memory is spent on them
        check_result_count(self, count);
    read_members(self, saved_run_fields, root, (char *)run);
    check_result_count(self, count);
    for (int i = 0; i < run->result_count && !self->error.status && !run->is_out_of_memory; i++) {
        complete_result(self, &run->results[i]);
        error_context(&self->error, self->error.status, "results[%d]", i);
    }
    return run->is_out_of_memory ? FAIL_NO_MEMORY(&self->error) : self->error.status;
}

static json_t *parse(reader *self, mapped_file file) {
    if (file.bytes == 0 || file.bytes > MOST_FILE_BYTES) {
        BAD_FILE(self, "it is %s", file.bytes ? "larger than 256 MiB" : "empty");
        return NULL;
    }
    size_t skipped = byte_order_mark_bytes(file.data, file.bytes);
    const char *start = (const char *)file.data + skipped;
    json_error_t problem;
    json_t *root = json_loadb(start, file.bytes - skipped, JSON_REJECT_DUPLICATES, &problem);
    // Another program may have written a large real with no exponent.
    if (!root && json_error_code(&problem) == json_error_numeric_overflow)
        root = json_loadb(start, file.bytes - skipped,
                          JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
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

assay_status saved_run_parse(const char *path, mapped_file contents, saved_run *self,
                             assay_error *error) {
    *self = (saved_run){0};
    reader reader = {.run = self};
    json_t *root = parse(&reader, contents);
    json_t *utf8_path = json_string(path); // a path is bytes, which need not be text
    self->path = keep(&reader, utf8_path ? path : "(a name that is not UTF-8)");
    json_decref(utf8_path);
    assay_status status = root ? read_root(&reader, root) : reader.error.status;
    json_decref(root);
    return status ? FAIL(error, status, "%s: %s", path, reader.error.message) : ASSAY_OK;
}

assay_status saved_run_read(const char *path, saved_run *self, assay_error *error) {
    *self = (saved_run){0};
    mapped_file file;
    TRY(file_map(path, &file, error));
    assay_status status = saved_run_parse(path, file, self, error);
    file_unmap(&file);
    return status;
}
