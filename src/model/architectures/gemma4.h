// What Gemma 4 shares with its relative that has no encoders of images and sound.
#pragma once

#include "model/config.h"

// clang-format off
#define GEMMA4_DEFAULTS                                                                            \
    .layers = {{&attention_layer, .norms_heads = true, .norms_values = true, .norms_output = true}, \
               {&feed_forward_layer, .sizes = {9216}, .norms_output = true}},                      \
    .blocks = 30, .dim = 2304, .heads = 8, .kv_heads = 4, .head_dim = 256, .vocab = 262144,        \
    .norm_eps = 1e-6, .attention_scale = 1, .activation = ASSAY_ACTIVATION_GELU,                   \
    .ties_output = true, .rope.base = 1e6, .local_rope.base = 1e4
// clang-format on

#define GEMMA4_FOLLOWED_KEYS                                                                       \
    "hidden_activation final_logit_softcapping sliding_window layer_types global_head_dim "        \
    "num_global_key_value_heads per_layer_config attention_k_eq_v num_kv_shared_layers "           \
    "use_double_wide_mlp use_bidirectional_attention text_config"
#define GEMMA4_INERT_KEYS                                                                          \
    "vision_config audio_config boi_token_id eoi_token_id image_token_id video_token_id "          \
    "boa_token_id eoa_token_index audio_token_id"

extern const architecture architecture_gemma4;

// Which blocks are local, and their sizes of heads too, since RoPE's sizes are checked against
// those.
assay_status gemma4_read_ropes(model_config *config, const settings *from, assay_error *error);

// All but the experts and the blocks' inputs.
assay_status gemma4_complete_dense(model_config *config, const settings *from, assay_error *error);
