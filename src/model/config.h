// What a model is, apart from its weights: its architecture, and its sizes.
#pragma once

#include <assay/ops.h>

#include "base/sizes.h"
#include "model/layer.h"
#include "model/load/keys.h"
#include "model/rope.h"

enum { MOST_BLOCKS = 512, MOST_LAYERS = 6, MOST_LISTED_FACTORS = 128 };

typedef struct architecture architecture;
typedef struct gguf_header gguf_header;

struct model_config {
    const architecture *architecture;
    layer layers[MOST_LAYERS]; // of a block, up to one with no kind
    int64_t blocks;            // which files and users call layers
    int64_t dim, heads, kv_heads, head_dim, vocab;
    int64_t rotary_dim; // of each head, that RoPE turns
    int64_t context;    // that it was trained for
    double norm_eps;
    double embedding_scale; // 0: 1
    double attention_scale; // 0: 1 / √head_dim
    double residual_scale;  // on what each layer adds; 0: 1
    double logit_divisor;   // 0: 1
    double logit_softcap;   // 0: off
    assay_activation activation;
    double gate_alpha, gate_limit; // of ASSAY_ACTIVATION_CLAMPED
    bool ties_output;              // the embedding is the output matrix too
    bool interleaves_rope;         // a pair is two neighbouring rows of q and of k: GGUF's Llama
    rope_config rope, local_rope;
    float short_factors[MOST_LISTED_FACTORS], long_factors[MOST_LISTED_FACTORS]; // for ROPE_LONG
    int64_t window; // of the local blocks
    bool is_local[MOST_BLOCKS], lacks_rope[MOST_BLOCKS];
    int64_t local_kv_heads,
        local_head_dim;      // 0: as in the other blocks; RoPE turns all of such a head
    bool keys_are_values;    // before their norms, in the blocks that are not local
    int64_t reusing_blocks;  // the last so many read the caches of the latest block like them
    bool widens_reusing;     // and have a feed-forward layer of twice the width
    int64_t block_input_dim; // of each block's own embedding of a token; 0: none
    bool is_recurrent[MOST_BLOCKS];
    bool keeps_activations; // its matrices of f8_e4m3 are meant for activations that are not
    float key_scales[MOST_BLOCKS], value_scales[MOST_BLOCKS]; // for a cache of f8_e4m3; 0: 1
    bool tiles_heads;     // of a delta net, as in assay_delta_net: GGUF's order
    int64_t draft_blocks; // that a GGUF file has after `blocks`, and that are passed over
};

typedef struct head_sizes {
    int64_t kv_heads, head_dim, rotary_dim;
} head_sizes;

static inline head_sizes config_heads(const model_config *self, bool is_local) {
    return is_local && self->local_head_dim
               ? (head_sizes){self->local_kv_heads, self->local_head_dim, self->local_head_dim}
               : (head_sizes){self->kv_heads, self->head_dim, self->rotary_dim};
}

// The block whose caches this one reads, which is usually itself; −1 if there is none.
static inline int64_t config_cache_owner(const model_config *self, int64_t block) {
    int64_t owner = min_i64(block, self->blocks - self->reusing_blocks - 1);
    while (owner >= 0 && self->is_local[owner] != self->is_local[block])
        owner--;
    return owner;
}

// A setting that must not be 0. It is an int64_t, unless `is_real`. A list ends at one with no
// keys.
typedef struct config_field {
    setting_keys keys;
    size_t offset;
    bool is_real;
} config_field;

#define CONFIG_AT(field) offsetof(model_config, field)

// A family of models. Each architectures/NAME.c defines `architecture_NAME`.
struct architecture {
    const char *name;               // as GGUF has it
    const char *model_types[2];     // as config.json has it: of the text alone, and with images
    model_config defaults;          // its layers, and what a file may leave out
    const config_field *fields;     // besides the common ones; may be NULL
    key_lists json_keys, gguf_keys; // besides the common ones
    const char *activation_key;     // in config.json
    bool offsets_norms; // safetensors hold a norm's weight less 1; GGUF has the weight itself
    bool gguf_interleaves_rope;
    bool keeps_softcap;             // in the model that also sees images
    const char *keys_by_block;      // of GGUF, that may differ between blocks: as in `settings`
    bool has_partial_rope;          // and so reads partial_rotary_factor itself
    bool has_long_rope;             // and so, in GGUF, a size and a gain of RoPE
    const architecture *exports_as; // from a folder, if not as itself

    // These run after the sizes are read. The second reads what only this architecture has, and may
    // change the layers to suit; it may be NULL.
    assay_status (*read_ropes)(model_config *config, const settings *settings, assay_error *error);
    assay_status (*complete)(model_config *config, const settings *settings, assay_error *error);

    // Optional: the keys of GGUF that only it has, or that it writes in a way of its own.
    void (*write_keys)(const model_config *config, gguf_header *out);
};

extern const architecture *const architectures[]; // up to NULL; the build makes this list

static inline int config_count_layers(const model_config *self) {
    int count = 0;
    while (count < MOST_LAYERS && self->layers[count].kind)
        count++;
    return count;
}

extern const config_field config_fields[]; // those that every architecture has

// `vocab` is the count of the embedding's rows, which GGUF need not repeat as a setting.
assay_status config_from_gguf(const gguf_metadata *metadata, int64_t vocab, model_config *self,
                              assay_error *error);
assay_status config_from_json(const json_t *json, model_config *self, assay_error *error);

// For architectures that add layers.
assay_status config_read_layer_sizes(model_config *self, const settings *from, assay_error *error);

// For architectures that set sizes of heads themselves.
assay_status config_check_heads(const model_config *self, head_sizes sizes, assay_error *error);

// For architectures: sets `is_local` from "layer_types", if config.json has that list.
assay_status config_read_layer_types(model_config *self, const settings *settings,
                                     assay_error *error);

// For architectures: "attention_bias" and "mlp_bias"; and "sliding_window", if all blocks have it.
assay_status config_read_biases(model_config *self, const settings *from, assay_error *error);
assay_status config_read_window_of_all(model_config *self, const settings *from,
                                       assay_error *error);

// The window that config.json means if it gives no size: none, if that is null.
int64_t config_usual_window(const settings *settings);

// config_quantization.c: refuses a "quantization_config", which may be NULL, that Assay cannot run.
assay_status config_read_quantization(model_config *self, const json_t *json, assay_error *error);

// The same for the "quantization" of ModelOpt's hf_quant_config.json.
assay_status config_read_modelopt(model_config *self, const json_t *json, assay_error *error);

// config_rope.c: one RoPE for all layers; and one object of config.json, which errors call `name`.
assay_status config_read_rope(model_config *self, const settings *from, assay_error *error);
assay_status config_read_rope_object(const model_config *self, const json_t *object,
                                     const char *name, rope_config *rope, assay_error *error);

// For those that set `rotary_dim` themselves.
assay_status config_check_rotary_dim(const model_config *self, const settings *from,
                                     assay_error *error);

// For those that read the object themselves: the key that it is under; and its type and base.
const char *config_name_of_rope(const settings *from);
assay_status config_read_rope_type(const settings *object, words *type, rope_config *rope,
                                   assay_error *error);

// qwen2.c: which layers have a window. Qwen3 says it in the same way.
assay_status qwen_read_window(model_config *config, const settings *settings, assay_error *error);
