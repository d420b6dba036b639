#include "serve/api/fields.h"

#include <inttypes.h>
#include <string.h>

#include "files/json_parse.h"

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
    *result = (int64_t)(json_is_whole_real(value) ? (json_int_t)json_real_value(value)
                                                  : json_integer_value(value));
    return json_is_whole_real(value) || json_is_integer(value);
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
