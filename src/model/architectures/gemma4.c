// The text of Gemma 4. As in Gemma 3, most blocks see only a window, and each layer has a norm
// after it. The other blocks have wider heads, of which a quarter turns, and may use their keys as
// values. Values have a norm, and a number scales the hidden state after each block.
//
// In E2B and E4B each block has an input of its own, and the last ones reuse earlier caches. In
// 26B-A4B experts work beside the feed-forward layer.
#include "model/architectures/gemma4.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "files/gguf_header.h"

enum { FEED_FORWARD_ROW = 1 };

#define KV_HEADS_KEY "attention.head_count_kv"
#define WIDTH_KEY "feed_forward_length"
#define PATTERN_KEY "attention.sliding_window_pattern"
#define REUSING_KEYS KEYS("attention.shared_kv_layers", "num_kv_shared_layers")
#define BLOCK_INPUT_KEYS KEYS("embedding_length_per_layer_input", "hidden_size_per_layer_input")

// ---- The two kinds of block ----

// transformers makes the last block global, whatever the list says.
static assay_status read_json_pattern(model_config *config, const settings *from,
                                      assay_error *error) {
    for (int64_t block = 0; block < config->blocks; block++)
        config->is_local[block] = (block + 1) % 6 != 0;
    TRY(config_read_layer_types(config, from, error));
    config->is_local[config->blocks - 1] = false;
    return ASSAY_OK;
}

// `listed` maps the numbers of some blocks to settings, which replace the usual ones in `sizes`.
static assay_status read_overrides(const json_t *listed, int64_t blocks, head_sizes *sizes,
                                   assay_error *error) {
    if (!json_is_object(listed) && !json_is_null(listed))
        return FAIL(error, ASSAY_ERROR_FILE, "it is not an object");
    const char *name;
    json_t *own;
    json_object_foreach((json_t *)listed, name, own) {
        char *end;
        int64_t block = strtoll(name, &end, 10);
        if (end == name || *end || block < 0 || block >= blocks || !json_is_object(own))
            return FAIL(error, ASSAY_ERROR_FILE,
                        "'%.40s' is not a layer's number with its settings", name);
        const settings from = {.json = own};
        TRY(settings_integer(&from, KEYS(NULL, "head_dim"), &sizes[block].head_dim, error));
        TRY(settings_integer(&from, KEYS(NULL, "num_key_value_heads"), &sizes[block].kv_heads,
                             error));
        if (json_object_size(own) > (size_t) !!json_object_get(own, "head_dim") +
                                        !!json_object_get(own, "num_key_value_heads"))
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "only head_dim and num_key_value_heads may differ between layers");
    }
    return ASSAY_OK;
}

static assay_status read_json_heads(model_config *config, const settings *from, head_sizes *sizes,
                                    assay_error *error) {
    TRY(read_json_pattern(config, from, error));
    TRY(settings_flag(from, KEYS(NULL, "attention_k_eq_v"), &config->keys_are_values, error));
    head_sizes usual = {config->kv_heads, config->head_dim}, global = {config->kv_heads, 512};
    TRY(settings_integer(from, KEYS(NULL, "global_head_dim"), &global.head_dim, error));
    if (config->keys_are_values)
        TRY(settings_integer(from, KEYS(NULL, "num_global_key_value_heads"), &global.kv_heads,
                             error));
    const json_t *listed = json_object_get(from->json, "per_layer_config");
    for (int64_t block = 0; block < config->blocks; block++)
        sizes[block] = listed || config->is_local[block] ? usual : global;
    if (!listed)
        return ASSAY_OK;
    return error_context(error, read_overrides(listed, config->blocks, sizes, error),
                         "per_layer_config");
}

static assay_status read_gguf_heads(model_config *config, const settings *from, head_sizes *sizes,
                                    assay_error *error) {
    int64_t flags[MOST_BLOCKS], kv_heads[MOST_BLOCKS], local_dim = config->head_dim;
    TRY(settings_by_block(from, PATTERN_KEY, config->blocks, flags, error));
    TRY(settings_by_block(from, KV_HEADS_KEY, config->blocks, kv_heads, error));
    TRY(settings_integer(from, KEYS("attention.key_length_swa", NULL), &local_dim, error));
    for (int64_t block = 0; block < config->blocks; block++) {
        if (flags[block] > 1)
            return FAIL(error, ASSAY_ERROR_FILE, "%s.%s must be a flag for each layer",
                        from->prefix, PATTERN_KEY);
        config->is_local[block] = flags[block];
        sizes[block] = (head_sizes){kv_heads[block], flags[block] ? local_dim : config->head_dim};
    }
    return ASSAY_OK;
}

