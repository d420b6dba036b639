// From a saved_run to JSON.
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "harness/results/fields.h"

// JSON has no NaN or infinity. Reals are written with nine digits, and a 32-bit integer may have
// ten.
static json_t *number(double value, unsigned rules) {
    bool is_long = fabs(value) >= 1e9 && fabs(value) <= UINT32_MAX && value == trunc(value);
    if (rules & FIELD_EXACT && is_long)
        return json_integer((json_int_t)value);
    return isfinite(value) ? json_real(value) : json_null();
}

// Paths are bytes, and JSON is UTF-8: if a string is not, all that is past ASCII becomes "?".
static json_t *string(const char *bytes) {
    json_t *valid = json_string(bytes);
    char *copy = valid ? NULL : strdup(bytes);
    if (!copy)
        return valid;
    for (char *letter = copy; *letter; letter++)
        if (*letter & 0x80)
            *letter = '?';
    valid = json_string(copy);
    free(copy);
    return valid;
}

// Each function that makes a value gives NULL if memory ran out anywhere in it.
static json_t *unless_failed(json_t *value, bool failed) {
    if (!failed)
        return value;
    json_decref(value);
    return NULL;
}

static json_t *case_object(const saved_result *result) {
    json_t *object = json_object();
    bool failed = false;
    for (int i = 0; i < result->setting_count; i++) {
        const saved_setting *next = &result->settings[i];
        json_t *literal = next->is_literal ? json_loads(next->value, JSON_DECODE_ANY, NULL) : NULL;
        failed |= json_object_set_new(object, next->name, literal ? literal : string(next->value));
    }
    return unless_failed(object, failed);
}

static int count_of(const json_field *list, const char *owner) {
    return *(const int *)(const void *)(owner + list->count_offset);
}

static bool is_set(const json_field *field, const char *owner) {
    const void *value = owner + field->offset;
    switch (field->type) {
    case FIELD_TEXT: return **(const char *const *)value != 0;
    case FIELD_INT: return *(const int *)value != 0;
    case FIELD_REAL: return *(const double *)value != 0;
    case FIELD_LIST: return count_of(field, owner) > 0;
    default: return *(const bool *)value;
    }
}

static json_t *value_of(const json_field *field, const char *owner);

static json_t *object_of(const json_field *members, const char *owner) {
    json_t *object = json_object();
    bool failed = false;
    for (const json_field *next = members; next->name; next++) {
        if (next->rules & FIELD_IF_SET && !is_set(next, owner))
            continue;
        json_t *value = value_of(next, owner);
        failed |= next->type == FIELD_GROUP ? json_object_update_new(object, value)
                                            : json_object_set_new(object, next->name, value);
    }
    return unless_failed(object, failed);
}

static json_t *array_of(const json_field *list, const char *owner) {
    const char *elements;
    memcpy((void *)&elements, owner + list->offset, sizeof elements);
    json_t *array = json_array();
    bool failed = false;
    for (int i = 0; i < count_of(list, owner); i++)
        failed |= json_array_append_new(
            array, value_of(list->members, elements + (size_t)i * list->element_bytes));
    return unless_failed(array, failed);
}

static json_t *value_of(const json_field *field, const char *owner) {
    const void *value = owner + field->offset;
    switch (field->type) {
    case FIELD_TEXT: return string(*(const char *const *)value);
    case FIELD_FLAG: return json_boolean(*(const bool *)value);
    case FIELD_INT: return json_integer(*(const int *)value);
    case FIELD_INT64: return json_integer(*(const int64_t *)value);
    case FIELD_REAL: return number(*(const double *)value, field->rules);
    case FIELD_STATUS: return json_string(saved_status_names[*(const saved_status *)value]);
    case FIELD_CASE: return case_object(value);
    case FIELD_LIST: return array_of(field, owner);
    default: return object_of(field->members, owner);
    }
}

void saved_run_as_json(const saved_run *self, text *out) {
    json_t *root = object_of(saved_run_fields, (const char *)self);
    char *dumped = json_dumps(root, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    out->failed |= !dumped;
    text_add(out, "%s\n", dumped ? dumped : "");
    free(dumped);
    json_decref(root);
}
