// The text of Gemma 3. Five layers of every six see only a window, and have a RoPE of their own.
// Each block has a norm after it as well as before.
#include <math.h>

#include "model/config.h"

static assay_status read_window(model_config *config, const settings *from, assay_error *error) {
    int64_t period = 6;
    config->window = from->gguf ? 0 : 4096;
    TRY(settings_integer(from, KEYS("attention.sliding_window", "sliding_window"), &config->window,
                         error));
    TRY(settings_integer(from, KEYS("attention.sliding_window_pattern", "sliding_window_pattern"),
                         &period, error));
    TRY(settings_number(from, KEYS("rope.freq_base_swa", "rope_local_base_freq"),
                        &config->local_rope.base, error));
    for (int64_t layer = 0; layer < config->layers && config->window > 0; layer++)
        config->is_local[layer] = period == 0 || (layer + 1) % period != 0;
    return config_read_layer_types(config, from, error);
}

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    // GGUF does not record this. Of the published sizes, only that of 62 layers has its own.
    int64_t scalar = !from->gguf            ? 256
                     : config->layers == 62 ? config->dim / config->heads
                                            : config->head_dim;
    TRY(settings_integer(from, KEYS(NULL, "query_pre_attn_scalar"), &scalar, error));
    if (scalar == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "query_pre_attn_scalar is 0");
    config->attention_scale = 1 / sqrt((double)scalar);
    TRY(settings_number(from, KEYS("final_logit_softcapping", "final_logit_softcapping"),
                        &config->logit_softcap, error));
    TRY(settings_require_number(from, KEYS(NULL, "attn_logit_softcapping"), 0, error));
    TRY(settings_require_number(from, KEYS(NULL, "use_bidirectional_attention"), 0, error));
    return read_window(config, from, error);
}

const architecture architecture_gemma3 = {
    .name = "gemma3",
    .model_types = {"gemma3_text", "gemma3"},
    // The models that also see images leave much to these.
    .defaults = {.heads = 8,
                 .kv_heads = 4,
                 .head_dim = 256,
                 .vocab = 262208,
                 .context = 131072,
                 .norm_eps = 1e-6,
                 .ties_output = true,
                 .rope.base = 1e6,
                 .local_rope.base = 1e4},
    .activation = ASSAY_ACTIVATION_GELU,
    .has_qk_norm = true,
    .has_output_norms = true,
    .scales_embedding = true,
    .offsets_norms = true,
    .complete = complete,
};
