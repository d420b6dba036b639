// Qwen3 with experts in place of each feed-forward layer.
#include "model/layers/experts.h"

enum { EXPERTS_ROW = 1 };

static assay_status read_window(model_config *config, const settings *from, assay_error *error) {
    bool has_window = false;
    TRY(settings_flag(from, KEYS(NULL, "use_sliding_window"), &has_window, error));
    if (!has_window)
        return ASSAY_OK;
    config->window = config_usual_window(from);
    return config_read_window_of_all(config, from, error);
}

// GGUF has no key for norm_topk_prob, which every published model sets.
static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    layer *experts = &config->layers[EXPERTS_ROW];
    bool renormalizes = from->gguf;
    TRY(settings_flag(from, KEYS(NULL, "norm_topk_prob"), &renormalizes, error));
    experts->keeps_scores = !renormalizes;
    TRY(experts_read_count(experts, from, "num_local_experts", error));
    return read_window(config, from, error);
}

const architecture architecture_qwen3moe = {
    .name = "qwen3moe",
    .model_types = {"qwen3_moe"},
    .defaults = {.layers = {{&attention_layer, .norms_heads = true},
                            [EXPERTS_ROW] = {&experts_layer, .sizes = {128, 8, 768}}},
                 .context = 32768,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    .json_keys = {.followed = "hidden_act use_sliding_window sliding_window num_experts "
                              "num_local_experts num_experts_per_tok moe_intermediate_size "
                              "norm_topk_prob",
                  .inert = "output_router_logits router_aux_loss_coef layer_types",
                  .only_off = "attention_bias mlp_only_layers",
                  .only_one = "decoder_sparse_step"},
    .gguf_keys = {.followed = "expert_count", .inert = "attention.sliding_window"},
    .activation_key = "hidden_act",
    .read_ropes = config_read_rope,
    .complete = complete,
};
