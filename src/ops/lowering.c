#include "ops/lowering.h"

#include "base/sizes.h"
#include "ops/problem.h"
#include "ops/rows.h"

enum { TEMPORARY_ALIGNMENT = 256 };

unsigned problem_fusions(const problem *self) {
    const op *op = self->op;
    unsigned fusions = 0;
    FOR_EACH (i, op->operands)
        if (self->views[i].rank)
            fusions |= op->operands[i].fusion;
    FOR_EACH (i, op->parameters)
        if (op->parameters[i].type == PARAMETER_ENUM && self->parameters[i] != 0)
            fusions |= op->parameters[i].fusion;
    return fusions;
}

problem lowering_core(const lowering *self) {
    problem core = *self->whole;
    FOR_EACH (i, core.op->operands)
        if (core.op->operands[i].fusion & self->fusions)
            core.views[i] = (view){0};
    FOR_EACH (i, core.op->parameters)
        if (core.op->parameters[i].fusion & self->fusions)
            core.parameters[i] = (float)core.op->parameters[i].zero_means;
    return core;
}

problem lowering_part(const lowering *self, const op *op) {
    problem part = {.op = op, .invariant = self->whole->invariant};
    FOR_EACH (i, op->parameters)
        part.parameters[i] = (float)op->parameters[i].zero_means;
    return part;
}

assay_status lowering_add(const lowering *self, problem part, assay_error *error) {
    TRY(problem_bind_axes(&part, error));
    return self->take(self, &part, error);
}

view view_reshaped(const view *self, int64_t first, int rank, const int64_t *shape,
                   const int64_t *strides) {
    int64_t skipped_bytes = format_bytes(self->type, first);
    view result = {rank, self->type, .block_axis = rank - 1, .span = 1};
    for (int axis = 0; axis < rank; axis++) {
        result.shape[axis] = shape[axis];
        result.strides[axis] = shape[axis] > 1 ? strides[axis] : 0;
        result.span += (shape[axis] - 1) * strides[axis];
    }
    result.bytes = format_bytes(self->type, result.span);
    result.buffer = self->buffer;
    result.offset = self->offset + skipped_bytes;
    result.address = self->address + (uint64_t)skipped_bytes;
    return result;
}

view lowering_temporary(lowering *self, const view *like) {
    int64_t strides[ASSAY_MAX_RANK];
    for (int64_t axis = like->rank - 1, stride = 1; axis >= 0; stride *= like->shape[axis--])
        strides[axis] = stride;
    view result = view_reshaped(&self->room, self->temporary_bytes / (int64_t)sizeof(float),
                                like->rank, like->shape, strides);
    self->temporary_bytes += round_up(result.bytes, TEMPORARY_ALIGNMENT);
    return result;
}

assay_status lowering_add_residual(lowering *self, problem core, int output, int residual,
                                   double scale, assay_error *error) {
    problem sum = lowering_part(self, &op_add);
    sum.parameters[ADD_SCALE] = scale;
    sum.views[ADD_A] = self->whole->views[residual];
    sum.views[ADD_OUT] = core.views[output];
    sum.views[ADD_B] = core.views[output] = lowering_temporary(self, &core.views[output]);
    TRY(lowering_add(self, core, error));
    return lowering_add(self, sum, error);
}

int64_t view_count_pieces(const view *self) {
    bool merge = self->shape[1] == 1 || self->strides[0] == self->shape[1] * self->strides[1];
    return merge ? 1 : self->shape[0];
}

view view_piece(const view *self, int64_t pieces, int64_t index) {
    view inner = *self;
    inner.shape[1] *= self->shape[0] / pieces;
    if (self->shape[1] == 1)
        inner.strides[1] = self->strides[0];
    return view_reshaped(self, index * self->strides[0], self->rank - 1, inner.shape + 1,
                         inner.strides + 1);
}
