// What a model is, apart from its weights: its architecture, and its sizes.
#pragma once

#include <assay/ops.h>

#include "model/load/keys.h"

enum { MOST_LAYERS = 512 };

typedef enum rope_scaling { ROPE_UNSCALED, ROPE_LINEAR, ROPE_LLAMA3 } rope_scaling;

// GGUF has no ROPE_LLAMA3: it holds what follows from that as a tensor.
typedef struct rope_config {
    double base;
    rope_scaling scaling;
    double factor;
    double low_frequency_factor, high_frequency_factor, original_context; // for ROPE_LLAMA3
} rope_config;

typedef struct architecture architecture;

typedef struct model_config {
    const architecture *architecture;
    int64_t layers, dim, feed_forward_dim, heads, kv_heads, head_dim, vocab;
    int64_t context; // that it was trained for
    double norm_eps;
    double attention_scale; // 0: 1 / √head_dim
    double logit_softcap;   // 0: off
    assay_activation activation;
    bool ties_output;      // the embedding is the output matrix too
    bool interleaves_rope; // a pair is two neighbouring rows of q and of k: GGUF's Llama
    rope_config rope, local_rope;
    int64_t window; // of the local layers
    bool is_local[MOST_LAYERS];
} model_config;

// How a family of models differs from the plainest decoder.
struct architecture {
    const char *name;               // as GGUF has it
    const char *model_types[2];     // as config.json has it: of the text alone, and with images
    model_config defaults;          // for what a file leaves out
    key_lists json_keys, gguf_keys; // besides the common ones
    const char *activation_key;     // in config.json
    bool has_qkv_bias;
    bool has_qk_norm;      // each head of q and k is normalised, before RoPE
    bool has_output_norms; // attention and the feed-forward block each end with a norm too
    bool scales_embedding; // by √dim
    bool offsets_norms;    // safetensors hold a norm's weight less 1; GGUF has the weight itself
    bool gguf_interleaves_rope;

    // These run after the sizes are read. The second reads what only this architecture has, and may
    // be NULL.
    assay_status (*read_ropes)(model_config *config, const settings *settings, assay_error *error);
    assay_status (*complete)(model_config *config, const settings *settings, assay_error *error);
};

extern const architecture architecture_llama, architecture_qwen2, architecture_qwen3,
    architecture_gemma3;
extern const architecture *const architectures[]; // up to NULL

// The settings that every architecture has. A value is an int64_t, unless `is_real`.
typedef struct config_field {
    setting_keys keys;
    size_t offset; // in model_config
    bool is_real;
} config_field;

extern const config_field config_fields[]; // up to one with no keys

// `vocab` is the count of the embedding's rows, which GGUF need not repeat as a setting.
assay_status config_from_gguf(const gguf_metadata *metadata, int64_t vocab, model_config *self,
                              assay_error *error);
assay_status config_from_json(const json_t *json, model_config *self, assay_error *error);

// For architectures: sets `is_local` from "layer_types", if config.json has that list.
assay_status config_read_layer_types(model_config *self, const settings *settings,
                                     assay_error *error);

// The window that config.json means if it gives no size: none, if that is null.
int64_t config_usual_window(const settings *settings);

// config_rope.c: one RoPE for all layers; and one object of config.json, which errors call `name`.
assay_status config_read_rope(model_config *self, const settings *from, assay_error *error);
assay_status config_read_rope_object(const model_config *self, const json_t *object,
                                     const char *name, rope_config *rope, assay_error *error);

// qwen2.c: which layers have a window. Qwen3 says it in the same way.
assay_status qwen_read_window(model_config *config, const settings *settings, assay_error *error);

// llama.c: what each of the head_dim / 2 frequencies is divided by, under ROPE_LLAMA3.
void llama3_rope_factors(const model_config *config, float *factors);
