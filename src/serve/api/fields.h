// Reading the fields of a request's JSON. One that is null counts as absent.
#pragma once

#include <jansson.h>

#include "serve/api/fault.h"

// An object, and how messages name it: "" for the body, or such as "messages[2]".
typedef struct fields {
    json_t *object;
    words path;
    api_fault *fault;
} fields;

json_t *field_get(const fields *self, const char *key); // NULL if it is absent
words field_path(const fields *self, const char *key);
bool value_is_word(const json_t *value, const char *word);

// Whether it is a number without a fraction, as 3 and 3.0 are.
bool value_read_whole(const json_t *value, int64_t *result);

// These leave the result as it is, if the field is absent.
assay_status field_read_flag(const fields *self, const char *key, bool *result);
assay_status field_read_whole(const fields *self, const char *key, int64_t low, int64_t high,
                              int64_t *result);
assay_status field_read_real(const fields *self, const char *key, double low, double high,
                             float *result);

// For an object, an array or a string. The first gives NULL if the field is absent.
assay_status field_find(const fields *self, const char *key, json_type type, json_t **result);
assay_status field_require(const fields *self, const char *key, json_type type, json_t **result);

// The object that must be at `key`, or at `index` of the array there.
assay_status field_enter(const fields *self, const char *key, fields *inner);
assay_status field_enter_item(const fields *self, const char *key, size_t index, fields *inner);
