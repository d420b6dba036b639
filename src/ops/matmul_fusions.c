// What matmul may do before and after the product: its rules and its lowering.
#include <inttypes.h>

#include "base/sizes.h"
#include "ops/lowering.h"
#include "ops/matmul.h"
#include "ops/quantize_rows.h"

assay_status matmul_validate(const problem *problem, assay_error *error) {
    const view *views = problem->views;
    if (views[MATMUL_X_SCALES].rank && !views[MATMUL_W_SCALES].rank)
        return REFUSE(error, "x is f8_e4m3, so w must be too, and is %s",
                      format_of(views[MATMUL_W].type)->name);
    if (views[MATMUL_X_SCALES].rank && views[MATMUL_NORM_WEIGHT].rank)
        return REFUSE(error, "x is f8_e4m3, so there can be no norm; give it to quantize_rows");
    if (matmul_quantizes(problem) && views[MATMUL_RESIDUAL].rank)
        return REFUSE(error, "out is f8_e4m3, so there can be no residual");
    if (!matmul_is_gated(problem))
        return ASSAY_OK;
    if (problem->views[MATMUL_RESIDUAL].rank || problem->parameters[MATMUL_SOFTCAP] > 0)
        return REFUSE(error, "with a gate there can be no residual and no softcap");
    if (problem->axes[MATMUL_N] % (2 * ASSAY_GATE_ROWS))
        return REFUSE(error, "with a gate, n = %" PRId64 " must be a multiple of %d",
                      problem->axes[MATMUL_N], 2 * ASSAY_GATE_ROWS);
    return ASSAY_OK;
}

// A matrix as [rows, runs, ASSAY_GATE_ROWS], with a run at `first` of every `period` columns.
static view runs_of(view matrix, int first, int period) {
    const int64_t shape[] = {matrix.shape[0], matrix.shape[1] / period, ASSAY_GATE_ROWS};
    const int64_t strides[] = {matrix.strides[0], period * matrix.strides[1], matrix.strides[1]};
    return view_reshaped(&matrix, first * matrix.strides[1], COUNT_OF(shape), shape, strides);
}

static assay_status add_gated(lowering *self, problem core, assay_error *error) {
    const view gated = core.views[MATMUL_OUT], *out = &gated;
    core.views[MATMUL_OUT].shape[2] = core.axes[MATMUL_N];
    view both = core.views[MATMUL_OUT] = lowering_temporary(self, &core.views[MATMUL_OUT]);
    TRY(lowering_add(self, core, error));

    gating function = matmul_gating(self->whole);
    problem gate = lowering_part(self, &op_gated_activation);
    gate.parameters[GATED_ACTIVATION] = function.activation;
    gate.parameters[GATED_ALPHA] = function.alpha;
    gate.parameters[GATED_LIMIT] = function.limit;
    for (int64_t pieces = view_count_pieces(out), i = 0; i < pieces; i++) {
        view piece = view_piece(&both, pieces, i);
        gate.views[GATED_GATE] = runs_of(piece, 0, 2 * ASSAY_GATE_ROWS);
        gate.views[GATED_UP] = runs_of(piece, ASSAY_GATE_ROWS, 2 * ASSAY_GATE_ROWS);
        gate.views[GATED_OUT] = runs_of(view_piece(out, pieces, i), 0, ASSAY_GATE_ROWS);
        TRY(lowering_add(self, gate, error));
    }
    return ASSAY_OK;
}

static assay_status add_quantized(lowering *self, problem core, assay_error *error) {
    const view *views = self->whole->views;
    problem rows = lowering_part(self, &op_quantize_rows);
    rows.views[QUANTIZE_X] = core.views[MATMUL_OUT] = lowering_temporary(self, &views[MATMUL_OUT]);
    rows.views[QUANTIZE_STORED_SCALE] = views[MATMUL_STORED_SCALE];
    rows.views[QUANTIZE_OUT] = views[MATMUL_OUT];
    rows.views[QUANTIZE_SCALES] = views[MATMUL_OUT_SCALES];
    TRY(self->fusions & FUSION_GATE ? add_gated(self, core, error)
                                    : lowering_add(self, core, error));
    return lowering_add(self, rows, error);
}

assay_status matmul_lower(lowering *self, assay_error *error) {
    const view *views = self->whole->views;
    problem core = lowering_core(self);
    if (self->fusions & FUSION_NORM) {
        problem norm = lowering_part(self, &op_rms_norm);
        norm.parameters[NORM_EPS] = self->whole->parameters[MATMUL_NORM_EPS];
        norm.views[NORM_X] = views[MATMUL_X];
        norm.views[NORM_WEIGHT] = views[MATMUL_NORM_WEIGHT];
        norm.views[NORM_OUT] = core.views[MATMUL_X] = lowering_temporary(self, &views[MATMUL_X]);
        TRY(lowering_add(self, norm, error));
    }
    if (self->fusions & FUSION_QUANTIZE)
        return add_quantized(self, core, error);
    if (self->fusions & FUSION_GATE)
        return add_gated(self, core, error);
    if (self->fusions & FUSION_RESIDUAL)
        return lowering_add_residual(self, core, MATMUL_OUT, MATMUL_RESIDUAL, 1, error);
    return lowering_add(self, core, error);
}
