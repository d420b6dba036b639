// The CPU back end: one team of threads for each device, and kernels that are C functions.
#pragma once

#include "backends/cpu/levels.h"
#include "base/sizes.h"
#include "base/team.h"
#include "runtime/backend.h"

extern const backend cpu_backend;

extern const variant cpu_matmul_variants[], cpu_norm_variants[], cpu_add_variants[],
    cpu_copy_variants[], cpu_gated_variants[], cpu_activation_variants[], cpu_softcap_variants[],
    cpu_softmax_variants[], cpu_embedding_variants[], cpu_rope_variants[],
    cpu_rope_store_variants[], cpu_kv_store_variants[], cpu_attention_variants[],
    cpu_sample_variants[], cpu_probes[];

#define CPU_WORKSPACE_BYTES (2 * MIB)

// A device's `state`.
typedef struct cpu_device {
    team *team;
    char *workspaces; // CPU_WORKSPACE_BYTES for each member
} cpu_device;

assay_status cpu_prepare(program *program, assay_error *error);
assay_status cpu_submit(program *program, assay_error *error);
assay_status cpu_wait(program *program, double *times_us, assay_error *error);
void cpu_discard(program *program);
