// The text of Gemma 3. Five blocks of every six see only a window, and have a RoPE of their own.
// Each layer has a norm after it as well as before.
#include <math.h>

#include "base/sizes.h"
#include "model/config.h"

// ---- RoPE ----

static const json_t *member(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

// `global` is the set of the global layers, to which "rope_scaling" is added. transformers 5 passes
// over a scaling that lacks "rope_type", and one that is for no kind of layer. Its version 4 and
// llama.cpp follow them, so neither reading is safe.
static assay_status merge_global_rope(const json_t *json, json_t *global, assay_error *error) {
    const json_t *sets = member(json, "rope_parameters"), *scaling = member(json, "rope_scaling");
    const json_t *own = member(sets, "full_attention");
    if (json_object_size(sets) > 0 && !own && !member(sets, "sliding_attention"))
        return FAIL(error, ASSAY_ERROR_FILE,
                    "rope_parameters needs a set for full_attention or sliding_attention");
    if ((sets && !json_is_object(sets)) || (own && !json_is_object(own)) ||
        (scaling && !json_is_object(scaling)))
        return FAIL(error, ASSAY_ERROR_FILE, "rope_parameters and rope_scaling must be objects");
    if (!global || (own && json_object_update(global, (json_t *)own) != 0))
        return FAIL_NO_MEMORY(error);
    if (!scaling || json_equal(scaling, sets)) // some writers repeat the one as the other
        return ASSAY_OK;
    if (json_object_update(global, (json_t *)scaling) != 0)
        return FAIL_NO_MEMORY(error);
    if (member(scaling, "type") && !member(scaling, "rope_type") &&
        !json_equal(member(scaling, "type"), member(global, "rope_type")))
        return FAIL(error, ASSAY_ERROR_FILE, "rope_scaling has type, but needs rope_type");
    return ASSAY_OK;
}

static assay_status read_json_ropes(model_config *config, const settings *from,
                                    assay_error *error) {
    json_t *global = json_object();
    const char *name = member(from->json, "rope_scaling") ? "rope_scaling" : "rope_parameters";
    assay_status status = merge_global_rope(from->json, global, error);
    if (status == ASSAY_OK)
        status = config_read_rope_object(config, global, name, &config->rope, error);
    json_decref(global);
    TRY(status);
    if (config->rope.scaling == ROPE_YARN)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s: 'yarn' is not supported for Gemma 3",
                    name);
    const json_t *local = member(member(from->json, "rope_parameters"), "sliding_attention");
    TRY(config_read_rope_object(config, local, "rope_parameters", &config->local_rope, error));
    if (config->local_rope.scaling >= ROPE_LLAMA3)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "rope_parameters: only linear scaling is supported for sliding_attention");
    return ASSAY_OK;
}

// llama.cpp's converter always writes general.type, and `assay quantize` rope.dimension_count.
static bool is_from_ollama(const settings *from) {
    static const char *const own_keys[] = {"rope.local.freq_base", "rope.global.freq_base",
                                           "mm.tokens_per_image"};
    for (int i = 0; i < COUNT_OF(own_keys); i++)
        if (settings_has(from, KEYS(own_keys[i], NULL)))
            return true;
    return !gguf_find(from->gguf, "general.type") &&
           !settings_has(from, KEYS("rope.dimension_count", NULL));
}

// Ollama has keys of its own. It also leaves out the scaling of the models with a long context.
static assay_status read_gguf_ropes(model_config *config, const settings *from,
                                    assay_error *error) {
    if (!settings_has(from, KEYS("rope.freq_base", NULL)))
        TRY(settings_number(from, KEYS("rope.global.freq_base", NULL), &config->rope.base, error));
    if (config->context >= 131072 && is_from_ollama(from))
        config->rope.factor = 8;
    return config_read_rope(config, from, error);
}

static assay_status read_ropes(model_config *config, const settings *from, assay_error *error) {
    double *local_base = &config->local_rope.base;
    TRY(settings_number(from, KEYS("rope.local.freq_base", NULL), local_base, error));
    TRY(settings_number(from, KEYS("rope.freq_base_swa", "rope_local_base_freq"), local_base,
                        error));
    return from->gguf ? read_gguf_ropes(config, from, error) : read_json_ropes(config, from, error);
}

