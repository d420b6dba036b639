// Causal attention with RoPE, over all earlier positions or over a window of them. Its state is a
// cache of keys and one of values, unless it reads those of an earlier block.
#include <math.h>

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
    VALUE_NORM,
    SINKS,
    OUTPUT,
    OUTPUT_BIAS,
    OUTPUT_NORM
};
enum { KEY_CACHE, VALUE_CACHE };
enum {
    QKV,      // [(heads + 2 × kv_heads) × head_dim]
    ATTENDED, // [heads × head_dim]
};

static head_sizes sizes_in(const model_config *config, int64_t block) {
    return config_heads(config, config->is_local[block]);
}

static bool keys_are_values(const model_config *config, int64_t block) {
    return config->keys_are_values && !config->is_local[block];
}

static void ones(int64_t count, float *values) {
    for (int64_t i = 0; i < count; i++)
        values[i] = 1;
}

static void global_ones(const model_config *config, float *values) {
    ones(config_heads(config, false).head_dim, values);
}

static void local_ones(const model_config *config, float *values) {
    ones(config_heads(config, true).head_dim, values);
}

// Some files still have the weights that would make its keys and values.
static void reuse_caches(int64_t blocks_back, layer_needs *needs) {
    static const int unused[] = {KEY, VALUE, KEY_NORM, VALUE_NORM};
    for (int i = 0; i < COUNT_OF(unused); i++) {
        needs->weights[unused[i]].is_tied = true;
        needs->weights[unused[i]].join = JOIN_NONE;
    }
    needs->states[KEY_CACHE] = needs->states[VALUE_CACHE] = (state_shape){0};
    needs->blocks_back = blocks_back;
}

// The heads that the product of q gives. Their gates are as many more, after them all.
static int64_t projected_heads(const layer *self, const model_config *config) {
    return config->heads * (self->gates_output ? 2 : 1);
}

