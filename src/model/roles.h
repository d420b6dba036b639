// The tensors of a model: what each is for, its shape, and its name in each kind of file.
#pragma once

#include "model/config.h"

typedef enum role {
    // The model's own. Their layer is 0.
    ROLE_EMBEDDING,
    ROLE_OUTPUT,
    ROLE_OUTPUT_NORM,
    ROLE_ROPE_FACTORS,

    // Each layer's.
    ROLE_ATTENTION_NORM,
    ROLE_QUERY,
    ROLE_KEY,
    ROLE_VALUE,
    ROLE_QUERY_BIAS,
    ROLE_KEY_BIAS,
    ROLE_VALUE_BIAS,
    ROLE_QUERY_NORM,
    ROLE_KEY_NORM,
    ROLE_ATTENTION_OUTPUT,
    ROLE_AFTER_ATTENTION_NORM,
    ROLE_FEED_FORWARD_NORM,
    ROLE_GATE,
    ROLE_UP,
    ROLE_DOWN,
    ROLE_AFTER_FEED_FORWARD_NORM,

    ROLE_COUNT,
    FIRST_LAYER_ROLE = ROLE_ATTENTION_NORM,
} role;

typedef struct role_shape {
    int64_t rows; // 0 for a vector
    int64_t columns;
} role_shape;

// Whether such a model has this tensor, in this layer.
bool role_is_used(const model_config *config, role role, int64_t layer);
bool role_is_norm(role role);
role_shape role_shape_of(const model_config *config, role role);

words role_gguf_name(role role, int64_t layer);

// Less the "model." or the like that a file puts in front. Empty for ROLE_ROPE_FACTORS.
words role_safetensors_name(const model_config *config, role role, int64_t layer);

// The type that a matrix of `stored` has in a model that is quantized to `wanted`.
assay_type role_quantized_type(const model_config *config, role role, assay_type stored,
                               assay_type wanted);
