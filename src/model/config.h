// What a model is, apart from its weights: its architecture, and its sizes.
#pragma once

#include <assay/ops.h>

#include "model/layer.h"
#include "model/load/keys.h"

enum { MOST_BLOCKS = 512, MOST_LAYERS = 6 };

typedef enum rope_scaling { ROPE_UNSCALED, ROPE_LINEAR, ROPE_LLAMA3 } rope_scaling;

// GGUF has no ROPE_LLAMA3: it holds what follows from that as a tensor.
typedef struct rope_config {
    double base;
    rope_scaling scaling;
    double factor;
    double low_frequency_factor, high_frequency_factor, original_context; // for ROPE_LLAMA3
} rope_config;

typedef struct architecture architecture;

struct model_config {
    const architecture *architecture;
    layer layers[MOST_LAYERS]; // of a block, up to one with no kind
    int64_t blocks;            // which files and users call layers
    int64_t dim, heads, kv_heads, head_dim, vocab;
    int64_t context; // that it was trained for
    double norm_eps;
    double embedding_scale; // 0: 1
    double attention_scale; // 0: 1 / √head_dim
    double logit_softcap;   // 0: off
    assay_activation activation;
    bool ties_output;      // the embedding is the output matrix too
    bool interleaves_rope; // a pair is two neighbouring rows of q and of k: GGUF's Llama
    rope_config rope, local_rope;
    int64_t window; // of the local blocks
    bool is_local[MOST_BLOCKS];
};

// A family of models. Each architectures/NAME.c defines `architecture_NAME`.
struct architecture {
    const char *name;               // as GGUF has it
    const char *model_types[2];     // as config.json has it: of the text alone, and with images
    model_config defaults;          // its layers, and what a file may leave out
    key_lists json_keys, gguf_keys; // besides the common ones
    const char *activation_key;     // in config.json
    bool offsets_norms; // safetensors hold a norm's weight less 1; GGUF has the weight itself
    bool gguf_interleaves_rope;

    // These run after the sizes are read. The second reads what only this architecture has, and may
    // change the layers to suit; it may be NULL.
    assay_status (*read_ropes)(model_config *config, const settings *settings, assay_error *error);
    assay_status (*complete)(model_config *config, const settings *settings, assay_error *error);
};

extern const architecture *const architectures[]; // up to NULL; the build makes this list

static inline int config_count_layers(const model_config *self) {
    int count = 0;
    while (count < MOST_LAYERS && self->layers[count].kind)
        count++;
    return count;
}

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
