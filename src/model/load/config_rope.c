// RoPE's settings. transformers 4 wrote them as "rope_theta" and "rope_scaling", and version 5
// writes "rope_parameters". A file may have both, and then what counts is what version 5 takes.
#include <math.h>
#include <string.h>

#include "base/sizes.h"
#include "model/config.h"

#define BASE_KEYS KEYS("rope.freq_base", "rope_theta")
#define FACTOR_KEYS KEYS("rope.scaling.factor", "factor")
#define GAIN_KEYS KEYS("rope.scaling.attn_factor", NULL)
#define ORIGINAL_KEYS KEYS(NULL, "original_max_position_embeddings")

static assay_status read_llama3(const settings *from, rope_config *rope, assay_error *error) {
    rope->scaling = ROPE_LLAMA3;
    TRY(settings_positive(from, FACTOR_KEYS, &rope->factor, error));
    TRY(settings_positive(from, KEYS(NULL, "low_freq_factor"), &rope->low_frequency_factor, error));
    TRY(settings_positive(from, KEYS(NULL, "high_freq_factor"), &rope->high_frequency_factor,
                          error));
    if (rope->high_frequency_factor < rope->low_frequency_factor)
        return FAIL(error, ASSAY_ERROR_FILE, "high_freq_factor is below low_freq_factor");
    return settings_positive(from, ORIGINAL_KEYS, &rope->original_context, error);
}

// A factor that is null is completed once the original context is known.
static assay_status read_yarn(const settings *from, rope_config *rope, assay_error *error) {
    rope->scaling = ROPE_YARN;
    if (!json_is_null(json_object_get(from->json, "factor")))
        TRY(settings_positive(from, FACTOR_KEYS, &rope->factor, error));
    TRY(settings_number(from, KEYS(NULL, "beta_fast"), &rope->beta_fast, error));
    TRY(settings_number(from, KEYS(NULL, "beta_slow"), &rope->beta_slow, error));
    rope->beta_fast = rope->beta_fast != 0 ? rope->beta_fast : YARN_BETA_FAST;
    rope->beta_slow = rope->beta_slow != 0 ? rope->beta_slow : YARN_BETA_SLOW;
    rope->truncates = !json_is_null(json_object_get(from->json, "truncate"));
    TRY(settings_flag(from, KEYS(NULL, "truncate"), &rope->truncates, error));
    return settings_positive(from, ORIGINAL_KEYS, &rope->original_context, error);
}

// Qwen's models are given YaRN by one more key, and max_position_embeddings stays as it was.
static assay_status complete_yarn(model_config *self, const settings *from, assay_error *error) {
    rope_config *rope = &self->rope;
    if (rope->factor == 0)
        rope->factor = (double)self->context / rope->original_context;
    self->context =
        max_i64(self->context, (int64_t)fmin(rope->factor * rope->original_context, 0x1p30));
    double weight = 0, weight_of_all = 0;
    TRY(settings_number(from, KEYS(NULL, "mscale"), &weight, error));
    TRY(settings_number(from, KEYS(NULL, "mscale_all_dim"), &weight_of_all, error));
    rope->gain = weight != 0 && weight_of_all != 0
                     ? yarn_gain(rope->factor, weight) / yarn_gain(rope->factor, weight_of_all)
                     : yarn_gain(rope->factor, 1);
    return settings_positive(from, KEYS(NULL, "attention_factor"), &rope->gain, error);
}

assay_status config_read_rope_type(const settings *object, words *type, rope_config *rope,
                                   assay_error *error) {
    if (object->json && !json_is_null(object->json) && !json_is_object(object->json))
        return FAIL(error, ASSAY_ERROR_FILE, "it is not an object");
    TRY(settings_word(object, KEYS(NULL, "type"), type, error));
    TRY(settings_word(object, KEYS(NULL, "rope_type"), type, error));
    return settings_number(object, BASE_KEYS, &rope->base, error);
}

static assay_status read_object(const json_t *object, rope_config *rope, assay_error *error) {
    const settings *from = &(settings){.json = object};
    words type = {"default"};
    TRY(config_read_rope_type(from, &type, rope, error));
    if (strcmp(type.string, "linear") == 0) {
        rope->scaling = ROPE_LINEAR;
        TRY(settings_positive(from, FACTOR_KEYS, &rope->factor, error));
    } else if (strcmp(type.string, "llama3") == 0) {
        TRY(read_llama3(from, rope, error));
    } else if (strcmp(type.string, "yarn") == 0) {
        TRY(read_yarn(from, rope, error));
    } else if (strcmp(type.string, "default") != 0 && strcmp(type.string, "none") != 0 &&
               strcmp(type.string, "dynamic") != 0) { // which acts only past the model's context
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "its RoPE scaling is '%s', and only linear, dynamic, llama3 and yarn are "
                    "supported",
                    type.string);
    }
    return keys_check_rope(object, error);
}

