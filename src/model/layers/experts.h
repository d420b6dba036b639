// What the layers with experts share: the router, and the experts' own weights.
#pragma once

#include "model/recorder.h"

// Such a layer has these places first, among its sizes, its weights and its scratch.
enum { EXPERT_COUNT, EXPERTS_IN_USE, EXPERT_WIDTH, OTHER_SIZES };
enum {
    EXPERT_GATE,
    EXPERT_UP,
    EXPERT_GATE_BIAS,
    EXPERT_UP_BIAS,
    EXPERT_DOWN,
    EXPERT_DOWN_BIAS,
    OTHER_WEIGHTS
};
enum { ROUTER_LOGITS, OTHER_SCRATCH };

// Those sizes, by their keys in config.json.
#define EXPERT_SIZES(count, used, width)                                                           \
    [EXPERT_COUNT] = {"expert_count", count}, [EXPERTS_IN_USE] = {"expert_used_count", used},      \
    [EXPERT_WIDTH] = {"expert_feed_forward_length", width}

// transformers has two keys for the count, num_experts and num_local_experts. This reads the other.
assay_status experts_read_count(layer *self, const settings *from, const char *key,
                                assay_error *error);

// The tensors that hold all of a layer's experts in a folder.
typedef struct expert_names {
    const char *gate_up, *down;
    const char *gate_up_bias, *down_bias; // NULL if there are no biases
    bool as_gpt_oss;                      // see expert_stack
} expert_names;

// Fills in those places.
void experts_describe(const layer *self, const model_config *config, expert_names names,
                      layer_needs *needs);

// The router's matrix, which the layer has a place of its own for.
weight experts_router(const layer *self, const model_config *config, const char *safetensors);

// Records the router on the hidden state, normalised with `norm`, and returns the logits to choose
// by. `bias` may be left out.
assay_tensor experts_record_router(const recorder *pass, const layer_call *call, assay_tensor norm,
                                   assay_tensor w, assay_tensor bias);

// The op on the hidden state, normalised with `norm`, with a renormalized softmax and the model's
// activation. The caller gives it an `out` and whatever else it has, and records it.
assay_experts experts_call(const recorder *pass, const layer_call *call, assay_tensor norm,
                           assay_tensor logits);
