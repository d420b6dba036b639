// Qwen3's dense models: Qwen2 with a norm on each head of q and k, in place of the biases.
#include "model/config.h"

const architecture architecture_qwen3 = {
    .name = "qwen3",
    .model_types = {"qwen3"},
    .defaults = {.layers = {{&attention_layer, .norms_heads = true}, {&feed_forward_layer}},
                 .head_dim = 128,
                 .context = 32768,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    .json_keys = {.followed = "hidden_act use_sliding_window sliding_window max_window_layers "
                              "layer_types",
                  .only_off = "attention_bias"},
    .gguf_keys = {.inert = "attention.sliding_window"},
    .activation_key = "hidden_act",
    .read_ropes = config_read_rope,
    .complete = qwen_read_window,
};
