#include "ops/scales.h"

#include <float.h>
#include <inttypes.h>

#include "formats/e4m3.h"

const char *const scaling_names[] = {"tensor", "row", "group", "block", NULL};

int scales_of_operand(const op *self, int operand) {
    FOR_EACH (i, self->operands)
        if (self->operands[i].scales_of == 1U << operand && self->operands[i].rank > 1)
            return i;
    return NO_SCALES;
}

int scales_of_input(const op *self, int operand) {
    return operand_is(self, operand, OPERAND_OUTPUT) ? NO_SCALES : scales_of_operand(self, operand);
}

bool problem_lacks_scales(const problem *self, int operand) {
    FOR_EACH (i, self->op->operands)
        if (self->op->operands[i].scales_of == 1U << operand && self->views[i].rank)
            return false;
    return self->views[operand].type == ASSAY_F8_E4M3 &&
           scales_of_operand(self->op, operand) != NO_SCALES;
}

bool problem_is_scaled(const problem *self) {
    FOR_EACH (i, self->op->operands)
        if (self->views[i].type == ASSAY_F8_E4M3 && scales_of_input(self->op, i) != NO_SCALES)
            return true;
    return false;
}

void scales_shape(scaling how, int rank, const int64_t *scaled, int64_t *shape) {
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = how == SCALING_TENSOR || rank == 1 ? 1 : scaled[axis];
    if (rank > 1 && how == SCALING_BLOCK)
        shape[1] = ceil_div(shape[1], SCALE_BLOCK);
    if (rank > 1)
        shape[2] = how == SCALING_ROW ? 1 : ceil_div(shape[2], SCALE_BLOCK);
}

scaling scaling_of(const view *scales, const view *scaled) {
    if (view_count(scales) == 1)
        return SCALING_TENSOR;
    if (scales_row_shift(scales, scaled))
        return SCALING_BLOCK;
    return scales_vary_along_rows(scales) ? SCALING_GROUP : SCALING_ROW;
}

// Scales that are written have a row for each row.
static assay_status check_shape(const problem *self, int operand, assay_error *error) {
    const op *op = self->op;
    int of = scaled_operand(&op->operands[operand]);
    const view *scales = &self->views[operand];
    const char *name = op->operands[operand].name;
    if (scales->rank == 1)
        return scales->shape[0] == 1 ? ASSAY_OK : REFUSE(error, "%s must be one value", name);
    for (int own = scales->rank - 1; own >= 0; own--) {
        int64_t size = scales->shape[own], whole = self->views[of].shape[own];
        bool is_last = own == scales->rank - 1;
        bool may_be_one = is_last || !operand_is(op, operand, OPERAND_OUTPUT);
        bool may_be_blocks = is_last || (own == 1 && operand_is(op, of, OPERAND_WEIGHT));
        if ((size == 1 && may_be_one) || (size == whole && !is_last) ||
            (size == ceil_div(whole, SCALE_BLOCK) && may_be_blocks))
            continue;
        const char *axis = op->axes[op->operands[operand].axes[own]].name;
        return REFUSE(
            error, "%s has %" PRId64 " along %s, where %s has %" PRId64 "; it takes %s%s%s", name,
            size, axis, op->operands[of].name, whole, is_last ? "1" : "as many",
            may_be_one && !is_last ? ", or 1" : "", may_be_blocks ? ", or one for each 128" : "");
    }
    return ASSAY_OK;
}

assay_status scales_validate(const problem *self, bool is_users, assay_error *error) {
    FOR_EACH (i, self->op->operands) {
        const op_operand *operand = &self->op->operands[i];
        if (!operand->scales_of)
            continue;
        int of = scaled_operand(operand);
        const char *scaled = self->op->operands[of].name;
        if (problem_lacks_scales(self, of) && !is_users)
            return REFUSE(error, "%s is f8_e4m3, so %s%s is required", scaled,
                          self->op->operands[scales_of_operand(self->op, of)].name,
                          operand->rank == 1 ? " or stored_scale" : "");
        if (self->views[i].rank && self->views[of].type != ASSAY_F8_E4M3)
            return REFUSE(error, "%s is only for %s of f8_e4m3, and that is %s", operand->name,
                          scaled, format_of(self->views[of].type)->name);
        if (self->views[i].rank)
            TRY(check_shape(self, i, error));
    }
    return ASSAY_OK;
}

// The largest may be any of them, so it may have the error of any.
expected scale_for(const expected *values, int64_t count, const float *stored) {
    if (stored)
        return (expected){*stored};
    expected scale = {FLT_MIN};
    for (const expected *next = values; next < values + count; next++)
        scale =
            (expected){.value = fmax(scale.value, fabs(next->value) / E4M3_LARGEST),
                       .magnitude = fmax(scale.magnitude, next->magnitude / E4M3_LARGEST),
                       .spread = fmax(scale.spread, next->spread / E4M3_LARGEST),
                       .sensitivity = fmax(scale.sensitivity, next->sensitivity / E4M3_LARGEST)};
    return scale;
}

expected over_scale(expected value, expected scale) {
    double size = fabs(value.value / scale.value), divisor = fabs(scale.value);
    return (expected){
        .value = copysign(size > E4M3_LARGEST ? E4M3_LARGEST : size, value.value / scale.value),
        .magnitude = (value.magnitude + size * scale.magnitude) / divisor,
        .spread = (value.spread + size * scale.spread) / divisor,
        .sensitivity = (value.sensitivity + size * scale.sensitivity) / divisor};
}

double scale_at(const problem *self, op_inputs inputs, int operand, int64_t batch, int64_t row,
                int64_t column) {
    int index = scales_of_input(self->op, operand);
    if (!inputs[index])
        return 1;
    const view *scales = &self->views[index];
    const int64_t *shape = scales->shape;
    int64_t own_row = (row >> scales_row_shift(scales, &self->views[operand])) % shape[1];
    return inputs[index][(batch % shape[0] * shape[1] + own_row) * shape[2] +
                         column / SCALE_BLOCK % shape[2]];
}