static assay_status read_heads(model_config *config, const settings *from, assay_error *error) {
    head_sizes sizes[MOST_BLOCKS];
    TRY((from->gguf ? read_gguf_heads : read_json_heads)(config, from, sizes, error));
    for (int64_t block = 0; block < config->blocks; block++) {
        TRY(config_check_heads(config, sizes[block], error));
        *(config->is_local[block] ? &config->local_kv_heads : &config->kv_heads) =
            sizes[block].kv_heads;
        *(config->is_local[block] ? &config->local_head_dim : &config->head_dim) =
            sizes[block].head_dim;
    }
    config->rotary_dim = config->head_dim;
    for (int64_t block = 0; block < config->blocks; block++) {
        head_sizes shared = config_heads(config, config->is_local[block]);
        if (sizes[block].kv_heads != shared.kv_heads || sizes[block].head_dim != shared.head_dim)
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "the heads of layer %" PRId64
                        " differ from those of a later layer of its type",
                        block);
    }
    return ASSAY_OK;
}

// ---- RoPE ----

static assay_status read_rope_set(const json_t *sets, bool is_local, rope_config *rope,
                                  assay_error *error) {
    const settings from = {
        .json = json_object_get(sets, is_local ? "sliding_attention" : "full_attention")};
    words type = {"default"};
    rope->base = 0;
    TRY(config_read_rope_type(&from, &type, rope, error));
    TRY(keys_check_rope(from.json, error));
    rope->turning_share = 1;
    if (strcmp(type.string, "default") == 0)
        return ASSAY_OK;
    if (is_local || strcmp(type.string, "proportional") != 0)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "'%s' is not supported for Gemma 4's %s layers",
                    type.string, is_local ? "sliding" : "full");
    TRY(settings_positive(&from, KEYS(NULL, "factor"), &rope->factor, error));
    TRY(settings_positive(&from, KEYS(NULL, "partial_rotary_factor"), &rope->turning_share, error));
    if (rope->turning_share > 1)
        return FAIL(error, ASSAY_ERROR_FILE, "partial_rotary_factor is above 1");
    return ASSAY_OK;
}

static assay_status read_json_ropes(model_config *config, const settings *from,
                                    assay_error *error) {
    config->rope = (rope_config){
        .base = 1e6, .scaling = ROPE_PROPORTIONAL, .factor = 1, .turning_share = 0.25};
    const char *name = config_name_of_rope(from);
    if (!settings_has(from, KEYS(NULL, name)))
        return ASSAY_OK;
    const json_t *sets = json_object_get(from->json, name);
    TRY(error_context(error, read_rope_set(sets, false, &config->rope, error), "%s", name));
    return error_context(error, read_rope_set(sets, true, &config->local_rope, error), "%s", name);
}

assay_status gemma4_read_ropes(model_config *config, const settings *from, assay_error *error) {
    TRY(read_heads(config, from, error));
    if (!from->gguf)
        return read_json_ropes(config, from, error);
    TRY(settings_number(from, KEYS("rope.freq_base_swa", NULL), &config->local_rope.base, error));
    TRY(config_read_rope(config, from, error));
    if (config->rope.scaling != ROPE_UNSCALED)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "rope.scaling is not supported for Gemma 4");
    config->rope.scaling = ROPE_PROPORTIONAL;
    return ASSAY_OK;
}

// ---- The rest ----

static int64_t width_in(const model_config *config, int64_t block) {
    return feed_forward_width(&config->layers[FEED_FORWARD_ROW], config, block);
}

static assay_status read_gguf_widths(model_config *config, const settings *from,
                                     assay_error *error) {
    int64_t widths[MOST_BLOCKS];
    TRY(settings_by_block(from, WIDTH_KEY, config->blocks, widths, error));
    config->widens_reusing = widths[config->blocks - 1] != widths[0];
    for (int64_t block = 0; block < config->blocks; block++)
        if (widths[block] != width_in(config, block))
            return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                        "%s.%s may differ only by being doubled in the layers that share caches",
                        from->prefix, WIDTH_KEY);
    return ASSAY_OK;
}

static assay_status read_reuse(model_config *config, const settings *from, assay_error *error) {
    TRY(settings_integer(from, REUSING_KEYS, &config->reusing_blocks, error));
    for (int64_t block = 0; block < config->blocks; block++)
        if (config_cache_owner(config, block) < 0)
            return FAIL(error, ASSAY_ERROR_FILE,
                        "%s is %" PRId64 ", which leaves layer %" PRId64
                        " no cache of its type to share",
                        settings_key(from, REUSING_KEYS).string, config->reusing_blocks, block);
    return from->gguf ? read_gguf_widths(config, from, error)
                      : settings_flag(from, KEYS(NULL, "use_double_wide_mlp"),
                                      &config->widens_reusing, error);
}

assay_status gemma4_complete_dense(model_config *config, const settings *from, assay_error *error) {
    words direction = {"vision"}; // with which only the tokens of images see ahead
    TRY(settings_word(from, KEYS(NULL, "use_bidirectional_attention"), &direction, error));
    if (strcmp(direction.string, "vision") != 0)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "use_bidirectional_attention is '%s', which is not supported",
                    direction.string);
    config->embedding_scale = sqrtf((float)config->dim);
    config->layers[FEED_FORWARD_ROW].ends_with_scale = true;
    TRY(settings_number(from, KEYS("final_logit_softcapping", "final_logit_softcapping"),
                        &config->logit_softcap, error));
    if (from->gguf || json_is_null(json_object_get(from->json, "sliding_window")))
        config->window = 0;
    TRY(settings_integer(from, KEYS("attention.sliding_window", "sliding_window"), &config->window,
                         error));
    return read_reuse(config, from, error);
}

