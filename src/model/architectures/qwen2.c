// Qwen2 and Qwen2.5: Llama with a bias on q, k and v. The upper layers may have a window.
#include "model/config.h"

assay_status qwen_read_window(model_config *config, const settings *settings, assay_error *error) {
    bool has_window = false;
    int64_t first_local = 28;
    TRY(settings_flag(settings, KEYS(NULL, "use_sliding_window"), &has_window, error));
    config->local_rope = config->rope;
    if (has_window) {
        config->window = config_usual_window(settings);
        TRY(settings_integer(settings, KEYS(NULL, "sliding_window"), &config->window, error));
        TRY(settings_integer(settings, KEYS(NULL, "max_window_layers"), &first_local, error));
    }
    for (int64_t layer = first_local; layer < config->blocks; layer++)
        config->is_local[layer] = config->window > 0;
    return config_read_layer_types(config, settings, error);
}

const architecture architecture_qwen2 = {
    .name = "qwen2",
    .model_types = {"qwen2"},
    .defaults = {.layers = {{&attention_layer, .has_bias = true}, {&feed_forward_layer}},
                 .context = 32768,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    .json_keys = {.followed = "hidden_act use_sliding_window sliding_window max_window_layers "
                              "layer_types"},
    .gguf_keys = {.inert = "attention.sliding_window"},
    .activation_key = "hidden_act",
    .read_ropes = config_read_rope,
    .complete = qwen_read_window,
};
