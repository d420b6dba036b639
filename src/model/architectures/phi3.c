// Phi-3 and Phi-4: Llama with q, k and v in one matrix, and gate and up in another. RoPE may turn
// only a part of each head, and may be LongRoPE, which has one set of factors for texts within the
// original context and one for longer texts.
#include <float.h>
#include <math.h>
#include <string.h>

#include "model/config.h"

#define SHARE_KEYS KEYS(NULL, "partial_rotary_factor")
#define ORIGINAL_KEYS                                                                              \
    KEYS("rope.scaling.original_context_length", "original_max_position_embeddings")

static assay_status read_factors(const settings *from, const char *key, int64_t count,
                                 float *factors, assay_error *error) {
    const json_t *list = json_object_get(from->json, key);
    bool is_sound = count <= MOST_LISTED_FACTORS && json_array_size(list) == (size_t)count;
    for (int64_t i = 0; is_sound && i < count; i++) {
        double factor = json_number_value(json_array_get(list, (size_t)i));
        is_sound = factor >= FLT_MIN && factor <= FLT_MAX;
        factors[i] = is_sound ? (float)factor : 1;
    }
    return is_sound ? ASSAY_OK
                    : FAIL(error, ASSAY_ERROR_FILE, "%s must be a list of %d numbers above 0", key,
                           (int)count);
}

static assay_status read_long_rope(model_config *config, const settings *own, assay_error *error) {
    rope_config *rope = &config->rope;
    rope->scaling = ROPE_LONG;
    if (rope->original_context < 2)
        return FAIL(error, ASSAY_ERROR_FILE, "original_max_position_embeddings is below 2");
    double factor = (double)config->context / rope->original_context;
    TRY(settings_number(own, KEYS(NULL, "factor"), &factor, error));
    rope->gain = factor > 1 ? sqrt(1 + log(factor) / log(rope->original_context)) : 1;
    TRY(settings_positive(own, KEYS(NULL, "attention_factor"), &rope->gain, error));
    int64_t pairs = config->rotary_dim / 2;
    TRY(read_factors(own, "short_factor", pairs, config->short_factors, error));
    return read_factors(own, "long_factor", pairs, config->long_factors, error);
}

// `own` is the object of RoPE's settings. Early files call LongRoPE su or yarn.
static assay_status read_object(model_config *config, const settings *own, double share,
                                assay_error *error) {
    words type = {"default"};
    TRY(config_read_rope_type(own, &type, &config->rope, error));
    TRY(settings_number(own, SHARE_KEYS, &share, error));
    config->rotary_dim = (int64_t)((double)config->head_dim * fmin(share, 2));
    TRY(keys_check_rope(own->json, error));
    if (strcmp(type.string, "longrope") == 0 || strcmp(type.string, "su") == 0 ||
        strcmp(type.string, "yarn") == 0)
        return read_long_rope(config, own, error);
    return strcmp(type.string, "default") == 0
               ? ASSAY_OK
               : FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                      "its RoPE scaling is '%s', and Phi-3 has only longrope", type.string);
}

// In GGUF, what tells of LongRoPE is its tensors.
static assay_status read_ropes(model_config *config, const settings *from, assay_error *error) {
    if (from->gguf) {
        TRY(settings_integer(from, KEYS("rope.dimension_count", NULL), &config->rotary_dim, error));
        return config_read_rope(config, from, error);
    }
    double share = 1;
    TRY(settings_number(from, SHARE_KEYS, &share, error));
    TRY(settings_number(from, ORIGINAL_KEYS, &config->rope.original_context, error));
    const char *name = config_name_of_rope(from);
    const settings own = {.json = json_object_get(from->json, name)};
    return error_context(error, read_object(config, &own, share, error), "%s", name);
}

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    TRY(config_check_rotary_dim(config, from, error));
    return config_read_window_of_all(config, from, error);
}

const architecture architecture_phi3 = {
    .name = "phi3",
    .model_types = {"phi3"},
    .defaults = {.layers = {{&attention_layer, .is_fused = true},
                            {&feed_forward_layer, .is_fused = true}},
                 .context = 4096,
                 .norm_eps = 1e-5,
                 .rope = {.base = 1e4, .original_context = 4096}},
    .json_keys = {.followed = "hidden_act sliding_window partial_rotary_factor",
                  .inert = "resid_pdrop embd_pdrop layer_types"},
    .gguf_keys = {.followed = "attention.sliding_window",
                  .inert = "attention.sliding_window_pattern rope.freq_base_swa"},
    .activation_key = "hidden_act",
    .has_long_rope = true,
    .read_ropes = read_ropes,
    .complete = complete,
};