// The new layer ends the block.
static void append_layer(model_config *config, const layer_kind *kind) {
    layer *added = &config->layers[config_count_layers(config)];
    added[-1].ends_with_scale = false;
    *added = (layer){kind, .ends_with_scale = true};
}

static assay_status read_experts(model_config *config, const settings *from, assay_error *error) {
    bool has_experts = false;
    TRY(settings_flag(from, KEYS("expert_count", "enable_moe_block"), &has_experts, error));
    if (!has_experts)
        return ASSAY_OK;
    config->layers[FEED_FORWARD_ROW].leaves_branch = true;
    append_layer(config, &side_experts_layer);
    return config_read_layer_sizes(config, from, error);
}

static assay_status read_block_inputs(model_config *config, const settings *from,
                                      assay_error *error) {
    bool is_null = json_is_null(json_object_get(from->json, BLOCK_INPUT_KEYS.json));
    config->block_input_dim = from->gguf || is_null ? 0 : 256;
    TRY(settings_integer(from, BLOCK_INPUT_KEYS, &config->block_input_dim, error));
    if (config->block_input_dim == 0)
        return ASSAY_OK;
    append_layer(config, &block_input_layer);
    return settings_require_number(from, KEYS(NULL, "vocab_size_per_layer_input"),
                                   (double)config->vocab, error);
}

static assay_status complete(model_config *config, const settings *from, assay_error *error) {
    TRY(gemma4_complete_dense(config, from, error));
    TRY(read_experts(config, from, error));
    return read_block_inputs(config, from, error);
}

// ---- Writing GGUF ----

static words key_of(const char *name) {
    words key = {"gemma4."};
    string_append(key.string, sizeof key.string, "%s", name);
    return key;
}

static void write_keys(const model_config *config, gguf_header *out) {
    size_t blocks = (size_t)config->blocks;
    gguf_put_array(out, key_of(PATTERN_KEY).string, GGUF_BOOL, blocks);
    for (int64_t block = 0; block < config->blocks; block++)
        gguf_put_flag(out, config->is_local[block]);
    gguf_put_array(out, key_of(KV_HEADS_KEY).string, GGUF_I32, blocks);
    for (int64_t block = 0; block < config->blocks; block++)
        gguf_put_32_bits(out, (uint32_t)config_heads(config, config->is_local[block]).kv_heads);
    gguf_put_array(out, key_of(WIDTH_KEY).string, GGUF_I32, blocks);
    for (int64_t block = 0; block < config->blocks; block++)
        gguf_put_32_bits(out, (uint32_t)width_in(config, block));

    int64_t local_dim = config_heads(config, true).head_dim;
    gguf_add_integer(out, key_of("attention.key_length_swa").string, local_dim);
    gguf_add_integer(out, key_of("attention.value_length_swa").string, local_dim);
    gguf_add_integer(out, key_of("rope.dimension_count_swa").string, local_dim);
    gguf_add_integer(out, key_of("attention.sliding_window").string, config->window);
    gguf_add_number(out, key_of("rope.freq_base_swa").string, config->local_rope.base);
    gguf_add_integer(out, key_of(REUSING_KEYS.gguf).string, config->reusing_blocks);
    gguf_add_integer(out, key_of(BLOCK_INPUT_KEYS.gguf).string, config->block_input_dim);
    // Without this key, llama.cpp would cap the logits at 30.
    gguf_add_number(out, key_of("final_logit_softcapping").string, config->logit_softcap);
}

const architecture architecture_gemma4 = {
    .name = "gemma4",
    .model_types = {"gemma4_text", "gemma4"},
    .defaults = {GEMMA4_DEFAULTS, .context = 131072, .window = 512},
    .json_keys = {.followed = GEMMA4_FOLLOWED_KEYS
                  " hidden_size_per_layer_input vocab_size_per_layer_input enable_moe_block "
                  "num_experts top_k_experts moe_intermediate_size",
                  .inert = GEMMA4_INERT_KEYS,
                  .only_off = "attention_bias"},
    .gguf_keys = {.followed = "final_logit_softcapping attention.sliding_window "
                              "attention.sliding_window_pattern attention.shared_kv_layers "
                              "rope.freq_base_swa embedding_length_per_layer_input expert_count"},
    .keys_by_block = KV_HEADS_KEY " " WIDTH_KEY,
    .activation_key = "hidden_activation",
    .keeps_softcap = true,
    .read_ropes = gemma4_read_ropes,
    .complete = complete,
    .write_keys = write_keys,
};
