// RoPE's settings. transformers 4 wrote them as "rope_theta" and "rope_scaling", and version 5
// writes "rope_parameters". A file may have both, and then what counts is what version 5 takes.
#include <string.h>

#include "model/config.h"

#define BASE_KEYS KEYS("rope.freq_base", "rope_theta")
#define FACTOR_KEYS KEYS("rope.scaling.factor", "factor")
#define ORIGINAL_KEYS KEYS(NULL, "original_max_position_embeddings")

static assay_status read_factor(const settings *from, setting_keys keys, double *value,
                                assay_error *error) {
    TRY(settings_number(from, keys, value, error));
    if (*value == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "its RoPE scaling needs %s, above 0",
                    settings_key(from, keys).string);
    return ASSAY_OK;
}

static assay_status read_llama3(const settings *from, rope_config *rope, assay_error *error) {
    rope->scaling = ROPE_LLAMA3;
    TRY(read_factor(from, FACTOR_KEYS, &rope->factor, error));
    TRY(read_factor(from, KEYS(NULL, "low_freq_factor"), &rope->low_frequency_factor, error));
    TRY(read_factor(from, KEYS(NULL, "high_freq_factor"), &rope->high_frequency_factor, error));
    if (rope->high_frequency_factor < rope->low_frequency_factor)
        return FAIL(error, ASSAY_ERROR_FILE, "high_freq_factor is below low_freq_factor");
    return read_factor(from, ORIGINAL_KEYS, &rope->original_context, error);
}

static assay_status refuse_type(const char *type, assay_error *error) {
    return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                "its RoPE scaling is '%s', and only linear, dynamic and llama3 are supported",
                type);
}

static assay_status read_object(const json_t *object, rope_config *rope, assay_error *error) {
    if (object && !json_is_null(object) && !json_is_object(object))
        return FAIL(error, ASSAY_ERROR_FILE, "it is not an object");
    const settings *from = &(settings){.json = object};
    words type = {"default"};
    TRY(settings_word(from, KEYS(NULL, "type"), &type, error));
    TRY(settings_word(from, KEYS(NULL, "rope_type"), &type, error));
    TRY(settings_number(from, BASE_KEYS, &rope->base, error));
    if (strcmp(type.string, "linear") == 0) {
        rope->scaling = ROPE_LINEAR;
        TRY(read_factor(from, FACTOR_KEYS, &rope->factor, error));
    } else if (strcmp(type.string, "llama3") == 0) {
        TRY(read_llama3(from, rope, error));
    } else if (strcmp(type.string, "default") != 0 && strcmp(type.string, "none") != 0 &&
               strcmp(type.string, "dynamic") != 0) { // which acts only past the model's context
        return refuse_type(type.string, error);
    }
    return keys_check_rope(object, error);
}

assay_status config_read_rope_object(const model_config *self, const json_t *object,
                                     const char *name, rope_config *rope, assay_error *error) {
    rope->original_context = (double)self->context;
    return error_context(error, read_object(object, rope, error), "%s", name);
}

// To llama.cpp a factor with no type is linear, and early files have it under another key.
static assay_status read_gguf(rope_config *rope, const settings *from, assay_error *error) {
    words type = {"linear"};
    TRY(settings_word(from, KEYS("rope.scaling.type", NULL), &type, error));
    TRY(settings_number(from, KEYS("rope.scale_linear", NULL), &rope->factor, error));
    TRY(settings_number(from, FACTOR_KEYS, &rope->factor, error));
    if (strcmp(type.string, "none") == 0)
        return ASSAY_OK;
    if (strcmp(type.string, "linear") != 0)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is '%s', and only linear is supported",
                    settings_key(from, KEYS("rope.scaling.type", NULL)).string, type.string);
    if (rope->factor != 0 && rope->factor != 1)
        rope->scaling = ROPE_LINEAR;
    return ASSAY_OK;
}

assay_status config_read_rope(model_config *self, const settings *from, assay_error *error) {
    if (from->gguf)
        return read_gguf(&self->rope, from, error);
    // "rope_scaling" replaces the other whole, with any base that it has.
    const json_t *scaling = json_object_get(from->json, "rope_scaling");
    bool is_empty = json_is_object(scaling) && json_object_size(scaling) == 0;
    const char *name = settings_has(from, KEYS(NULL, "rope_scaling")) && !is_empty
                           ? "rope_scaling"
                           : "rope_parameters";
    TRY(config_read_rope_object(self, json_object_get(from->json, name), name, &self->rope, error));
    return self->rope.scaling == ROPE_LLAMA3
               ? read_factor(from, ORIGINAL_KEYS, &self->rope.original_context, error)
               : ASSAY_OK;
}
