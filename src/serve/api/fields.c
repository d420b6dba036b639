#include "serve/api/fields.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "serve/bounds.h"

static bool nests_within(json_t *value, int levels) {
    if (!json_is_array(value) && !json_is_object(value))
        return true;
    bool fits = levels > 0;
    for (size_t i = 0; fits && i < json_array_size(value); i++)
        fits = nests_within(json_array_get(value, i), levels - 1);
    for (void *at = json_object_iter(value); fits && at; at = json_object_iter_next(value, at))
        fits = nests_within(json_object_iter_value(at), levels - 1);
    return fits;
}

assay_status fields_parse(const char *name, const char *source, size_t bytes, json_t **result,
                          assay_error *error) {
    size_t mark = byte_order_mark_bytes(source, bytes);
    json_error_t fault = {0};
    *result = json_loadb(source + mark, bytes - mark, JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    if (*result && nests_within(*result, MOST_NESTING))
        return ASSAY_OK;
    if (*result || json_error_code(&fault) == json_error_stack_overflow) {
        json_decref(*result);
        *result = NULL;
        return REFUSE(error, "%s nests deeper than the limit of %d", name, MOST_NESTING);
    }
    if (!*fault.text || json_error_code(&fault) == json_error_out_of_memory)
        return FAIL_NO_MEMORY(error);
    if (json_error_code(&fault) == json_error_numeric_overflow)
        return REFUSE(error,
                      "%s has a number that is too large at line %d, column %d; whole numbers, "
                      "such as a seed, are signed and have 64 bits",
                      name, fault.line, fault.column);
    return REFUSE(error, "%s is not valid JSON: line %d, column %d: %s", name, fault.line,
                  fault.column, fault.text);
}

json_t *field_get(const fields *self, const char *key) {
    json_t *value = json_object_get(self->object, key);
    return json_is_null(value) ? NULL : value;
}

words field_path(const fields *self, const char *key) {
    words path = self->path;
    string_append(path.string, sizeof path.string, "%s%s", *path.string ? "." : "", key);
    return path;
}

bool value_is_word(const json_t *value, const char *word) {
    return json_is_string(value) && json_string_length(value) == strlen(word) &&
           strcmp(json_string_value(value), word) == 0;
}

bool value_read_whole(const json_t *value, int64_t *result) {
    double real = json_real_value(value);
    bool is_whole_real = json_is_real(value) && real == floor(real) && fabs(real) <= 0x1p53;
    *result = is_whole_real ? (int64_t)real : json_integer_value(value);
    return is_whole_real || json_is_integer(value);
}

assay_status field_read_flag(const fields *self, const char *key, bool *result) {
    const json_t *value = field_get(self, key);
    if (value && !json_is_boolean(value))
        return REFUSE_FIELD(self->fault, field_path(self, key).string, "must be true or false");
    if (value)
        *result = json_is_true(value);
    return ASSAY_OK;
}

assay_status field_read_whole(const fields *self, const char *key, int64_t low, int64_t high,
                              int64_t *result) {
    const json_t *value = field_get(self, key);
    if (!value || (value_read_whole(value, result) && *result >= low && *result <= high))
        return ASSAY_OK;
    return REFUSE_FIELD(self->fault, field_path(self, key).string,
                        "must be a whole number from %" PRId64 " to %" PRId64, low, high);
}

assay_status field_read_real(const fields *self, const char *key, double low, double high,
                             float *result) {
    const json_t *value = field_get(self, key);
    if (!value)
        return ASSAY_OK;
    double number = json_number_value(value);
    if (!json_is_number(value) || number < low || number > high)
        return REFUSE_FIELD(self->fault, field_path(self, key).string,
                            "must be a number from %g to %g", low, high);
    *result = (float)number;
    return ASSAY_OK;
}

static const char *const type_names[] = {
    [JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string"};

assay_status field_find(const fields *self, const char *key, json_type type, json_t **result) {
    *result = field_get(self, key);
    if (!*result || json_typeof(*result) == type)
        return ASSAY_OK;
    return REFUSE_FIELD(self->fault, field_path(self, key).string, "must be %s", type_names[type]);
}

assay_status field_require(const fields *self, const char *key, json_type type, json_t **result) {
    TRY(field_find(self, key, type, result));
    if (*result)
        return ASSAY_OK;
    return REFUSE_FIELD(self->fault, field_path(self, key).string, "is missing; it must be %s",
                        type_names[type]);
}

assay_status field_enter(const fields *self, const char *key, fields *inner) {
    *inner = (fields){.path = field_path(self, key), .fault = self->fault};
    return field_require(self, key, JSON_OBJECT, &inner->object);
}

assay_status field_enter_item(const fields *self, const char *key, size_t index, fields *inner) {
    *inner =
        (fields){json_array_get(field_get(self, key), index), field_path(self, key), self->fault};
    string_append(inner->path.string, sizeof inner->path.string, "[%zu]", index);
    return json_is_object(inner->object)
               ? ASSAY_OK
               : REFUSE_FIELD(self->fault, inner->path.string, "must be an object");
}
