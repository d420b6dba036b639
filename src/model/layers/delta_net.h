// The gated delta net, which Qwen3.5 has in place of attention in most of its blocks.
#pragma once

#include "model/config.h"

// Its sizes. GGUF has no key for the last, which the architecture reads itself.
enum {
    DELTA_NET_TAPS,
    DELTA_NET_KEY_DIM,
    DELTA_NET_KEY_HEADS,
    DELTA_NET_HEADS,
    DELTA_NET_VALUE_DIM
};

extern const layer_kind delta_net_layer;

// Refuses what the ops would, in the words of the model's files.
assay_status delta_net_check_sizes(const layer *self, const settings *from, assay_error *error);