assay_status config_read_rope_object(const model_config *self, const json_t *object,
                                     const char *name, rope_config *rope, assay_error *error) {
    rope->original_context = (double)self->context;
    assay_status status = read_object(object, rope, error);
    if (status == ASSAY_OK && !self->architecture->has_partial_rope)
        status = settings_require_number(&(settings){.json = object},
                                         KEYS(NULL, "partial_rotary_factor"), 1, error);
    return error_context(error, status, "%s", name);
}

assay_status config_check_rotary_dim(const model_config *self, const settings *from,
                                     assay_error *error) {
    if (self->rotary_dim == 0 || self->rotary_dim % 2 || self->rotary_dim > self->head_dim)
        return FAIL(error, ASSAY_ERROR_FILE, "%s must leave whole pairs within a head",
                    from->gguf ? "rope.dimension_count" : "partial_rotary_factor");
    return ASSAY_OK;
}

// ---- GGUF ----

// llama.cpp has keys for these, but follows them in none of these architectures.
static assay_status read_gguf_yarn(rope_config *rope, const settings *from, assay_error *error) {
    static const struct {
        const char *key;
        double value;
    } usual[] = {{"rope.scaling.yarn_beta_fast", YARN_BETA_FAST},
                 {"rope.scaling.beta_fast", YARN_BETA_FAST},
                 {"rope.scaling.yarn_beta_slow", YARN_BETA_SLOW},
                 {"rope.scaling.beta_slow", YARN_BETA_SLOW},
                 {"rope.scaling.extrapolation_factor", 1}};
    for (int i = 0; i < COUNT_OF(usual); i++)
        TRY(settings_require_number(from, KEYS(usual[i].key, NULL), usual[i].value, error));
    TRY(settings_positive(from, FACTOR_KEYS, &rope->factor, error));
    rope->scaling = ROPE_YARN;
    rope->beta_fast = YARN_BETA_FAST;
    rope->beta_slow = YARN_BETA_SLOW;
    rope->truncates = true;
    rope->gain *= yarn_gain(rope->factor, 1);
    return ASSAY_OK;
}

// To llama.cpp a factor with no type is linear, and early files have it under another key.
static assay_status read_gguf(model_config *self, const settings *from, assay_error *error) {
    rope_config *rope = &self->rope;
    words type = {"linear"};
    TRY(settings_word(from, KEYS("rope.scaling.type", NULL), &type, error));
    TRY(settings_number(from, KEYS("rope.scale_linear", NULL), &rope->factor, error));
    TRY(settings_number(from, FACTOR_KEYS, &rope->factor, error));
    TRY(settings_number(from, KEYS("rope.scaling.original_context_length", NULL),
                        &rope->original_context, error));
    if (rope->original_context == 0)
        rope->original_context = (double)self->context;
    rope->gain = 1;
    TRY(settings_positive(from, GAIN_KEYS, &rope->gain, error));
    // Gemma's local blocks would need factors of their own.
    if (strcmp(type.string, "yarn") == 0 && self->local_rope.base == 0)
        return read_gguf_yarn(rope, from, error);
    bool has_long_rope = self->architecture->has_long_rope;
    if (!has_long_rope)
        TRY(settings_require_number(from, GAIN_KEYS, 1, error));
    if (strcmp(type.string, "none") == 0 || (has_long_rope && strcmp(type.string, "longrope") == 0))
        return ASSAY_OK;
    if (strcmp(type.string, "linear") != 0)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is '%s', which is not supported",
                    settings_key(from, KEYS("rope.scaling.type", NULL)).string, type.string);
    if (rope->factor != 0 && rope->factor != 1)
        rope->scaling = ROPE_LINEAR;
    return ASSAY_OK;
}

// ---- Either ----

// "rope_scaling" replaces the other whole, with any base that it has.
const char *config_name_of_rope(const settings *from) {
    const json_t *scaling = json_object_get(from->json, "rope_scaling");
    bool is_empty = json_is_object(scaling) && json_object_size(scaling) == 0;
    return settings_has(from, KEYS(NULL, "rope_scaling")) && !is_empty ? "rope_scaling"
                                                                       : "rope_parameters";
}

assay_status config_read_rope(model_config *self, const settings *from, assay_error *error) {
    if (from->gguf)
        return read_gguf(self, from, error);
    const char *name = config_name_of_rope(from);
    const json_t *object = json_object_get(from->json, name);
    TRY(config_read_rope_object(self, object, name, &self->rope, error));
    if (self->rope.scaling == ROPE_LLAMA3 || self->rope.scaling == ROPE_YARN)
        TRY(settings_positive(from, ORIGINAL_KEYS, &self->rope.original_context, error));
    if (self->rope.scaling != ROPE_YARN)
        return ASSAY_OK;
    return error_context(error, complete_yarn(self, &(settings){.json = object}, error), "%s",
                         name);
}
