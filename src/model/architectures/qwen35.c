// The text of Qwen3.5, 3.6 and 3.8. Three blocks in four have a gated delta net. The others have
// attention with a gate on its output, and with RoPE on a part of each head. As in Qwen3-VL, the
// sections of that RoPE all turn alike in a text.
#include "model/architectures/qwen35.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "files/gguf_header.h"

#define SHARE_KEYS KEYS(NULL, "partial_rotary_factor")
#define INTERVAL_KEYS KEYS("full_attention_interval", "full_attention_interval")
#define KINDS_KEYS KEYS("attention.recurrent_layers", "layer_types")
#define VALUES_KEYS KEYS("ssm.inner_size", "linear_value_head_dim") // of all heads, and of one

bool qwen35_is_recurrent(const model_config *config, int64_t block) {
    return config->is_recurrent[block];
}

bool qwen35_attends(const model_config *config, int64_t block) {
    return !config->is_recurrent[block];
}

// ---- Reading ----

assay_status qwen35_read_ropes(model_config *config, const settings *from, assay_error *error) {
    double share = json_is_null(json_object_get(from->json, SHARE_KEYS.json)) ? 1 : 0.25;
    const settings own = {.json = json_object_get(from->json, config_name_of_rope(from))};
    TRY(settings_number(from, SHARE_KEYS, &share, error));
    TRY(settings_number(&own, SHARE_KEYS, &share, error));
    if (!from->gguf)
        config->rotary_dim = (int64_t)((double)config->head_dim * fmin(share, 2));
    TRY(settings_integer(from, KEYS("rope.dimension_count", NULL), &config->rotary_dim, error));
    TRY(config_check_rotary_dim(config, from, error));
    return config_read_rope(config, from, error);
}

static bool attends_at_interval(int64_t block, int64_t interval) {
    return (block + 1) % interval == 0;
}

static assay_status read_layer_types(model_config *config, const json_t *types,
                                     assay_error *error) {
    for (int64_t block = 0; block < config->blocks; block++) {
        const char *type = json_string_value(json_array_get(types, (size_t)block));
        config->is_recurrent[block] = type && strcmp(type, "linear_attention") == 0;
        if (!config->is_recurrent[block] && !(type && strcmp(type, "full_attention") == 0))
            return FAIL(error, ASSAY_ERROR_FILE,
                        "layer_types says neither full_attention nor linear_attention of layer "
                        "%" PRId64,
                        block);
    }
    return ASSAY_OK;
}

static assay_status read_kinds(model_config *config, const settings *from, assay_error *error) {
    if (settings_has(from, KINDS_KEYS) && !from->gguf)
        return read_layer_types(config, json_object_get(from->json, KINDS_KEYS.json), error);
    if (settings_has(from, KINDS_KEYS)) {
        int64_t flags[MOST_BLOCKS];
        TRY(settings_by_block(from, KINDS_KEYS.gguf, config->blocks + config->draft_blocks, flags,
                              error));
        for (int64_t block = 0; block < config->blocks; block++)
            config->is_recurrent[block] = flags[block] != 0;
        return ASSAY_OK;
    }
    int64_t interval = 4;
    TRY(settings_integer(from, INTERVAL_KEYS, &interval, error));
    if (interval == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "full_attention_interval is 0");
    for (int64_t block = 0; block < config->blocks; block++)
        config->is_recurrent[block] = !attends_at_interval(block, interval);
    return ASSAY_OK;
}

static assay_status read_value_dim(layer *delta, const settings *from, assay_error *error) {
    int64_t heads = from->gguf ? delta->sizes[DELTA_NET_HEADS] : 1;
    int64_t values = heads * delta->sizes[DELTA_NET_VALUE_DIM];
    TRY(settings_integer(from, VALUES_KEYS, &values, error));
    if (values == 0 || values % heads)
        return FAIL(error, ASSAY_ERROR_FILE, "%s is %" PRId64 ", which leaves no whole heads",
                    settings_key(from, VALUES_KEYS).string, values);
    delta->sizes[DELTA_NET_VALUE_DIM] = values / heads;
    return delta_net_check_sizes(delta, from, error);
}

