// SmolLM3: Llama, in which every fourth block has no RoPE.
#include "model/config.h"

// Despite its name, the list has a 1 for each block that has RoPE.
static assay_status read_rope_blocks(model_config *config, const settings *from,
                                     assay_error *error) {
    int64_t period = 4;
    TRY(settings_integer(from, KEYS(NULL, "no_rope_layer_interval"), &period, error));
    bool is_listed = settings_has(from, KEYS(NULL, "no_rope_layers"));
    if (!is_listed && period == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "no_rope_layer_interval is 0");
    for (int64_t block = 0; block < config->blocks; block++) {
        const json_t *flag =
            json_array_get(json_object_get(from->json, "no_rope_layers"), (size_t)block);
        if (is_listed && !json_is_number(flag))
            return FAIL(error, ASSAY_ERROR_FILE, "no_rope_layers needs a 0 or a 1 for each layer");
        config->lacks_rope[block] =
            is_listed ? json_number_value(flag) == 0 : (block + 1) % period == 0;
    }
    return ASSAY_OK;
}

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    TRY(read_rope_blocks(config, from, error));
    bool has_window = false;
    TRY(settings_flag(from, KEYS(NULL, "use_sliding_window"), &has_window, error));
    TRY(settings_integer(from, KEYS(NULL, "sliding_window"), &config->window, error));
    config->local_rope = config->rope;
    for (int64_t block = 0; block < config->blocks; block++)
        config->is_local[block] = has_window && config->window > 0 && config->lacks_rope[block];
    TRY(config_read_layer_types(config, from, error));
    return config_read_biases(config, from, error);
}

const architecture architecture_smollm3 = {
    .name = "smollm3",
    .model_types = {"smollm3"},
    .defaults = {.layers = {{&attention_layer}, {&feed_forward_layer}},
                 .kv_heads = 4,
                 .context = 32768,
                 .norm_eps = 1e-6,
                 .ties_output = true,
                 .rope.base = 2e6},
    .json_keys = {.followed =
                      "hidden_act attention_bias mlp_bias no_rope_layers "
                      "no_rope_layer_interval use_sliding_window sliding_window layer_types",
                  .inert = "pretraining_tp max_window_layers"},
    .gguf_keys = {.inert = "attention.sliding_window"},
    .activation_key = "hidden_act",
    .gguf_interleaves_rope = true,
    .read_ropes = config_read_rope,
    .complete = complete,
};
