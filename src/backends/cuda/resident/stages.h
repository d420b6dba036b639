// Which steps can be stages of a resident kernel, and what each then needs. To let an op join,
// write its stage as stage.cuh describes, and add a function to the list at the end of stages.c.
#pragma once

#include "backends/cuda/cuda.h"

enum { COMPUTING_WARPS = 8 }; // as in ring.cuh
enum { STAGE_INLETS = 5, STAGE_OUTLETS = 2, STAGE_DEFINES = 12 };

// A file of the stage, which is compiled with the defines of a launch and is given its arguments.
typedef struct stage_part {
    const char *source; // NULL for a helper that it does not have
    const step *step;
    const dispatch *launch;
    bool takes_defines; // for a helper: those of the stage too, as the main part does
} stage_part;

typedef struct stage_define {
    const char *name;
    int64_t value;
} stage_define;

typedef struct stage_plan {
    const step *steps; // that it stands for
    int step_count;
    stage_part main, helper;
    stage_define defines[STAGE_DEFINES]; // beyond those of the main launch, or in their place
    int define_count;
    uint16_t number;      // for its header
    uint64_t running_key; // if not 0, it is equal for kinds that can share their `run`
    uint64_t input_key;   // likewise for how that gets its input: see take_input_of in stage.cuh

    // The activations, which may be NULL or absent. It reaches its other operands in memory, but
    // for `inner`, which is its first output as its second step reads it.
    const view *inputs[STAGE_INLETS], *outputs[STAGE_OUTLETS], *inner;

    // For an input that other warps than the computing ones read: they do not wait for a replicated
    // stage.
    bool needs_mail[STAGE_INLETS];
    bool streams_weights;
    bool needs_l1;      // for many loads in flight, which a full ring leaves it too small for
    bool is_replicated; // every block works out its first output, and keeps it in its row
    int64_t items;      // how many blocks it usually keeps busy
    int64_t row_values, work_bytes, result_bytes, chunk_bytes; // of ring.cuh's shared memory

    // What its own blocks hand each other: in mail that the one reader resets, and in mail of two
    // halves.
    int64_t scratch_values, passed_values;
} stage_plan;

// Whether the first one or two of `count` steps make a stage.
bool stage_plan_for(const step *steps, int count, const capabilities *device, stage_plan *result);

// Equal for stages that can share their code.
uint64_t stage_kind_key(const stage_plan *self);
