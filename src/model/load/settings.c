#include "model/load/settings.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/sizes.h"

words settings_key(const settings *self, setting_keys keys) {
    words key = {""};
    if (self->gguf && keys.gguf)
        snprintf(key.string, sizeof key.string, "%s.%s", self->prefix, keys.gguf);
    else if (!self->gguf && keys.json)
        snprintf(key.string, sizeof key.string, "%s", keys.json);
    return key;
}

static bool is_set(const settings *self, const char *key) {
    if (self->gguf)
        return *key && gguf_find(self->gguf, key);
    const json_t *value = json_object_get(self->json, key);
    return *key && value && !json_is_null(value);
}

bool settings_has(const settings *self, setting_keys keys) {
    return is_set(self, settings_key(self, keys).string);
}

// GGUF may give a size once for each layer.
static assay_status get_gguf_number(const gguf_metadata *metadata, const char *key, bool may_differ,
                                    double *value, assay_error *error) {
    gguf_array each;
    if (gguf_get_array(metadata, key, GGUF_NUMBERS, &each, NULL) != ASSAY_OK || each.count == 0)
        return gguf_get_number(metadata, key, value, error);
    *value = gguf_next_number(&each);
    for (size_t i = 1; i < each.count && !may_differ; i++)
        if (gguf_next_number(&each) != *value)
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s differs between layers", key);
    return ASSAY_OK;
}

assay_status settings_number(const settings *self, setting_keys keys, double *value,
                             assay_error *error) {
    words key = settings_key(self, keys);
    if (!is_set(self, key.string))
        return ASSAY_OK;
    const json_t *json = json_object_get(self->json, key.string);
    if (self->gguf)
        TRY(get_gguf_number(self->gguf, key.string,
                            self->keys_by_block && strstr(self->keys_by_block, keys.gguf), value,
                            error));
    else if (json_is_number(json) || json_is_boolean(json))
        *value = json_is_true(json) ? 1 : json_number_value(json);
    else
        return FAIL(error, ASSAY_ERROR_FILE, "%s is not a number", key.string);
    if (!(*value >= 0 && *value <= FLT_MAX))
        return FAIL(error, ASSAY_ERROR_FILE, "%s is %g, which is not from 0 to %.2g", key.string,
                    *value, (double)FLT_MAX);
    return ASSAY_OK;
}

assay_status settings_positive(const settings *self, setting_keys keys, double *value,
                               assay_error *error) {
    TRY(settings_number(self, keys, value, error));
    if (*value == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "it needs %s, above 0",
                    settings_key(self, keys).string);
    return ASSAY_OK;
}

assay_status settings_integer(const settings *self, setting_keys keys, int64_t *value,
                              assay_error *error) {
    double number = (double)*value;
    TRY(settings_number(self, keys, &number, error));
    if (number != floor(number) || number > 0x1p30)
        return FAIL(error, ASSAY_ERROR_FILE, "%s is %g, which is not a whole number up to 2^30",
                    settings_key(self, keys).string, number);
    *value = (int64_t)number;
    return ASSAY_OK;
}

assay_status settings_by_block(const settings *self, const char *key, int64_t blocks,
                               int64_t *values, assay_error *error) {
    words name = settings_key(self, KEYS(key, NULL));
    const gguf_item *item = gguf_find(self->gguf, name.string);
    if (!item)
        return FAIL(error, ASSAY_ERROR_FILE, "%s is missing", name.string);
    if (item->type != GGUF_ARRAY) {
        values[0] = 0;
        TRY(settings_integer(self, KEYS(key, NULL), values, error));
        for (int64_t block = 1; block < blocks; block++)
            values[block] = values[0];
        return ASSAY_OK;
    }
    gguf_array each;
    TRY(gguf_get_array(self->gguf, name.string, GGUF_INTEGERS, &each, error));
    if (each.count != (size_t)blocks)
        return FAIL(error, ASSAY_ERROR_FILE, "%s has %zu values for %d layers", name.string,
                    each.count, (int)blocks);
    for (int64_t block = 0; block < blocks; block++) {
        values[block] = gguf_next_integer(&each);
        if (values[block] < 0 || values[block] > 1 << 30)
            return FAIL(error, ASSAY_ERROR_FILE, "%s has a value that is not from 0 to 2^30",
                        name.string);
    }
    return ASSAY_OK;
}

assay_status settings_flag(const settings *self, setting_keys keys, bool *value,
                           assay_error *error) {
    int64_t integer = *value;
    if (settings_integer(self, keys, &integer, NULL) != ASSAY_OK)
        return FAIL(error, ASSAY_ERROR_FILE, "%s must be true or false, without quotes",
                    settings_key(self, keys).string);
    *value = integer != 0;
    return ASSAY_OK;
}

assay_status settings_word(const settings *self, setting_keys keys, words *value,
                           assay_error *error) {
    words key = settings_key(self, keys);
    if (!is_set(self, key.string))
        return ASSAY_OK;
    const json_t *json = json_object_get(self->json, key.string);
    gguf_string word = {json_string_value(json), json_string_length(json)};
    if (self->gguf)
        TRY(gguf_get_string(self->gguf, key.string, &word, error));
    else if (!word.data)
        return FAIL(error, ASSAY_ERROR_FILE, "%s is not a string", key.string);
    snprintf(value->string, sizeof value->string, "%.*s",
             (int)min_i64((int64_t)word.length, sizeof value->string), word.data);
    return ASSAY_OK;
}

assay_status settings_require_number(const settings *self, setting_keys keys, double expected,
                                     assay_error *error) {
    double value = expected;
    TRY(settings_number(self, keys, &value, error));
    if (value != expected &&
        json_is_boolean(json_object_get(self->json, settings_key(self, keys).string)))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is %s, which is not supported",
                    settings_key(self, keys).string, value > 0 ? "true" : "false");
    if (value != expected)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is %g, and only %g is supported",
                    settings_key(self, keys).string, value, expected);
    return ASSAY_OK;
}
