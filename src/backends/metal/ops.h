// The ops of this back end, each with its list of variants.
#pragma once

#include "runtime/backend.h"

#define METAL_OPS(X)                                                                               \
    X(ASSAY_OP_MATMUL, metal_matmul_variants)                                                      \
    X(ASSAY_OP_RMS_NORM, metal_norm_variants)                                                      \
    X(ASSAY_OP_LAYER_NORM, metal_norm_variants)                                                    \
    X(ASSAY_OP_QUANTIZE_ROWS, metal_quantize_rows_variants)                                        \
    X(ASSAY_OP_ADD, metal_elementwise_variants)                                                    \
    X(ASSAY_OP_COPY, metal_elementwise_variants)                                                   \
    X(ASSAY_OP_GATED_ACTIVATION, metal_elementwise_variants)                                       \
    X(ASSAY_OP_EXPERTS, metal_experts_variants)                                                    \
    X(ASSAY_OP_GELU, metal_elementwise_variants)                                                   \
    X(ASSAY_OP_SOFTCAP, metal_elementwise_variants)                                                \
    X(ASSAY_OP_SOFTMAX, metal_norm_variants)                                                       \
    X(ASSAY_OP_EMBEDDING, metal_elementwise_variants)                                              \
    X(ASSAY_OP_ROPE, metal_rope_variants)                                                          \
    X(ASSAY_OP_KV_STORE, metal_elementwise_variants)                                               \
    X(ASSAY_OP_CAUSAL_CONV, metal_causal_conv_variants)                                            \
    X(ASSAY_OP_GATED_NORM, metal_gated_norm_variants)                                              \
    X(ASSAY_OP_DELTA_NET, metal_delta_net_variants)                                                \
    X(ASSAY_OP_ATTENTION, metal_attention_variants)                                                \
    X(ASSAY_OP_SAMPLE, metal_sample_variants)                                                      \
    X(ASSAY_OP_ROPE_STORE, metal_rope_store_variants)                                              \
    X(ASSAY_OP_PENALIZE, metal_penalize_variants)

METAL_OPS(DECLARE_VARIANTS)
