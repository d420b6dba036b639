#include "model/roles.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef enum extent { NONE, DIM, QUERIES, KEYS, HEAD, PAIRS, FEED_FORWARD, VOCAB } extent;

// clang-format off
static const struct {
    const char *gguf, *safetensors;
    extent rows, columns;
} roles[ROLE_COUNT] = {
    [ROLE_EMBEDDING]               = {"token_embd.weight", "embed_tokens.weight", VOCAB, DIM},
    [ROLE_OUTPUT]                  = {"output.weight", "lm_head.weight", VOCAB, DIM},
    [ROLE_OUTPUT_NORM]             = {"output_norm.weight", "norm.weight", NONE, DIM},
    [ROLE_ROPE_FACTORS]            = {"rope_freqs.weight", "", NONE, PAIRS},
    [ROLE_ATTENTION_NORM]          = {"attn_norm.weight", "input_layernorm.weight", NONE, DIM},
    [ROLE_QUERY]                   = {"attn_q.weight", "self_attn.q_proj.weight", QUERIES, DIM},
    [ROLE_KEY]                     = {"attn_k.weight", "self_attn.k_proj.weight", KEYS, DIM},
    [ROLE_VALUE]                   = {"attn_v.weight", "self_attn.v_proj.weight", KEYS, DIM},
    [ROLE_QUERY_BIAS]              = {"attn_q.bias", "self_attn.q_proj.bias", NONE, QUERIES},
    [ROLE_KEY_BIAS]                = {"attn_k.bias", "self_attn.k_proj.bias", NONE, KEYS},
    [ROLE_VALUE_BIAS]              = {"attn_v.bias", "self_attn.v_proj.bias", NONE, KEYS},
    [ROLE_QUERY_NORM]              = {"attn_q_norm.weight", "self_attn.q_norm.weight", NONE, HEAD},
    [ROLE_KEY_NORM]                = {"attn_k_norm.weight", "self_attn.k_norm.weight", NONE, HEAD},
    [ROLE_ATTENTION_OUTPUT]        = {"attn_output.weight", "self_attn.o_proj.weight", DIM, QUERIES},
    [ROLE_AFTER_ATTENTION_NORM]    = {"post_attention_norm.weight", "post_attention_layernorm.weight", NONE, DIM},
    [ROLE_FEED_FORWARD_NORM]       = {"ffn_norm.weight", "pre_feedforward_layernorm.weight", NONE, DIM},
    [ROLE_GATE]                    = {"ffn_gate.weight", "mlp.gate_proj.weight", FEED_FORWARD, DIM},
    [ROLE_UP]                      = {"ffn_up.weight", "mlp.up_proj.weight", FEED_FORWARD, DIM},
    [ROLE_DOWN]                    = {"ffn_down.weight", "mlp.down_proj.weight", DIM, FEED_FORWARD},
    [ROLE_AFTER_FEED_FORWARD_NORM] = {"post_ffw_norm.weight", "post_feedforward_layernorm.weight", NONE, DIM},
};
// clang-format on

bool role_is_used(const model_config *config, role role, int64_t layer) {
    if (role < FIRST_LAYER_ROLE && layer > 0)
        return false;
    switch (role) {
    case ROLE_OUTPUT: return !config->ties_output;
    case ROLE_ROPE_FACTORS: return config->rope.scaling == ROPE_LLAMA3;
    case ROLE_QUERY_BIAS:
    case ROLE_KEY_BIAS:
    case ROLE_VALUE_BIAS: return config->architecture->has_qkv_bias;
    case ROLE_QUERY_NORM:
    case ROLE_KEY_NORM: return config->architecture->has_qk_norm;
    case ROLE_AFTER_ATTENTION_NORM:
    case ROLE_AFTER_FEED_FORWARD_NORM: return config->architecture->has_output_norms;
    default: return true;
    }
}

bool role_is_norm(role role) {
    return strstr(roles[role].gguf, "_norm.") != NULL;
}

role_shape role_shape_of(const model_config *config, role role) {
    const int64_t sizes[] = {[DIM] = config->dim,
                             [QUERIES] = config->heads * config->head_dim,
                             [KEYS] = config->kv_heads * config->head_dim,
                             [HEAD] = config->head_dim,
                             [PAIRS] = config->head_dim / 2,
                             [FEED_FORWARD] = config->feed_forward_dim,
                             [VOCAB] = config->vocab};
    return (role_shape){sizes[roles[role].rows], sizes[roles[role].columns]};
}

static words name_in(const char *layers, int64_t layer, role role, const char *rest) {
    words name = {""};
    if (role >= FIRST_LAYER_ROLE)
        snprintf(name.string, sizeof name.string, "%s.%" PRId64 ".", layers, layer);
    string_append(name.string, sizeof name.string, "%s", rest);
    return name;
}

words role_gguf_name(role role, int64_t layer) {
    return name_in("blk", layer, role, roles[role].gguf);
}

words role_safetensors_name(const model_config *config, role role, int64_t layer) {
    // With one norm between the two blocks, transformers names it for the block before.
    if (role == ROLE_FEED_FORWARD_NORM && !config->architecture->has_output_norms)
        role = ROLE_AFTER_ATTENTION_NORM;
    return name_in("layers", layer, role, roles[role].safetensors);
}

// Rounding the output matrix to 4 bits costs far more quality than it saves bytes.
assay_type role_quantized_type(const model_config *config, role role, assay_type stored,
                               assay_type wanted) {
    role_shape shape = role_shape_of(config, role);
    if (assay_type_block(wanted) <= 1 || assay_type_block(stored) > 1 || shape.rows == 0 ||
        shape.columns % assay_type_block(wanted))
        return stored;
    return role == (config->ties_output ? ROLE_EMBEDDING : ROLE_OUTPUT) ? ASSAY_Q8_0 : wanted;
}
