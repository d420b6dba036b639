#include "model/config.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "base/sizes.h"

const config_field config_fields[] = {
    {{"block_count", "num_hidden_layers"}, CONFIG_AT(blocks)},
    {{"embedding_length", "hidden_size"}, CONFIG_AT(dim)},
    {{"attention.head_count", "num_attention_heads"}, CONFIG_AT(heads)},
    {{"attention.head_count_kv", "num_key_value_heads"}, CONFIG_AT(kv_heads)},
    {{"attention.key_length", "head_dim"}, CONFIG_AT(head_dim)},
    {{"vocab_size", "vocab_size"}, CONFIG_AT(vocab)},
    {{"context_length", "max_position_embeddings"}, CONFIG_AT(context)},
    {{"attention.layer_norm_rms_epsilon", "rms_norm_eps"}, CONFIG_AT(norm_eps), .is_real = true},
    {{"rope.freq_base", "rope_theta"}, CONFIG_AT(rope.base), .is_real = true},
    {{0}},
};

int64_t config_usual_window(const settings *settings) {
    return json_is_null(json_object_get(settings->json, "sliding_window")) ? 0 : 4096;
}

assay_status config_read_layer_types(model_config *self, const settings *settings,
                                     assay_error *error) {
    const json_t *types = json_object_get(settings->json, "layer_types");
    if (!json_is_array(types))
        return ASSAY_OK;
    for (int64_t i = 0; i < self->blocks; i++) {
        const char *type = json_string_value(json_array_get(types, (size_t)i));
        self->is_local[i] = type && strcmp(type, "sliding_attention") == 0;
        bool is_full =
            type && (strcmp(type, "full_attention") == 0 || strcmp(type, "attention") == 0);
        if (!self->is_local[i] && !is_full)
            return FAIL(error, ASSAY_ERROR_FILE,
                        "layer_types says neither full_attention nor sliding_attention of layer "
                        "%" PRId64,
                        i);
    }
    return ASSAY_OK;
}

assay_status config_read_biases(model_config *self, const settings *from, assay_error *error) {
    for (int row = 0; row < config_count_layers(self); row++) {
        layer *listed = &self->layers[row];
        const char *key = listed->kind == &attention_layer ? "attention_bias" : "mlp_bias";
        TRY(settings_flag(from, KEYS(NULL, key), &listed->has_bias, error));
        listed->has_output_bias = listed->has_bias;
    }
    return ASSAY_OK;
}

assay_status config_read_window_of_all(model_config *self, const settings *from,
                                       assay_error *error) {
    TRY(settings_integer(from, KEYS("attention.sliding_window", "sliding_window"), &self->window,
                         error));
    self->local_rope = self->rope;
    for (int64_t block = 0; block < self->blocks; block++)
        self->is_local[block] = self->window > 0 && self->window < self->context;
    return ASSAY_OK;
}

static assay_status refuse_missing(const settings *from, setting_keys keys, assay_error *error) {
    return FAIL(error, ASSAY_ERROR_FILE, "%s is missing, or 0", settings_key(from, keys).string);
}

assay_status config_read_layer_sizes(model_config *self, const settings *from, assay_error *error) {
    for (int row = 0; row < config_count_layers(self); row++) {
        layer *listed = &self->layers[row];
        for (int i = 0; i < MOST_SIZES && listed->kind->sizes[i].gguf; i++) {
            TRY(settings_integer(from, listed->kind->sizes[i], &listed->sizes[i], error));
            if (listed->sizes[i] == 0)
                return refuse_missing(from, listed->kind->sizes[i], error);
        }
    }
    return ASSAY_OK;
}

static assay_status read_fields(model_config *self, const config_field *field, const settings *from,
                                assay_error *error) {
    for (; field && field->keys.gguf; field++) {
        void *value = (char *)self + field->offset;
        TRY(field->is_real ? settings_number(from, field->keys, value, error)
                           : settings_integer(from, field->keys, value, error));
    }
    return ASSAY_OK;
}

static assay_status check_fields(const model_config *self, const config_field *field,
                                 const settings *from, assay_error *error) {
    for (; field && field->keys.gguf; field++) {
        const void *value = (const char *)self + field->offset;
        if (field->is_real ? *(const double *)value == 0 : *(const int64_t *)value == 0)
            return refuse_missing(from, field->keys, error);
    }
    return ASSAY_OK;
}

// A count of KV heads that is null, or that GGUF leaves out, is not the architecture's usual one.
static assay_status read_sizes(model_config *self, const settings *from, assay_error *error) {
    if (from->gguf ? !self->heads
                   : json_is_null(json_object_get(from->json, "num_key_value_heads")))
        self->kv_heads = 0;
    TRY(read_fields(self, config_fields, from, error));
    TRY(read_fields(self, self->architecture->fields, from, error));
    if (self->kv_heads == 0)
        self->kv_heads = self->heads;
    if (self->head_dim == 0 && self->heads > 0)
        self->head_dim = self->dim / self->heads;
    self->rotary_dim = self->head_dim;
    TRY(check_fields(self, config_fields, from, error));
    return check_fields(self, self->architecture->fields, from, error);
}

assay_status config_check_heads(const model_config *self, head_sizes sizes, assay_error *error) {
    if (sizes.kv_heads == 0 || self->heads % sizes.kv_heads)
        return FAIL(error, ASSAY_ERROR_FILE,
                    "its %" PRId64 " heads cannot share %" PRId64 " KV heads evenly", self->heads,
                    sizes.kv_heads);
    if (sizes.head_dim == 0 || sizes.head_dim % 2)
        return FAIL(error, ASSAY_ERROR_FILE, "its heads of %" PRId64 " values are not whole pairs",
                    sizes.head_dim);
    return ASSAY_OK;
}

