// The CPU back end: one team of threads for each device, and kernels that are C functions.
#pragma once

#include "backends/cpu/levels.h"
#include "backends/cpu/ops.h"
#include "base/sizes.h"
#include "base/team.h"
#include "runtime/backend.h"

extern const backend cpu_backend;

extern const variant cpu_probes[];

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
