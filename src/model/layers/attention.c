// Causal attention with RoPE, over all earlier positions or over a window of them. Its state is a
// cache of keys and one of values.
#include "model/recorder.h"

enum {
    NORM,
    QUERY,
    KEY,
    VALUE,
    QUERY_BIAS,
    KEY_BIAS,
    VALUE_BIAS,
    QUERY_NORM,
    KEY_NORM,
    OUTPUT,
    OUTPUT_NORM
};
enum { KEY_CACHE, VALUE_CACHE };
enum {
    QKV,      // [(heads + 2 × kv_heads) × head_dim]
    ATTENDED, // [heads × head_dim]
};

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    int64_t dim = config->dim, head_dim = config->head_dim;
    int64_t queries = config->heads * head_dim, keys = config->kv_heads * head_dim;
    weight *weights = needs->weights;
    weights[NORM] =
        (weight){"attn_norm.weight", "input_layernorm.weight", .columns = dim, .norms_input = true};
    weights[QUERY] = (weight){"attn_q.weight", "self_attn.q_proj.weight", .rows = queries,
                              .columns = dim, .is_rotated = true};
    weights[KEY] = (weight){"attn_k.weight", "self_attn.k_proj.weight", .rows = keys,
                            .columns = dim,  .join = JOIN_BELOW,        .is_rotated = true};
    weights[VALUE] = (weight){"attn_v.weight", "self_attn.v_proj.weight", .rows = keys,
                              .columns = dim, .join = JOIN_BELOW};
    weights[OUTPUT] =
        (weight){"attn_output.weight", "self_attn.o_proj.weight", .rows = dim, .columns = queries};
    if (self->has_bias) {
        weights[QUERY_BIAS] = (weight){"attn_q.bias", "self_attn.q_proj.bias", .columns = queries};
        weights[KEY_BIAS] = (weight){"attn_k.bias", "self_attn.k_proj.bias", .columns = keys,
                                     .join = JOIN_AS_MATRIX, .matrix = KEY};
        weights[VALUE_BIAS] = (weight){"attn_v.bias", "self_attn.v_proj.bias", .columns = keys,
                                       .join = JOIN_AS_MATRIX, .matrix = VALUE};
    }
    if (self->norms_heads) {
        weights[QUERY_NORM] = (weight){"attn_q_norm.weight", "self_attn.q_norm.weight",
                                       .columns = head_dim, .scales_queries = true};
        weights[KEY_NORM] =
            (weight){"attn_k_norm.weight", "self_attn.k_norm.weight", .columns = head_dim};
    }
    if (self->norms_output)
        weights[OUTPUT_NORM] = (weight){"post_attention_norm.weight",
                                        "post_attention_layernorm.weight", .columns = dim};

    needs->states[KEY_CACHE] =
        (state_shape){"keys", .heads = config->kv_heads, .head_dim = head_dim};
    needs->states[VALUE_CACHE] =
        (state_shape){"values", .heads = config->kv_heads, .head_dim = head_dim};
    needs->window = config->is_local[block] ? config->window : 0;
    needs->scratch[QKV] = queries + 2 * keys;
    needs->scratch[ATTENDED] = queries;
}

// One product for each matrix that has not joined the one before it.
static void project_qkv(const recorder *pass, const layer_call *call) {
    int64_t column = 0;
    for (int i = 0; i < 3; i++) {
        assay_tensor w = call->weights[QUERY + i];
        if (w.buffer)
            record_projection(
                pass, "qkv", call->weights[NORM],
                ASSAY_MATMUL(.w = w, .bias = call->weights[QUERY_BIAS + i],
                             .out = pass_columns(pass, call->scratch[QKV], column, w.shape[0])));
        column += w.shape[0];
    }
}

static void record(recorder *pass, const layer_call *call) {
    const model_config *config = pass->config;
    const assay_tensor *weights = call->weights;
    const layer_state *state = call->state;
    const rope_config *rope = config->is_local[call->block] ? &config->local_rope : &config->rope;
    int64_t heads = config->heads, kv_heads = config->kv_heads, head_dim = config->head_dim;
    assay_tensor qkv = call->scratch[QKV], attended = call->scratch[ATTENDED];
    assay_tensor q = pass_heads(pass, qkv, 0, heads, head_dim);

    project_qkv(pass, call);
    record_op(
        pass, "rope and store",
        ASSAY_ROPE_STORE(.q = q, .keys = pass_heads(pass, qkv, heads, kv_heads, head_dim),
                         .values = pass_heads(pass, qkv, heads + kv_heads, kv_heads, head_dim),
                         .q_norm = weights[QUERY_NORM], .key_norm = weights[KEY_NORM],
                         .norm_eps = (float)config->norm_eps, .positions = pass->position, .out = q,
                         .key_cache = state->tensors[KEY_CACHE],
                         .value_cache = state->tensors[VALUE_CACHE], .base = (float)rope->base,
                         .factors = rope->scaling == ROPE_LLAMA3
                                        ? pass->own_weights[WEIGHT_ROPE_FACTORS]
                                        : (assay_tensor){0},
                         .position_scale =
                             rope->scaling == ROPE_LINEAR ? (float)(1 / rope->factor) : 1,
                         .interleaved = config->interleaves_rope));
    record_op(pass, "attention",
              ASSAY_ATTENTION(.q = q, .key_cache = state->tensors[KEY_CACHE],
                              .value_cache = state->tensors[VALUE_CACHE],
                              .positions = pass->position,
                              .out = pass_heads(pass, attended, 0, heads, head_dim),
                              .window = state->window, .scale = (float)config->attention_scale,
                              .causal = true, .mostly_short = state->mostly_short,
                              .max_capacity = state->max_capacity));
    attended = record_narrowing(pass, attended);
    record_branch(pass, "attention output", attended, weights[OUTPUT], weights[OUTPUT_NORM]);
}

const layer_kind attention_layer = {.describe = describe, .record = record};