static assay_status check_sizes(const model_config *self, assay_error *error) {
    if (self->blocks > MOST_BLOCKS)
        return FAIL(error, ASSAY_ERROR_FILE, "it has %" PRId64 " layers, and the limit is %d",
                    self->blocks, MOST_BLOCKS);
    return config_check_heads(self, config_heads(self, false), error);
}

// transformers has several names for each, and the GELUs here are all the one with tanh.
static assay_status read_activation(model_config *self, const settings *from, assay_error *error) {
    static const struct {
        const char *name;
        assay_activation function;
    } known[] = {{"silu", ASSAY_ACTIVATION_SILU},
                 {"swish", ASSAY_ACTIVATION_SILU},
                 {"gelu_pytorch_tanh", ASSAY_ACTIVATION_GELU},
                 {"gelu_python_tanh", ASSAY_ACTIVATION_GELU},
                 {"gelu_new", ASSAY_ACTIVATION_GELU},
                 {"gelu_fast", ASSAY_ACTIVATION_GELU},
                 {"gelu_accurate", ASSAY_ACTIVATION_GELU}};
    setting_keys keys = KEYS(NULL, self->architecture->activation_key);
    if (!settings_has(from, keys))
        return ASSAY_OK;
    words name;
    TRY(settings_word(from, keys, &name, error));
    for (int i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name.string, known[i].name) == 0) {
            self->activation = known[i].function;
            return ASSAY_OK;
        }
    }
    return FAIL(error, ASSAY_ERROR_UNSUPPORTED,
                "%s is '%s', and only silu and gelu_pytorch_tanh are supported", keys.json,
                name.string);
}

// GGUF can give each of these a size of its own.
static assay_status check_head_sizes(const model_config *self, const settings *from,
                                     assay_error *error) {
    static const char *const keys[] = {"attention.key_length_swa", "attention.value_length_swa",
                                       "rope.dimension_count_swa"};
    double local_dim = (double)config_heads(self, true).head_dim;
    for (int i = 0; i < COUNT_OF(keys); i++)
        TRY(settings_require_number(from, KEYS(keys[i], NULL), local_dim, error));
    TRY(settings_require_number(from, KEYS("attention.value_length", NULL), (double)self->head_dim,
                                error));
    return settings_require_number(from, KEYS("rope.dimension_count", NULL),
                                   (double)self->rotary_dim, error);
}

static assay_status check_layers(const model_config *self, const settings *from,
                                 assay_error *error) {
    for (int64_t i = 0; i < self->blocks; i++) {
        if (self->is_local[i] && self->window == 0)
            return FAIL(error, ASSAY_ERROR_FILE, "it has sliding layers, but no sliding_window");
        if ((self->is_local[i] ? self->local_rope : self->rope).base < FLT_MIN)
            return FAIL(error, ASSAY_ERROR_FILE, "layer %" PRId64 " has a %s of 0", i,
                        from->gguf ? "freq_base" : "rope_theta");
    }
    return ASSAY_OK;
}

static assay_status read_config(model_config *self, const settings *from, assay_error *error) {
    const architecture *family = self->architecture;
    TRY(read_sizes(self, from, error));
    TRY(config_read_layer_sizes(self, from, error));
    TRY(check_sizes(self, error));
    TRY(settings_flag(from, KEYS(NULL, "tie_word_embeddings"), &self->ties_output, error));
    TRY(read_activation(self, from, error));
    TRY(family->read_ropes(self, from, error));
    TRY(check_head_sizes(self, from, error));
    TRY(keys_check(from, from->gguf ? &family->gguf_keys : &family->json_keys, error));
    if (family->complete)
        TRY(family->complete(self, from, error));
    return check_layers(self, from, error);
}

// Starts from the defaults of the architecture that GGUF, or else config.json, calls `name`.
static assay_status begin(model_config *self, gguf_string name, bool is_gguf, assay_error *error) {
    char known[384] = "";
    for (int i = 0; architectures[i]; i++) {
        const architecture *family = architectures[i];
        if (is_gguf && family->exports_as && strcmp(family->name, family->exports_as->name) == 0)
            continue;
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
    return read_config(self,
                       &(settings){metadata, self->architecture->name,
                                   .keys_by_block = self->architecture->keys_by_block},
                       error);
}

// In a model that also sees images, the output matrix belongs to the outer model, which may have no
// cap.
static assay_status read_text_part(model_config *self, const settings *outer, const json_t *part,
                                   assay_error *error) {
    bool ties_output = self->ties_output;
    TRY(settings_flag(outer, KEYS(NULL, "tie_word_embeddings"), &ties_output, error));
    TRY(keys_check(outer, &(key_lists){0}, error));
    TRY(error_context(error, read_config(self, &(settings){.json = part}, error), "text_config"));
    self->ties_output = ties_output;
    if (!self->architecture->keeps_softcap)
        self->logit_softcap = 0;
    return ASSAY_OK;
}

assay_status config_from_json(const json_t *json, model_config *self, assay_error *error) {
    const char *name = json_string_value(json_object_get(json, "model_type"));
    if (!name)
        return FAIL(error, ASSAY_ERROR_FILE, "it has no model_type");
    TRY(begin(self, (gguf_string){name, strlen(name)}, false, error));
    TRY(config_read_quantization(self, json_object_get(json, "quantization_config"), error));
    const settings from = {.json = json};
    const json_t *text_part = json_object_get(json, "text_config");
    const char *with_images = self->architecture->model_types[1];
    return with_images && strcmp(name, with_images) == 0 && json_is_object(text_part)
               ? read_text_part(self, &from, text_part, error)
               : read_config(self, &from, error);
}
