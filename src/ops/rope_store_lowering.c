// rope_store as the norms, rotations and store that it stands for.
#include "ops/lowering.h"
#include "ops/rope.h"
#include "ops/rope_store.h"
#include "ops/rows.h"

problem rope_store_rotation(const problem *whole) {
    const int64_t *axes = whole->axes;
    const view *positions = &whole->views[STORE_POSITIONS];
    problem rope = {
        .op = &op_rope,
        .axes = {axes[STORE_BATCH], axes[STORE_ROWS], axes[STORE_HEADS], axes[STORE_HEAD_DIM],
                 axes[STORE_PAIRS], 1, axes[STORE_SEQUENCES]},
        .views = {[ROPE_X] = whole->views[STORE_Q],
                  [ROPE_FACTORS] = whole->views[STORE_FACTORS],
                  [ROPE_OUT] = whole->views[STORE_OUT],
                  [ROPE_LENGTHS] = whole->views[STORE_LENGTHS],
                  [ROPE_ENDS] = whole->views[STORE_ENDS]},
        .parameters = {[ROPE_POSITION] = whole->parameters[STORE_POSITION],
                       [ROPE_ROTARY_DIM] = whole->parameters[STORE_ROTARY_DIM],
                       [ROPE_BASE] = whole->parameters[STORE_BASE],
                       [ROPE_POSITION_SCALE] = whole->parameters[STORE_POSITION_SCALE],
                       [ROPE_INTERLEAVED] = whole->parameters[STORE_INTERLEAVED]},
    };
    if (positions->rank)
        rope.views[ROPE_POSITIONS] =
            view_reshaped(positions, 0, 2, (const int64_t[]){positions->shape[0], 1},
                          (const int64_t[]){positions->strides[0], 0});
    return rope;
}

static assay_status add_norm(const lowering *self, const view *heads, const view *weight,
                             const view *normed, assay_error *error) {
    problem norm = lowering_part(self, &op_rms_norm);
    norm.parameters[NORM_EPS] = self->whole->parameters[STORE_NORM_EPS];
    norm.views[NORM_WEIGHT] = *weight;
    for (int64_t pieces = view_count_pieces(heads), i = 0; i < pieces; i++) {
        norm.views[NORM_X] = view_piece(heads, pieces, i);
        norm.views[NORM_OUT] = view_piece(normed, pieces, i);
        TRY(lowering_add(self, norm, error));
    }
    return ASSAY_OK;
}

static assay_status add_rotation(lowering *self, int heads, int weight, view out,
                                 assay_error *error) {
    const view *views = self->whole->views;
    problem rope = rope_store_rotation(self->whole);
    rope.views[ROPE_X] = views[heads];
    rope.views[ROPE_OUT] = out;
    if (views[weight].rank) {
        rope.views[ROPE_X] = lowering_temporary(self, &views[heads]);
        TRY(add_norm(self, &views[heads], &views[weight], &rope.views[ROPE_X], error));
    }
    return lowering_add(self, rope, error);
}

assay_status rope_store_lower(lowering *self, assay_error *error) {
    const view *views = self->whole->views;
    TRY(add_rotation(self, STORE_Q, STORE_Q_NORM, views[STORE_OUT], error));
    if (!views[STORE_KEYS].rank)
        return ASSAY_OK;
    problem store = lowering_part(self, &op_kv_store);
    int first_paged = op_kv_store.paging.first_operand;
    FOR_EACH (i, op_kv_store.operands)
        store.views[i] = i < first_paged ? views[i] : *paging_view(self->whole, i - first_paged);
    store.views[STORE_KEYS] = lowering_temporary(self, &views[STORE_KEYS]);
    FOR_EACH (i, op_kv_store.parameters)
        store.parameters[i] = self->whole->parameters[i];
    TRY(add_rotation(self, STORE_KEYS, STORE_KEY_NORM, store.views[STORE_KEYS], error));
    if (views[STORE_VALUE_NORM].rank) {
        store.views[STORE_VALUES] = lowering_temporary(self, &views[STORE_VALUES]);
        TRY(add_norm(self, &views[STORE_VALUES], &views[STORE_VALUE_NORM],
                     &store.views[STORE_VALUES], error));
    }
    return lowering_add(self, store, error);
}
