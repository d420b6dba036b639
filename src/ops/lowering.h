// Lowering: a fused call, written as calls of plain ops. An op's `lower` says how, and the runtime
// uses it for each fusion that the variant at hand does not take.
#pragma once

#include "ops/op.h"

struct lowering {
    const problem *whole;
    unsigned fusions; // those to be taken apart

    // Gets each part in turn. The part whose op is the whole's is its core; there may be none.
    assay_status (*take)(const lowering *self, const problem *part, assay_error *error);
    void *context;

    view room;               // where the temporaries begin; zero when only planning
    int64_t temporary_bytes; // handed out so far
};

// The fusions that a call asks for.
unsigned problem_fusions(const problem *self);

// ---- For writing `lower` ----

// The whole call, less the operands and parameters of the fusions that are taken apart.
problem lowering_core(const lowering *self);

// A call of another op with its default parameters, for the caller to fill in the views of.
problem lowering_part(const lowering *self, const op *op);

assay_status lowering_add(const lowering *self, problem part, assay_error *error);

// Row-major float32 with the shape of `like`, which lasts until the end of the whole call.
view lowering_temporary(lowering *self, const view *like);

// Adds the core, with a temporary in place of its operand `output`, and then out = (that +
// residual) × scale.
assay_status lowering_add_residual(lowering *self, problem core, int output, int residual,
                                   double scale, assay_error *error);

// Other axes over the same memory, from `first` values on. Not for quantized types.
view view_reshaped(const view *self, int64_t first, int rank, const int64_t *shape,
                   const int64_t *strides);

// For an op that takes one axis fewer. A view's first two axes can be seen as one if their strides
// allow, which gives 1 piece; otherwise there is a piece for each index of the first.
int64_t view_count_pieces(const view *self);
view view_piece(const view *self, int64_t pieces, int64_t index);
