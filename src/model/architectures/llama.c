// Llama 2 and 3, and the many models in their mould, such as SmolLM2: the plainest decoder.
#include "model/config.h"

const architecture architecture_llama = {
    .name = "llama",
    .model_types = {"llama"},
    .defaults = {.layers = {{&attention_layer}, {&feed_forward_layer}},
                 .context = 2048,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    // Models that were made from Mistral's may keep a window, which no Llama applies.
    .json_keys = {.followed = "hidden_act attention_bias mlp_bias",
                  .inert = "pretraining_tp sliding_window layer_types"},
    .gguf_keys = {.inert = "attention.sliding_window"},
    .activation_key = "hidden_act",
    .gguf_interleaves_rope = true,
    .read_ropes = config_read_rope,
    .complete = config_read_biases,
};
