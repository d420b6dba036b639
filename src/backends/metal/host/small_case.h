// A call made small enough to be checked in a moment, on the very kernels that it would run.
#pragma once

#include "backends/metal/host/host.h"
#include "ops/scales.h"

typedef struct sketched_operand {
    bool is_present;
    assay_type type;
    int inner;          // its own axis along which values are neighbours
    unsigned broadcast; // a bit for each of its own axes that has size 1
    scaling scaling;    // if it holds scales
    bool has_gaps, is_unaligned;
} sketched_operand;

// A call with no memory, whose sizes can be changed.
typedef struct sketch {
    const op *op;
    int64_t axes[OP_MAX_AXES];
    double parameters[OP_MAX_PARAMETERS];
    sketched_operand operands[OP_MAX_OPERANDS];
    assay_math math;
    bool invariant;
} sketch;

// ---- sketch.c ----

sketch sketch_of(const problem *problem);
sketch sketch_of_example(const op *op);

// The call, with tensors that have no buffers yet, and its problem. False if it is not valid.
bool sketch_bind(const sketch *self, op_call *call, problem *problem);

// The same for plans that run the same kernels.
uint64_t plan_signature(const plan *self);

// Shrinks it for as long as the variant plans the same kernels. Fails if the variant refuses it.
assay_status sketch_shrink(sketch *self, const variant *variant, const capabilities *device,
                           assay_error *error);

// ---- trial.c ----

// Runs the variant on random inputs, and holds its results to the op's float64 reference. Wrong
// ones are ASSAY_ERROR_DEVICE.
assay_status sketch_try(const sketch *self, const variant *variant, assay_device *device,
                        assay_error *error);
