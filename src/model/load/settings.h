// A model's settings, from a GGUF file's metadata or from a config.json, read through one set of
// calls. Each call names the setting in both; NULL where one of them has no such thing.
#pragma once

#include <jansson.h>

#include "base/text.h"
#include "files/gguf_metadata.h"

typedef struct settings {
    const gguf_metadata *gguf; // NULL for JSON
    const char *prefix;        // of GGUF's keys: the architecture
    const json_t *json;        // may be NULL, and then holds nothing

    // GGUF's keys whose lists may differ between blocks, or NULL. As one number, such a list is the
    // first block's.
    const char *keys_by_block;
} settings;

typedef struct setting_keys {
    const char *gguf, *json;
} setting_keys;

#define KEYS(gguf, json) ((setting_keys){gguf, json})

// As it is spelt in this file; empty if it has no spelling there.
words settings_key(const settings *self, setting_keys keys);

// Whether it is there, and not null.
bool settings_has(const settings *self, setting_keys keys);

// Each leaves `*value` as it is if the setting is absent or null. No number may be below 0 or too
// large for float32, and no integer above 2^30.
assay_status settings_integer(const settings *self, setting_keys keys, int64_t *value,
                              assay_error *error);
assay_status settings_number(const settings *self, setting_keys keys, double *value,
                             assay_error *error);
assay_status settings_positive(const settings *self, setting_keys keys, double *value,
                               assay_error *error); // also refuses a result of 0
assay_status settings_flag(const settings *self, setting_keys keys, bool *value,
                           assay_error *error);
assay_status settings_word(const settings *self, setting_keys keys, words *value,
                           assay_error *error);

// A setting of GGUF that is a list with an integer for each block, or one for them all.
assay_status settings_by_block(const settings *self, const char *key, int64_t blocks,
                               int64_t *values, assay_error *error);

// Fails if the setting is there with another value: the model would run, and be wrong.
assay_status settings_require_number(const settings *self, setting_keys keys, double expected,
                                     assay_error *error);
