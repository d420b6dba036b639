// Mistral: Llama, in which the first version's layers all have a window. GGUF calls it llama.
#include "model/config.h"

extern const architecture architecture_llama;

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    config->window = config_usual_window(from);
    TRY(config_read_window_of_all(config, from, error));
    return config_read_layer_types(config, from, error);
}

const architecture architecture_mistral = {
    .name = "mistral",
    .model_types = {"mistral"},
    .exports_as = &architecture_llama,
    .defaults = {.layers = {{&attention_layer}, {&feed_forward_layer}},
                 .kv_heads = 8,
                 .context = 131072,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    .json_keys = {.followed = "hidden_act sliding_window layer_types"},
    .activation_key = "hidden_act",
    .read_ropes = config_read_rope,
    .complete = complete,
};
