// What becomes of each key of a model's settings. tests/conformance/test_configs.py holds these
// lists against all that transformers reads for each architecture.
//
// A key that is in no list is passed over, as transformers and llama.cpp pass it over: published
// files are full of notes from other tools. The exception is a key among those of RoPE, or in GGUF
// those of attention. It can only be meant to change the result, so it is refused.
#pragma once

#include "model/load/settings.h"

// Each is a list of keys with spaces between them, or NULL.
// GGUF's keys lack the architecture's name.
typedef struct key_lists {
    const char *followed;
    const char *inert;    // cannot change a result
    const char *only_off; // a model is refused unless these are absent, null, false, 0 or empty
    const char *only_one; // or unless these are absent, true or 1
} key_lists;

// Those that every architecture has; and those in one of config.json's objects for RoPE.
extern const key_lists common_json_keys, common_gguf_keys, rope_json_keys;

// Refuses settings that Assay would not follow. `own` adds to the common lists.
assay_status keys_check(const settings *from, const key_lists *own, assay_error *error);
assay_status keys_check_rope(const json_t *rope, assay_error *error);
