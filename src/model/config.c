#include "model/config.h"

#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"

static const architecture *const architectures[] = {&architecture_llama, &architecture_qwen2,
                                                    &architecture_qwen3, &architecture_gemma3};

#define AT(field) offsetof(model_config, field)

const config_field config_fields[] = {
    {{"block_count", "num_hidden_layers"}, AT(layers)},
    {{"embedding_length", "hidden_size"}, AT(dim)},
    {{"feed_forward_length", "intermediate_size"}, AT(feed_forward_dim)},
    {{"attention.head_count", "num_attention_heads"}, AT(heads)},
    {{"attention.head_count_kv", "num_key_value_heads"}, AT(kv_heads)},
    {{"attention.key_length", "head_dim"}, AT(head_dim)},
    {{"vocab_size", "vocab_size"}, AT(vocab)},
    {{"context_length", "max_position_embeddings"}, AT(context)},
    {{"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, AT(norm_eps), .is_real = true},
    {{"rope.freq_base", "rope_theta"}, AT(rope.base), .is_real = true},
    {{0}},
};

// ---- RoPE ----

static assay_status read_rope_factors(const settings *from, rope_config *rope, assay_error *error) {
    const struct {
        setting_keys keys;
        double *value;
    } factors[] = {{{"rope.scaling.factor", "factor"}, &rope->factor},
                   {{NULL, "low_freq_factor"}, &rope->low_frequency_factor},
                   {{NULL, "high_freq_factor"}, &rope->high_frequency_factor},
                   {{NULL, "original_max_position_embeddings"}, &rope->original_context}};
    for (int i = 0; i < (rope->scaling == ROPE_LLAMA3 ? COUNT_OF(factors) : 1); i++) {
        TRY(settings_number(from, factors[i].keys, factors[i].value, error));
        if (*factors[i].value == 0)
            return FAIL(error, ASSAY_ERROR_FILE, "its RoPE scaling needs %s, above 0",
                        settings_key(from, factors[i].keys).string);
    }
    return ASSAY_OK;
}

static assay_status read_rope(const settings *from, rope_config *rope, assay_error *error) {
    // To llama.cpp a factor with no type is linear, and early files have it under another key.
    TRY(settings_number(from, KEYS("rope.scale_linear", NULL), &rope->factor, error));
    TRY(settings_number(from, KEYS("rope.scaling.factor", NULL), &rope->factor, error));
    words type = rope->factor != 0 && rope->factor != 1 ? (words){"linear"} : (words){"default"};
    TRY(settings_word(from, KEYS(NULL, "type"), &type, error));
    TRY(settings_word(from, KEYS("rope.scaling.type", "rope_type"), &type, error));
    TRY(settings_number(from, KEYS(NULL, "rope_theta"), &rope->base, error));
    TRY(settings_require_number(from, KEYS(NULL, "partial_rotary_factor"), 1, error));
    if (strcmp(type.string, "default") == 0 || strcmp(type.string, "none") == 0)
        return ASSAY_OK;
    if (strcmp(type.string, "linear") == 0)
        rope->scaling = ROPE_LINEAR;
    else if (strcmp(type.string, "llama3") == 0 && !from->gguf)
        rope->scaling = ROPE_LLAMA3;
    else
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "its RoPE scaling is '%s', and only linear and llama3 are supported",
                    type.string);
    return read_rope_factors(from, rope, error);
}

// transformers 4 has "rope_scaling". Version 5 has "rope_parameters", which may hold a set for each
// kind of layer.
static assay_status read_ropes(model_config *self, const settings *from, assay_error *error) {
    if (from->gguf)
        return read_rope(from, &self->rope, error);
    const json_t *all = json_object_get(from->json, "rope_parameters");
    if (!json_is_object(all))
        all = json_object_get(from->json, "rope_scaling");
    const json_t *global = json_object_get(all, "full_attention");
    TRY(read_rope(&(settings){.json = global ? global : all}, &self->rope, error));
    return read_rope(&(settings){.json = json_object_get(all, "sliding_attention")},
                     &self->local_rope, error);
}

// ---- The rest ----

assay_status config_read_layer_types(model_config *self, const settings *settings,
                                     assay_error *error) {
    const json_t *types = json_object_get(settings->json, "layer_types");
    if (!json_is_array(types))
        return ASSAY_OK;
    for (int64_t i = 0; i < self->layers; i++) {
        const char *type = json_string_value(json_array_get(types, (size_t)i));
        self->is_local[i] = type && strcmp(type, "sliding_attention") == 0;
        if (!self->is_local[i] && (!type || strcmp(type, "full_attention") != 0))
            return FAIL(error, ASSAY_ERROR_FILE,
                        "layer_types says neither full_attention nor sliding_attention of layer "
                        "%" PRId64,
                        i);
    }
    return ASSAY_OK;
}

static assay_status read_fields(model_config *self, const settings *from, assay_error *error) {
    for (const config_field *field = config_fields; field->keys.gguf; field++) {
        void *value = (char *)self + field->offset;
        TRY(field->is_real ? settings_number(from, field->keys, value, error)
                           : settings_integer(from, field->keys, value, error));
    }
    if (self->kv_heads == 0)
        self->kv_heads = self->heads;
    if (self->head_dim == 0 && self->heads > 0)
        self->head_dim = self->dim / self->heads;
    for (const config_field *field = config_fields; field->keys.gguf; field++) {
        const void *value = (char *)self + field->offset;
        if (field->is_real ? *(const double *)value == 0 : *(const int64_t *)value == 0)
            return FAIL(error, ASSAY_ERROR_FILE, "%s is missing, or 0",
                        settings_key(from, field->keys).string);
    }
    return ASSAY_OK;
}

static assay_status check_sizes(const model_config *self, assay_error *error) {
    if (self->layers > MOST_LAYERS)
        return FAIL(error, ASSAY_ERROR_FILE, "it has %" PRId64 " layers, and the limit is %d",
                    self->layers, MOST_LAYERS);
    if (self->heads % self->kv_heads)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "its %" PRId64 " heads cannot share %" PRId64 " KV heads evenly", self->heads,
                    self->kv_heads);
    if (self->head_dim % 2)
        return FAIL(error, ASSAY_ERROR_FILE, "its heads of %" PRId64 " values are not whole pairs",
                    self->head_dim);
    return ASSAY_OK;
}

