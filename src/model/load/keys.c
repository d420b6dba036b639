#include "model/load/keys.h"

#include <stdio.h>
#include <string.h>

#include "base/sizes.h"

const key_lists common_json_keys = {
    .followed = "model_type num_hidden_layers hidden_size intermediate_size num_attention_heads "
                "num_key_value_heads head_dim vocab_size max_position_embeddings rms_norm_eps "
                "tie_word_embeddings rope_parameters rope_scaling rope_theta "
                "original_max_position_embeddings quantization_config eos_token_id",
    .inert = "architectures transformers_version dtype torch_dtype use_cache return_dict "
             "output_hidden_states output_attentions chunk_size_feed_forward fusion_config "
             "attn_implementation experts_implementation name_or_path bos_token_id pad_token_id "
             "initializer_range attention_dropout id2label label2id num_labels problem_type "
             "number_of_conv_states",
    .only_off = "per_layer_config is_encoder_decoder attention_chunk_size kv_sharing_modes "
                "num_experts transformers_weights configuration_files",
    .only_one = "is_causal partial_rotary_factor",
};

// With one position for each token, the sections of multimodal RoPE all turn alike.
const key_lists rope_json_keys = {
    .followed =
        "rope_type type rope_theta factor low_freq_factor high_freq_factor "
        "original_max_position_embeddings beta_fast beta_slow truncate mscale mscale_all_dim "
        "attention_factor short_factor long_factor partial_rotary_factor",
    .inert = "finetuned mrope_section mrope_interleaved",
};

const key_lists common_gguf_keys = {
    .followed =
        "block_count embedding_length feed_forward_length vocab_size context_length "
        "attention.head_count attention.head_count_kv attention.key_length "
        "attention.value_length attention.key_length_swa attention.value_length_swa "
        "attention.layer_norm_rms_epsilon rope.dimension_count rope.dimension_count_swa "
        "rope.freq_base rope.scale_linear rope.scaling.type rope.scaling.factor "
        "rope.scaling.original_context_length rope.scaling.attn_factor rope.scaling.beta_fast "
        "rope.scaling.beta_slow rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow "
        "rope.scaling.extrapolation_factor",
    .inert = "attention.head_dim attention.layer_norm_epsilon rope.mrope_section "
             "rope.scaling.finetuned",
    .only_off = "expert_count nextn_predict_layers",
    .only_one = "attention.causal",
};

static bool begins_with(gguf_string key, const char *start) {
    return key.length >= strlen(start) && memcmp(key.data, start, strlen(start)) == 0;
}

// Takes the first key from a list. Returns false at its end.
static bool take_key(const char **list, words *key) {
    int length = *list ? (int)strcspn(*list, " ") : 0;
    if (length == 0)
        return false;
    snprintf(key->string, sizeof key->string, "%.*s", length, *list);
    *list += length + ((*list)[length] == ' ');
    return true;
}

static bool is_declared(const key_lists *self, gguf_string key) {
    const char *lists[] = {self->followed, self->inert, self->only_off, self->only_one};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (words next; take_key(&lists[i], &next);)
            if (gguf_string_is(key, next.string))
                return true;
    return false;
}

static assay_status check_off(const settings *from, const char *key, assay_error *error) {
    const json_t *value = json_object_get(from->json, key);
    if (json_object_size(value) || json_array_size(value) || json_string_length(value))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s is not supported", key);
    if (json_is_object(value) || json_is_array(value) || json_is_string(value))
        return ASSAY_OK;
    return settings_require_number(from, KEYS(key, key), 0, error);
}

static bool is_followed(const key_lists *own, const char *key) {
    return is_declared(&(key_lists){own->followed}, (gguf_string){key, strlen(key)});
}

// But for those that the architecture follows.
static assay_status check_fixed(const settings *from, key_lists lists, const key_lists *own,
                                assay_error *error) {
    for (words key; take_key(&lists.only_off, &key);)
        if (!is_followed(own, key.string))
            TRY(check_off(from, key.string, error));
    for (words key; take_key(&lists.only_one, &key);)
        if (!is_followed(own, key.string))
            TRY(settings_require_number(from, KEYS(key.string, key.string), 1, error));
    return ASSAY_OK;
}

static assay_status refuse_unknown(gguf_string key, assay_error *error) {
    return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                "it has the setting %.*s, which Assay does not follow",
                (int)min_i64((int64_t)key.length, 80), key.data);
}

static assay_status check_gguf_key(const settings *from, const key_lists *own, gguf_string key,
                                   assay_error *error) {
    if (begins_with(key, "prism.hadamard.")) // the weights are stored rotated
        return refuse_unknown(key, error);
    if (!begins_with(key, settings_key(from, KEYS("attention.", NULL)).string) &&
        !begins_with(key, settings_key(from, KEYS("rope.", NULL)).string))
        return ASSAY_OK;
    size_t skipped = strlen(from->prefix) + 1;
    gguf_string rest = {key.data + skipped, key.length - skipped};
    return is_declared(&common_gguf_keys, rest) || is_declared(own, rest)
               ? ASSAY_OK
               : refuse_unknown(key, error);
}

assay_status keys_check(const settings *from, const key_lists *own, assay_error *error) {
    TRY(check_fixed(from, from->gguf ? common_gguf_keys : common_json_keys, own, error));
    TRY(check_fixed(from, *own, own, error));
    if (json_is_null(json_object_get(from->json, "is_causal")))
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "is_causal is null, which means false");
    for (size_t i = 0; from->gguf && i < from->gguf->count; i++)
        TRY(check_gguf_key(from, own, from->gguf->items[i].key, error));
    return ASSAY_OK;
}

assay_status keys_check_rope(const json_t *rope, assay_error *error) {
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)rope, name, value) {
        gguf_string key = {name, strlen(name)};
        if (!json_is_null(value) && !is_declared(&rope_json_keys, key))
            return refuse_unknown(key, error);
    }
    return ASSAY_OK;
}