// ---- The rest ----

#define PATTERN_KEYS KEYS("attention.sliding_window_pattern", "sliding_window_pattern")

static assay_status read_window_flags(model_config *config, const settings *from,
                                      assay_error *error) {
    words key = settings_key(from, PATTERN_KEYS);
    gguf_array flags;
    TRY(gguf_get_array(from->gguf, key.string, GGUF_INTEGERS, &flags, error));
    if (flags.count != (size_t)config->blocks)
        return FAIL(error, ASSAY_ERROR_FILE, "%s has %zu flags for %d layers", key.string,
                    flags.count, (int)config->blocks);
    for (int64_t layer = 0; layer < config->blocks; layer++)
        config->is_local[layer] = gguf_next_integer(&flags) != 0 && config->window > 0;
    return ASSAY_OK;
}

static assay_status read_window(model_config *config, const settings *from, assay_error *error) {
    config->window = from->gguf ? 0 : config_usual_window(from);
    TRY(settings_integer(from, KEYS("attention.sliding_window", "sliding_window"), &config->window,
                         error));
    const gguf_item *pattern =
        from->gguf ? gguf_find(from->gguf, settings_key(from, PATTERN_KEYS).string) : NULL;
    if (pattern && pattern->type == GGUF_ARRAY)
        return read_window_flags(config, from, error);
    int64_t period = 6;
    TRY(settings_integer(from, PATTERN_KEYS, &period, error));
    for (int64_t layer = 0; layer < config->blocks && (config->window > 0 || !from->gguf); layer++)
        config->is_local[layer] = period == 0 || (layer + 1) % period != 0;
    return config_read_layer_types(config, from, error);
}

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    // GGUF does not record this. Of the published sizes, only that of 62 layers has its own.
    int64_t usual = !from->gguf            ? 256
                    : config->blocks == 62 ? config->dim / config->heads
                                           : config->head_dim;
    double scalar = (double)usual;
    TRY(settings_number(from, KEYS(NULL, "query_pre_attn_scalar"), &scalar, error));
    if (scalar == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "query_pre_attn_scalar is 0");
    config->attention_scale = 1 / sqrt(scalar);
    config->embedding_scale = sqrtf((float)config->dim);
    TRY(settings_number(from, KEYS("final_logit_softcapping", "final_logit_softcapping"),
                        &config->logit_softcap, error));
    return read_window(config, from, error);
}

const architecture architecture_gemma3 = {
    .name = "gemma3",
    .model_types = {"gemma3_text", "gemma3"},
    // The models that also see images leave much to these.
    .defaults = {.layers = {{&attention_layer, .norms_heads = true, .norms_output = true},
                            {&feed_forward_layer, .sizes = {9216}, .norms_output = true}},
                 .blocks = 26,
                 .dim = 2304,
                 .heads = 8,
                 .kv_heads = 4,
                 .head_dim = 256,
                 .vocab = 262208,
                 .context = 131072,
                 .norm_eps = 1e-6,
                 .activation = ASSAY_ACTIVATION_GELU,
                 .ties_output = true,
                 .rope.base = 1e6,
                 .local_rope.base = 1e4},
    .json_keys = {.followed = "hidden_activation query_pre_attn_scalar final_logit_softcapping "
                              "sliding_window sliding_window_pattern layer_types "
                              "rope_local_base_freq text_config",
                  .inert = "vision_config mm_tokens_per_image boi_token_index eoi_token_index "
                           "image_token_index image_token_id",
                  .only_off = "attention_bias attn_logit_softcapping use_bidirectional_attention"},
    .gguf_keys = {.followed = "final_logit_softcapping attention.sliding_window "
                              "attention.sliding_window_pattern rope.freq_base_swa "
                              "rope.local.freq_base rope.global.freq_base"},
    .activation_key = "hidden_activation",
    .offsets_norms = true,
    .read_ropes = read_ropes,
    .complete = complete,
};