static assay_status read_config(model_config *self, const settings *from, assay_error *error) {
    const architecture *family = self->architecture;
    TRY(read_fields(self, from, error));
    TRY(check_sizes(self, error));
    TRY(settings_flag(from, KEYS(NULL, "tie_word_embeddings"), &self->ties_output, error));
    TRY(settings_require_number(from, KEYS("rope.dimension_count", NULL), (double)self->head_dim,
                                error));
    TRY(settings_require_number(from, KEYS("expert_count", "num_experts"), 0, error));
    TRY(family->activation == ASSAY_ACTIVATION_SILU
            ? settings_require_word(from, KEYS(NULL, "hidden_act"), "silu", error)
            : settings_require_word(from, KEYS(NULL, "hidden_activation"), "gelu_pytorch_tanh",
                                    error));
    TRY(read_ropes(self, from, error));
    if (family->complete)
        TRY(family->complete(self, from, error));
    for (int64_t i = 0; i < self->layers; i++)
        if (self->is_local[i] && self->window == 0)
            return FAIL(error, ASSAY_ERROR_FILE, "it has sliding layers, but no sliding_window");
    return ASSAY_OK;
}

// Starts from the defaults of the architecture that GGUF, or else config.json, calls `name`.
static assay_status begin(model_config *self, gguf_string name, bool is_gguf, assay_error *error) {
    char known[256] = "";
    for (int i = 0; i < COUNT_OF(architectures); i++) {
        const architecture *family = architectures[i];
        for (int j = 0; j < (is_gguf ? 1 : 2) && family->model_types[j]; j++) {
            const char *spelling = is_gguf ? family->name : family->model_types[j];
            string_append_item(known, sizeof known, spelling);
            if (gguf_string_is(name, spelling)) {
                *self = family->defaults;
                self->architecture = family;
                return ASSAY_OK;
            }
        }
    }
    return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "its architecture is '%.*s'; Assay runs %s",
                (int)min_i64((int64_t)name.length, 80), name.data, known);
}

assay_status config_from_gguf(const gguf_metadata *metadata, int64_t vocab, model_config *self,
                              assay_error *error) {
    gguf_string name;
    TRY(gguf_get_string(metadata, "general.architecture", &name, error));
    TRY(begin(self, name, true, error));
    self->vocab = vocab;
    self->interleaves_rope = self->architecture->gguf_interleaves_rope;
    return read_config(self, &(settings){metadata, self->architecture->name}, error);
}

assay_status config_from_json(const json_t *json, model_config *self, assay_error *error) {
    const char *name = json_string_value(json_object_get(json, "model_type"));
    if (!name)
        return FAIL(error, ASSAY_ERROR_FILE, "it has no model_type");
    TRY(begin(self, (gguf_string){name, strlen(name)}, false, error));
    const json_t *quantization = json_object_get(json, "quantization_config");
    if (json_is_object(quantization)) {
        const char *method = json_string_value(json_object_get(quantization, "quant_method"));
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                    "its weights are quantized by %s; use the original model, or a GGUF file",
                    method ? method : "another library");
    }
    const json_t *text_part = json_object_get(json, "text_config"); // of a model that sees images
    return read_config(self, &(settings){.json = json_is_object(text_part) ? text_part : json},
                       error);
}
