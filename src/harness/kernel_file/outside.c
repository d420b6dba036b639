// `reference python` and `reference npy`: an op that is made at run time from the file's tensors.
#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/kernel_file/conditioning.h"
#include "harness/kernel_file/lines.h"
#include "ops/problem.h"

static double flops(const problem *problem) {
    (void)problem;
    return 0; // unless the file says
}

static double bytes(const problem *problem) {
    double total = 0;
    FOR_EACH (i, problem->op->operands) // an `inout` is read and written
        total += operand_bytes(problem, i) * (1 + operand_is(problem->op, i, OPERAND_UPDATED));
    return total;
}

static int widest_gap(const format *storage) {
    int widest = 0;
    for (int code = 1; code <= format_integers(storage).highest; code++)
        if (storage->levels[code] * storage->levels[code - 1] > 0)
            widest = (int)max_i64(widest, abs(storage->levels[code] - storage->levels[code - 1]));
    return widest;
}

// A quantized value may be off by half a step, or by as much as our own encoder leaves it. Encoders
// differ in how they round a scale, in which of two equal extremes a signed type has to clip, and,
// where a block has groups, in the steps that they choose: the block's worst then holds for all.
static void allow_for_block(const format *storage, expected *block) {
    value_range range = {0, storage->block_values, storage->block_values};
    float values[FORMAT_MAX_BLOCK] = {0};
    float largest = 0; // GCC 12 for aarch64 crashes on the fmax of floats in a double
    double worst = 0, errors[FORMAT_MAX_BLOCK];
    bool fits = true;
    for (int i = 0; i < range.count; i++) {
        values[i] = (float)fmax(fmin(block[i].value, storage->largest), -storage->largest);
        largest = fmaxf(largest, fabsf(values[i]));
        fits &= fabs(block[i].value) <= storage->largest;
    }
    uint8_t bytes[FORMAT_MAX_BLOCK_BYTES];
    quantized_block ours;
    storage->encode(values, range, bytes);
    storage->read_block(bytes, range, &ours);
    float stored[FORMAT_MAX_BLOCK];
    storage->decode(bytes, range, stored);
    bool may_clip = !storage->has_minimum && storage->integer_bits < 8;
    double of_scale = storage->scale_bytes ? 0 : largest * 0x1p-10 + 0x1p-18; // which is an f16
    for (int i = 0; i < range.count; i++) {
        double step = fabsf(group_scale(&ours, i / storage->group_values));
        step *= storage->levels ? widest_gap(storage) : 1;
        double clipped = may_clip ? fabsf(values[i]) - (largest - step) : 0;
        errors[i] = fmax(fmax(step / 2, clipped), fabsf(stored[i] - values[i])) + of_scale;
        worst = fmax(worst, errors[i]);
    }
    // A block that holds what its type cannot has no right encoding.
    for (int i = 0; i < range.count; i++) {
        block[i].sensitivity += storage->group_scale_bits ? worst : errors[i];
        block[i].spread = fits ? block[i].spread : BY_CONVENTION;
    }
}

void allow_for_quantizing(const view *output, expected *row) {
    const format *storage = format_of(output->type);
    int64_t length = output->shape[output->rank - 1];
    for (int64_t i = 0; i < length && format_is_quantized(output->type); i += storage->block_values)
        allow_for_block(storage, row + i);
}

// The references put all that a float32 evaluation may err by in `sensitivity`. Rounding to fewer
// bits adds independent errors, of which 3 × spread is five deviations.
static error_bound bound(const problem *problem, arithmetic declared) {
    (void)problem;
    double rounding = 3 * rounding_error(declared);
    return (error_bound){.worst = {.magnitude = rounding, .spread = rounding, .sensitivity = 1}};
}

// Tensors share an axis of the op wherever they have the same size.
static assay_status find_axis(op *self, int64_t size, int *axis, assay_error *error) {
    for (*axis = 0; self->axes[*axis].name && self->axes[*axis].example != size;)
        ++*axis;
    if (*axis == OP_MAX_AXES)
        return REFUSE(error, "the tensors may have at most %d different sizes", OP_MAX_AXES);
    self->axes[*axis] = (op_axis){"size", size};
    return ASSAY_OK;
}

// Tensors with stated contents keep them. If those are all there is, one more draw of them is
// enough.
static unsigned patterns_without_effect(const kernel_case *self) {
    unsigned patterns = ~0U;
    for (const kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count;
         next++) {
        contents_kind kind = next->contents.kind;
        if (next->role != ROLE_IN && next->role != ROLE_INOUT)
            continue;
        if (kind == CONTENTS_UNSTATED)
            return 0;
        if (kind != CONTENTS_FILE && kind != CONTENTS_CONSTANT)
            patterns = ~(1U << PATTERN_NORMAL | 1U << PATTERN_POSITIVE);
    }
    return patterns;
}

assay_status make_outside_op(kernel_case *self, assay_error *error) {
    static const unsigned flags[] = {
        [ROLE_OUT] = OPERAND_OUTPUT, [ROLE_INOUT] = OPERAND_OUTPUT | OPERAND_UPDATED};
    op *op = &self->op;
    *op = (struct op){op->name, .flops = flops, .bytes = bytes, .bound = bound};
    int count = 0, outputs = 0;
    for (kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count; next++) {
        if (next->role == ROLE_SCRATCH)
            continue;
        if (count == OP_MAX_OPERANDS)
            return REFUSE(error, "there may be at most %d tensors besides scratch",
                          OP_MAX_OPERANDS);
        TRY(hold_exactly(next, error));
        op_operand *operand = &op->operands[count];
        *operand = (op_operand){next->name, .rank = next->rank, .types = any_type,
                                .flags = flags[next->role]};
        if (next->role == ROLE_IN && format_is_quantized(next->type))
            operand->flags |= OPERAND_WEIGHT;
        for (int own = 0; own < next->rank; own++)
            TRY(find_axis(op, next->shape[own], &operand->axes[own], error));
        outputs += next->role != ROLE_IN;
        assign_tensor(self, next, count++, (const int[]){0, 1, 2, 3});
    }
    FOR_EACH (axis, op->axes)
        self->test_case.axes[axis] = op->axes[axis].example;
    self->test_case.patterns_left_out = patterns_without_effect(self);
    return outputs ? ASSAY_OK : REFUSE(error, "there is no `out` or `inout` tensor to check");
}

assay_status read_python(kernel_case *self, expression_reader *reader, assay_error *error) {
    const char *start = reader->next + strspn(reader->next, " \t"), *colon = strrchr(start, ':');
    if (!colon || colon == start)
        return expression_expected(reader, "FILE:FUNCTION", error);
    kernel_file_resolve(self->file, start, (size_t)(colon - start), self->outside.script);
    reader->next = colon + 1;
    if (!expression_take_name(reader, self->outside.function))
        return expression_expected(reader, "the name of a function", error);
    TRY(make_outside_op(self, error));
    conditioning_serve(&self->op);
    for (const variable *next = self->variables; next < self->variables + self->scope.count; next++)
        if (strcasestr(next->name, "eps") && next->value.kind == VALUE_REAL)
            self->test_case.eps = next->value.real;
    return ASSAY_OK;
}
