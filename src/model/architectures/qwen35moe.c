// Qwen3.5 and its successors with experts, and a shared one, in place of each feed-forward layer.
#include "model/architectures/qwen35.h"

const architecture architecture_qwen35moe = {
    .name = "qwen35moe",
    .model_types = {"qwen3_5_moe_text", "qwen3_5_moe"},
    .defaults = {.layers = {QWEN35_MIXERS, [QWEN35_LAST_ROW] = {&shared_experts_layer,
                                                                .sizes = {256, 8, 512, 512}}},
                 .blocks = 40,
                 .dim = 2048,
                 .heads = 16,
                 .kv_heads = 2,
                 .head_dim = 256,
                 .vocab = 248320,
                 .context = 32768,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    .json_keys = {.followed =
                      QWEN35_FOLLOWED " num_experts num_experts_per_tok moe_intermediate_size "
                                      "shared_expert_intermediate_size",
                  .inert = QWEN35_INERT " output_router_logits router_aux_loss_coef",
                  .only_off = "attention_bias mlp_only_layers",
                  .only_one = "attn_output_gate"},
    .gguf_keys = {.followed = QWEN35_GGUF_FOLLOWED " expert_count",
                  .inert = "rope.dimension_sections"},
    .activation_key = "hidden_act",
    .offsets_norms = true,
    .has_partial_rope = true,
    .read_ropes = qwen35_read_ropes,
    .complete = qwen35_complete,
    .write_keys = qwen35_write_keys,
};
