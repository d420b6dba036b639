// Granite's dense models: Llama, with a multiplier on the embedding, on the scores of attention, on
// what each layer adds, and on the logits.
#include "model/config.h"

#define SCALE_KEYS "attention.scale", "attention_multiplier"

static const config_field multipliers[] = {
    {{"embedding_scale", "embedding_multiplier"}, CONFIG_AT(embedding_scale), .is_real = true},
    {{SCALE_KEYS}, CONFIG_AT(attention_scale), .is_real = true},
    {{"residual_scale", "residual_multiplier"}, CONFIG_AT(residual_scale), .is_real = true},
    {{"logit_scale", "logits_scaling"}, CONFIG_AT(logit_divisor), .is_real = true},
    {{0}},
};

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    if (from->gguf && !settings_has(from, (setting_keys){SCALE_KEYS}))
        config->attention_scale = 0;
    return config_read_biases(config, from, error);
}

const architecture architecture_granite = {
    .name = "granite",
    .model_types = {"granite"},
    .defaults = {.layers = {{&attention_layer}, {&feed_forward_layer}},
                 .context = 2048,
                 .norm_eps = 1e-6,
                 .embedding_scale = 1,
                 .attention_scale = 1,
                 .residual_scale = 1,
                 .logit_divisor = 1,
                 .rope.base = 1e4},
    .fields = multipliers,
    .json_keys = {.followed = "hidden_act attention_bias mlp_bias embedding_multiplier "
                              "attention_multiplier residual_multiplier logits_scaling",
                  .inert = "sliding_window layer_types"},
    // To llama.cpp, a Granite that is not "finetuned" has no RoPE.
    .gguf_keys = {.followed = "attention.scale", .only_one = "rope.scaling.finetuned"},
    .activation_key = "hidden_act",
    .gguf_interleaves_rope = true,
    .read_ropes = config_read_rope,
    .complete = complete,
};
