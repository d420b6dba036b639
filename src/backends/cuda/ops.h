// The ops of this back end, each with its list of variants.
#pragma once

#include "runtime/backend.h"

#define CUDA_OPS(X)                                                                                \
    X(ASSAY_OP_MATMUL, cuda_matmul_variants)                                                       \
    X(ASSAY_OP_RMS_NORM, cuda_norm_variants)                                                       \
    X(ASSAY_OP_LAYER_NORM, cuda_norm_variants)                                                     \
    X(ASSAY_OP_QUANTIZE_ROWS, cuda_quantize_rows_variants)                                         \
    X(ASSAY_OP_ADD, cuda_elementwise_variants)                                                     \
    X(ASSAY_OP_COPY, cuda_elementwise_variants)                                                    \
    X(ASSAY_OP_GATED_ACTIVATION, cuda_elementwise_variants)                                        \
    X(ASSAY_OP_EXPERTS, cuda_experts_variants)                                                     \
    X(ASSAY_OP_GELU, cuda_elementwise_variants)                                                    \
    X(ASSAY_OP_SOFTCAP, cuda_elementwise_variants)                                                 \
    X(ASSAY_OP_SOFTMAX, cuda_norm_variants)                                                        \
    X(ASSAY_OP_EMBEDDING, cuda_elementwise_variants)                                               \
    X(ASSAY_OP_ROPE, cuda_rope_variants)                                                           \
    X(ASSAY_OP_KV_STORE, cuda_elementwise_variants)                                                \
    X(ASSAY_OP_CAUSAL_CONV, cuda_causal_conv_variants)                                             \
    X(ASSAY_OP_GATED_NORM, cuda_gated_norm_variants)                                               \
    X(ASSAY_OP_DELTA_NET, cuda_delta_net_variants)                                                 \
    X(ASSAY_OP_ATTENTION, cuda_attention_variants)                                                 \
    X(ASSAY_OP_PENALIZE, cuda_penalize_variants)                                                   \
    X(ASSAY_OP_SAMPLE, cuda_sample_variants)                                                       \
    X(ASSAY_OP_ROPE_STORE, cuda_rope_store_variants)

CUDA_OPS(DECLARE_VARIANTS)