// The convolution takes hidden_act, and the gate of the norm is named from Qwen3.6 on.
static assay_status check_activations(const model_config *config, const settings *from,
                                      assay_error *error) {
    words gate = {"swish"};
    TRY(settings_word(from, KEYS(NULL, "output_gate_type"), &gate, error));
    if (strcmp(gate.string, "swish") != 0 && strcmp(gate.string, "silu") != 0)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "output_gate_type is '%s', and only swish is supported", gate.string);
    return config->activation == ASSAY_ACTIVATION_SILU
               ? ASSAY_OK
               : FAIL(error, ASSAY_ERROR_UNSUPPORTED, "its hidden_act must be silu");
}

assay_status qwen35_complete(model_config *config, const settings *from, assay_error *error) {
    TRY(settings_integer(from, KEYS("nextn_predict_layers", NULL), &config->draft_blocks, error));
    if (config->draft_blocks >= config->blocks)
        return FAIL(error, ASSAY_ERROR_FILE, "all its layers are for drafts");
    config->blocks -= config->draft_blocks;
    config->tiles_heads = from->gguf != NULL;
    TRY(check_activations(config, from, error));
    TRY(read_value_dim(&config->layers[QWEN35_DELTA_ROW], from, error));
    return read_kinds(config, from, error);
}

// ---- Writing ----

static words key_of(const model_config *config, const char *name) {
    words key = {""};
    string_append(key.string, sizeof key.string, "%s.%s", config->architecture->name, name);
    return key;
}

// Only a recent llama.cpp reads the list, and it needs none where the interval says the same.
static void write_kinds(const model_config *config, gguf_header *out) {
    int64_t interval = 1;
    while (interval <= config->blocks && config->is_recurrent[interval - 1])
        interval++;
    gguf_add_integer(out, key_of(config, INTERVAL_KEYS.gguf).string, interval);
    bool is_regular = true;
    for (int64_t block = 0; block < config->blocks; block++)
        is_regular &= config->is_recurrent[block] != attends_at_interval(block, interval);
    if (is_regular)
        return;
    gguf_put_array(out, key_of(config, KINDS_KEYS.gguf).string, GGUF_U32, (size_t)config->blocks);
    for (int64_t block = 0; block < config->blocks; block++)
        gguf_put_32_bits(out, config->is_recurrent[block]);
}

void qwen35_write_keys(const model_config *config, gguf_header *out) {
    static const uint32_t sections[] = {11, 11, 10, 0}; // llama.cpp needs them; every pair turns
    const int64_t *sizes = config->layers[QWEN35_DELTA_ROW].sizes;
    gguf_add_integer(out, key_of(config, VALUES_KEYS.gguf).string,
                     sizes[DELTA_NET_HEADS] * sizes[DELTA_NET_VALUE_DIM]);
    gguf_put_array(out, key_of(config, "rope.dimension_sections").string, GGUF_I32,
                   COUNT_OF(sections));
    for (int i = 0; i < COUNT_OF(sections); i++)
        gguf_put_32_bits(out, sections[i]);
    write_kinds(config, out);
}

const architecture architecture_qwen35 = {
    .name = "qwen35",
    .model_types = {"qwen3_5_text", "qwen3_5"},
    .defaults = {.layers = {QWEN35_MIXERS, [QWEN35_LAST_ROW] = {&feed_forward_layer,
                                                                .sizes = {12288},
                                                                .norm_follows_attention = true}},
                 .blocks = 32,
                 .dim = 4096,
                 .heads = 16,
                 .kv_heads = 4,
                 .head_dim = 256,
                 .vocab = 248320,
                 .context = 32768,
                 .norm_eps = 1e-6,
                 .rope.base = 1e4},
    .json_keys = {.followed = QWEN35_FOLLOWED,
                  .inert = QWEN35_INERT,
                  .only_off = "attention_bias",
                  .only_one = "attn_output_gate"},
    .gguf_keys = {.followed = QWEN35_GGUF_FOLLOWED, .inert = "rope.dimension_sections"},
    .activation_key = "hidden_act",
    .offsets_norms = true,
    .has_partial_rope = true,
    .read_ropes = qwen35_read_ropes,
    .complete = qwen35_complete,
    .write_keys = qwen35_write_keys,
};
