// The ops of this back end, each with its list of variants.
#pragma once

#include "runtime/backend.h"

#define WEBGPU_OPS(X)                                                                              \
    X(ASSAY_OP_MATMUL, webgpu_matmul_variants)                                                     \
    X(ASSAY_OP_RMS_NORM, webgpu_rms_norm_variants)                                                 \
    X(ASSAY_OP_LAYER_NORM, webgpu_layer_norm_variants)                                             \
    X(ASSAY_OP_QUANTIZE_ROWS, webgpu_quantize_rows_variants)                                       \
    X(ASSAY_OP_ADD, webgpu_elementwise_variants)                                                   \
    X(ASSAY_OP_COPY, webgpu_elementwise_variants)                                                  \
    X(ASSAY_OP_GATED_ACTIVATION, webgpu_activation_variants)                                       \
    X(ASSAY_OP_EXPERTS, webgpu_experts_variants)                                                   \
    X(ASSAY_OP_GELU, webgpu_activation_variants)                                                   \
    X(ASSAY_OP_SOFTCAP, webgpu_elementwise_variants)                                               \
    X(ASSAY_OP_SOFTMAX, webgpu_softmax_variants)                                                   \
    X(ASSAY_OP_EMBEDDING, webgpu_embedding_variants)                                               \
    X(ASSAY_OP_ROPE, webgpu_rope_variants)                                                         \
    X(ASSAY_OP_KV_STORE, webgpu_kv_store_variants)                                                 \
    X(ASSAY_OP_CAUSAL_CONV, webgpu_causal_conv_variants)                                           \
    X(ASSAY_OP_GATED_NORM, webgpu_gated_norm_variants)                                             \
    X(ASSAY_OP_DELTA_NET, webgpu_delta_net_variants)                                               \
    X(ASSAY_OP_ATTENTION, webgpu_attention_variants)                                               \
    X(ASSAY_OP_PENALIZE, webgpu_penalize_variants)                                                 \
    X(ASSAY_OP_SAMPLE, webgpu_sample_variants)                                                     \
    X(ASSAY_OP_ROPE_STORE, webgpu_rope_store_variants)

WEBGPU_OPS(DECLARE_VARIANTS)
