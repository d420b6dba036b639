// Runs of a program's steps that one resident kernel stands for: see resident.cu. Finding them and
// writing their source need no device.
#pragma once

#include "backends/cuda/resident/stages.h"

enum { CHAIN_KINDS = 24 };

// These four are as in stage.cuh.

typedef enum origin { FROM_MEMORY, FROM_MAIL, FROM_ROW } origin;

typedef struct inlet {
    uint32_t from, offset;
} inlet;

#define NO_MAIL UINT32_MAX

typedef struct outlet {
    uint32_t mail, kept_begin, kept_end;
} outlet;

typedef struct stage_header {
    uint8_t kind, running_kind;
    uint16_t first_block;
    uint16_t helper_offset, number;
    uint32_t scratch, passed;
    inlet inlets[STAGE_INLETS];
    outlet outlets[STAGE_OUTLETS];
} stage_header;

// As in resident.cu.
typedef struct deferred_copy {
    uint64_t target;
    uint32_t mail, count;
    enum { COPY_F32, COPY_F16, COPY_BF16 } type;
} deferred_copy;

typedef struct chain_stage {
    stage_plan plan;
    stage_header header; // but for `helper_offset`
} chain_stage;

typedef struct resident_chain {
    const step *steps;
    int step_count;
    chain_stage *stages;
    int stage_count;
    deferred_copy *copies;
    int copy_count;
    int kinds[CHAIN_KINDS]; // the first stage of each
    int kind_count;
    int64_t mail_values, scratch_values; // the mail's are of one half
    int64_t stage_bytes;                 // of each, with its arguments
    dispatch launch;                     // its source is what resident_assemble gives

    // Set by resident_upload.
    CUdeviceptr memory;
    int64_t mail_offset;
} resident_chain;

typedef struct chain_list {
    resident_chain *chains; // in the program's order
    int count;
} chain_list;

// As stage.cuh's next_argument reads it.
static inline size_t argument_bytes(const problem *problem, argument given) {
    if (given.kind == ARGUMENT_TENSOR && cuda_scales_of(problem, given))
        return sizeof(scaled_argument);
    return given.kind == ARGUMENT_TENSOR ? sizeof(tensor_argument) : sizeof(int64_t);
}

// chain.c. Leaves the list empty on a device that cannot run one. It must be freed even if it
// fails.
assay_status resident_find_chains(const step *steps, int count, const capabilities *device,
                                  chain_list *result, assay_error *error);
void resident_free_chains(chain_list *self);

// The chain that begins with this step, if any.
static inline resident_chain *chain_at(const chain_list *list, const step *first) {
    for (int i = 0; i < list->count; i++)
        if (list->chains[i].steps == first)
            return &list->chains[i];
    return NULL;
}

// source.c
void resident_assemble(const resident_chain *self, text *source);

// launch.c. These are called in the device's context.
assay_status resident_upload(resident_chain *self, const program *program, CUstream stream,
                             assay_error *error);
assay_status resident_launch(const resident_chain *self, const program *program, CUstream stream,
                             bool early, assay_error *error);
void resident_release(resident_chain *self, const cuda_driver *driver);