static void describe(const layer *self, const model_config *config, int64_t block,
                     layer_needs *needs) {
    head_sizes sizes = sizes_in(config, block);
    int64_t dim = config->dim, head_dim = sizes.head_dim;
    int64_t queries = config->heads * head_dim, keys = sizes.kv_heads * head_dim;
    weight *weights = needs->weights;
    weights[NORM] =
        (weight){"attn_norm.weight", "input_layernorm.weight", .columns = dim, .norms_input = true};
    weights[QUERY] = (weight){"attn_q.weight",
                              "self_attn.q_proj.weight",
                              .rows = projected_heads(self, config) * head_dim,
                              .columns = dim,
                              .is_rotated = true,
                              .gated_head = self->gates_output ? head_dim : 0};
    weights[KEY] = (weight){"attn_k.weight", "self_attn.k_proj.weight", .rows = keys,
                            .columns = dim,  .join = JOIN_BELOW,        .is_rotated = true};
    weights[VALUE] = (weight){"attn_v.weight", "self_attn.v_proj.weight", .rows = keys,
                              .columns = dim, .join = JOIN_BELOW};
    if (keys_are_values(config, block))
        weights[VALUE] = (weight){0};
    if (self->is_fused) {
        weights[QUERY] = (weight){"attn_qkv.weight", "self_attn.qkv_proj.weight",
                                  .rows = queries + 2 * keys, .columns = dim};
        weights[KEY] = weights[VALUE] = (weight){0};
    }
    weights[OUTPUT] =
        (weight){"attn_output.weight", "self_attn.o_proj.weight", .rows = dim, .columns = queries};
    if (self->has_bias) {
        weights[QUERY_BIAS] = (weight){"attn_q.bias", "self_attn.q_proj.bias", .columns = queries,
                                       .is_rotated = true};
        weights[KEY_BIAS] =
            (weight){"attn_k.bias",          "self_attn.k_proj.bias", .columns = keys,
                     .join = JOIN_AS_MATRIX, .matrix = KEY,           .is_rotated = true};
        weights[VALUE_BIAS] = (weight){"attn_v.bias", "self_attn.v_proj.bias", .columns = keys,
                                       .join = JOIN_AS_MATRIX, .matrix = VALUE};
    }
    if (self->has_output_bias)
        weights[OUTPUT_BIAS] =
            (weight){"attn_output.bias", "self_attn.o_proj.bias", .columns = dim};
    if (self->norms_heads) {
        weights[QUERY_NORM] = (weight){"attn_q_norm.weight", "self_attn.q_norm.weight",
                                       .columns = head_dim, .scales_queries = true};
        weights[KEY_NORM] =
            (weight){"attn_k_norm.weight", "self_attn.k_norm.weight", .columns = head_dim};
    }
    if (self->norms_values)
        weights[VALUE_NORM] =
            (weight){"(the values' norm)", .columns = head_dim, .is_never_stored = true,
                     .compute = config->is_local[block] ? local_ones : global_ones};
    if (self->has_sinks)
        weights[SINKS] = (weight){"attn_sinks.weight", "self_attn.sinks", .columns = config->heads};
    if (self->norms_output)
        weights[OUTPUT_NORM] = (weight){"post_attention_norm.weight",
                                        "post_attention_layernorm.weight", .columns = dim};

    needs->states[KEY_CACHE] = (state_shape){"keys", .heads = sizes.kv_heads, .head_dim = head_dim};
    needs->states[VALUE_CACHE] =
        (state_shape){"values", .heads = sizes.kv_heads, .head_dim = head_dim};
    needs->window = config->is_local[block] ? config->window : 0;
    needs->scratch[QKV] = projected_heads(self, config) * head_dim + 2 * keys;
    needs->scratch[ATTENDED] = queries;
    if (config_cache_owner(config, block) != block)
        reuse_caches(block - config_cache_owner(config, block), needs);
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

// [rows, heads, head_dim] as the ops take a paged pass in which each row is a sequence.
static assay_tensor by_sequence(const recorder *pass, assay_tensor heads) {
    if (!pass->lengths.buffer || pass->ends.buffer || !heads.buffer)
        return heads;
    return (assay_tensor){heads.buffer, .offset = heads.offset, .type = heads.type,
                          .shape = {heads.shape[0], 1, heads.shape[1], heads.shape[2]},
                          .strides = {heads.strides[0], heads.strides[0], heads.strides[1], 1}};
}

// Without pages, `ends` tells only the recurrent ops of the padding.
static assay_tensor paged_ends(const recorder *pass) {
    return pass->lengths.buffer ? pass->ends : (assay_tensor){0};
}

typedef struct cache_scales {
    float keys, values;
} cache_scales;

static cache_scales scales_of_cache(const model_config *config, int64_t block,
                                    const layer_state *state) {
    if (state->tensors[KEY_CACHE].type != ASSAY_F8_E4M3)
        return (cache_scales){0};
    int64_t owner = config_cache_owner(config, block);
    return (cache_scales){.keys = config->key_scales[owner], .values = config->value_scales[owner]};
}

// Puts the new keys and values in the cache, and returns the gain that the scores still need.
static double rotate_and_store(const recorder *pass, const layer_call *call, assay_tensor q) {
    const model_config *config = pass->config;
    head_sizes sizes = sizes_in(config, call->block);
    int64_t heads = projected_heads(call->layer, config);
    int64_t kv_heads = sizes.kv_heads, head_dim = sizes.head_dim;
    assay_tensor keys = pass_heads(pass, call->scratch[QKV], heads, kv_heads, head_dim);
    assay_tensor values =
        keys_are_values(config, call->block)
            ? keys
            : pass_heads(pass, call->scratch[QKV], heads + kv_heads, kv_heads, head_dim);
    const layer_state *state = call->state;
    static const layer_state none;
    if (config_cache_owner(config, call->block) != call->block) {
        keys = values = (assay_tensor){0};
        state = &none;
    }
    cache_scales scales = scales_of_cache(config, call->block, state);
    if (config->lacks_rope[call->block]) {
        record_op(pass, "store",
                  ASSAY_KV_STORE(.keys = by_sequence(pass, keys),
                                 .values = by_sequence(pass, values), .positions = pass->position,
                                 .lengths = pass->lengths, .ends = paged_ends(pass),
                                 .page_table = state->page_table,
                                 .key_cache = state->tensors[KEY_CACHE],
                                 .value_cache = state->tensors[VALUE_CACHE],
                                 .key_scale = scales.keys, .value_scale = scales.values));
        return 1;
    }
    const rope_config *rope = config->is_local[call->block] ? &config->local_rope : &config->rope;
    int factors = pass->is_long_text ? WEIGHT_LONG_ROPE_FACTORS : WEIGHT_ROPE_FACTORS;
    record_op(pass, "rope and store",
              ASSAY_ROPE_STORE(.q = by_sequence(pass, q), .keys = by_sequence(pass, keys),
                               .values = by_sequence(pass, values),
                               .q_norm = call->weights[QUERY_NORM],
                               .key_norm = call->weights[KEY_NORM],
                               .value_norm = call->weights[VALUE_NORM],
                               .norm_eps = (float)config->norm_eps, .positions = pass->position,
                               .lengths = pass->lengths, .ends = paged_ends(pass),
                               .page_table = state->page_table, .out = by_sequence(pass, q),
                               .key_cache = state->tensors[KEY_CACHE],
                               .value_cache = state->tensors[VALUE_CACHE], .key_scale = scales.keys,
                               .value_scale = scales.values, .base = (float)rope->base,
                               .rotary_dim = sizes.rotary_dim,
                               .factors = rope->scaling >= ROPE_LLAMA3 ? pass->own_weights[factors]
                                                                       : (assay_tensor){0},
                               .position_scale =
                                   rope->scaling == ROPE_LINEAR ? (float)(1 / rope->factor) : 1,
                               .interleaved = config->interleaves_rope));
    double gain = rope->gain != 0 ? rope->gain * rope->gain : 1; // q's and the keys'
    if (gain == 1 || sizes.rotary_dim == head_dim)
        return gain;
    assay_tensor turned = q; // the rest of each head has no gain
    turned.shape[2] = sizes.rotary_dim;
    record_op(pass, "gain of rope",
              ASSAY_ADD(.a = turned, .b = turned, .out = turned, .scale = (float)(gain / 2)));
    return 1;
}

static void gate_heads(const recorder *pass, const layer_call *call) {
    assay_tensor attended = pass_rows(pass, call->scratch[ATTENDED]);
    int64_t queries = attended.shape[1];
    record_op(
        pass, "attention gate",
        ASSAY_GATED_ACTIVATION(.gate = pass_columns(pass, call->scratch[QKV], queries, queries),
                               .up = attended, .out = attended,
                               .activation = ASSAY_ACTIVATION_SIGMOID));
}

static void record(recorder *pass, const layer_call *call) {
    const model_config *config = pass->config;
    const assay_tensor *weights = call->weights;
    const layer_state *state = call->state;
    int64_t heads = config->heads, head_dim = sizes_in(config, call->block).head_dim;
    assay_tensor attended = call->scratch[ATTENDED];
    assay_tensor q = pass_heads(pass, call->scratch[QKV], 0, heads, head_dim);

    assay_tensor out = pass_heads(pass, attended, 0, heads, head_dim);
    if (!call->layer->gates_output && !pass->narrows)
        out.type = attended.type = pass_input_type(pass, weights[OUTPUT]);

    project_qkv(pass, call);
    double gain = rotate_and_store(pass, call, q), scale = config->attention_scale;
    if (gain != 1)
        scale = gain * (scale != 0 ? scale : 1 / sqrt((double)head_dim));
    cache_scales scales = scales_of_cache(config, call->block, state);
    record_op(pass, "attention",
              ASSAY_ATTENTION(.q = by_sequence(pass, q), .key_cache = state->tensors[KEY_CACHE],
                              .value_cache = state->tensors[VALUE_CACHE], .key_scale = scales.keys,
                              .value_scale = scales.values, .positions = pass->position,
                              .lengths = pass->lengths, .ends = paged_ends(pass),
                              .page_table = state->page_table, .out = by_sequence(pass, out),
                              .window = state->window, .scale = (float)scale, .causal = true,
                              .sinks = weights[SINKS], .mostly_short = state->mostly_short,
                              .max_capacity = state->max_capacity));
    if (call->layer->gates_output)
        gate_heads(pass, call);
    attended = record_narrowing(pass, attended);
    record_branch(pass, "attention output", attended, weights[OUTPUT], weights[OUTPUT_BIAS],
                  weights[OUTPUT_NORM]);
}

const layer_kind attention_layer = {.describe = describe, .record = record};
