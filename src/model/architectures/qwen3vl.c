// The text of Qwen3-VL. Its RoPE has sections for time, height and width, which in a text all have
// the same position. What is left is Qwen3.
#include "model/config.h"

extern const architecture architecture_qwen3;

const architecture architecture_qwen3vl = {
    .name = "qwen3vl",
    .model_types = {"qwen3_vl_text", "qwen3_vl"},
    .exports_as = &architecture_qwen3,
    .defaults = {.layers = {{&attention_layer, .norms_heads = true}, {&feed_forward_layer}},
                 .kv_heads = 32,
                 .head_dim = 128,
                 .context = 128000,
                 .norm_eps = 1e-6,
                 .rope.base = 5e5},
    .json_keys = {.followed = "hidden_act text_config",
                  .inert = "vision_config image_token_id video_token_id vision_start_token_id "
                           "vision_end_token_id sliding_window layer_types",
                  .only_off = "attention_bias"},
    .gguf_keys = {.inert = "rope.dimension_sections"},
    .activation_key = "hidden_act",
    .read_ropes = config_read_rope,
};
