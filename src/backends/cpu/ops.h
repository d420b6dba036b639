// The ops of this back end, each with its list of variants.
#pragma once

#include "runtime/backend.h"

#define CPU_OPS(X)                                                                                 \
    X(ASSAY_OP_MATMUL, cpu_matmul_variants)                                                        \
    X(ASSAY_OP_RMS_NORM, cpu_norm_variants)                                                        \
    X(ASSAY_OP_LAYER_NORM, cpu_norm_variants)                                                      \
    X(ASSAY_OP_QUANTIZE_ROWS, cpu_quantize_rows_variants)                                          \
    X(ASSAY_OP_ADD, cpu_add_variants)                                                              \
    X(ASSAY_OP_COPY, cpu_copy_variants)                                                            \
    X(ASSAY_OP_GATED_ACTIVATION, cpu_gated_variants)                                               \
    X(ASSAY_OP_EXPERTS, cpu_experts_variants)                                                      \
    X(ASSAY_OP_GELU, cpu_activation_variants)                                                      \
    X(ASSAY_OP_SOFTCAP, cpu_softcap_variants)                                                      \
    X(ASSAY_OP_SOFTMAX, cpu_softmax_variants)                                                      \
    X(ASSAY_OP_EMBEDDING, cpu_embedding_variants)                                                  \
    X(ASSAY_OP_ROPE, cpu_rope_variants)                                                            \
    X(ASSAY_OP_KV_STORE, cpu_kv_store_variants)                                                    \
    X(ASSAY_OP_CAUSAL_CONV, cpu_causal_conv_variants)                                              \
    X(ASSAY_OP_GATED_NORM, cpu_gated_norm_variants)                                                \
    X(ASSAY_OP_DELTA_NET, cpu_delta_net_variants)                                                  \
    X(ASSAY_OP_ATTENTION, cpu_attention_variants)                                                  \
    X(ASSAY_OP_PENALIZE, cpu_penalize_variants)                                                    \
    X(ASSAY_OP_SAMPLE, cpu_sample_variants)                                                        \
    X(ASSAY_OP_ROPE_STORE, cpu_rope_store_variants)

CPU_OPS(DECLARE_VARIANTS)
