// What Qwen3.5's dense models share with those that have experts.
#pragma once

#include "model/layers/delta_net.h"

enum { QWEN35_DELTA_ROW, QWEN35_ATTENTION_ROW, QWEN35_LAST_ROW };

bool qwen35_is_recurrent(const model_config *config, int64_t block);
bool qwen35_attends(const model_config *config, int64_t block);

// The first two rows of its layers.
#define QWEN35_MIXERS                                                                              \
    [QWEN35_DELTA_ROW] = {&delta_net_layer, qwen35_is_recurrent, .sizes = {4, 128, 16, 32, 128}},  \
    [QWEN35_ATTENTION_ROW] = {&attention_layer, qwen35_attends, .norms_heads = true,               \
                              .gates_output = true}

#define QWEN35_FOLLOWED                                                                            \
    "hidden_act text_config layer_types full_attention_interval partial_rotary_factor "            \
    "linear_conv_kernel_dim linear_key_head_dim linear_value_head_dim linear_num_key_heads "       \
    "linear_num_value_heads output_gate_type"
#define QWEN35_INERT                                                                               \
    "vision_config image_token_id video_token_id vision_start_token_id vision_end_token_id "       \
    "sliding_window"
#define QWEN35_GGUF_FOLLOWED "nextn_predict_layers attention.recurrent_layers"

assay_status qwen35_read_ropes(model_config *config, const settings *from, assay_error *error);
assay_status qwen35_complete(model_config *config, const settings *from, assay_error *error);
void qwen35_write_keys(const model_config *config, gguf_header *out);
