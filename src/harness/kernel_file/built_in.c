// `reference OP [name=value ...]`: the file's tensors become the operands of a case of that op.
#include <inttypes.h>

#include "harness/kernel_file/lines.h"

// A tensor as an operand sees it: axis i of the operand's last few is axis `order[i]` of the
// tensor.
typedef struct pairing {
    kernel_tensor *tensor; // NULL if the operand is left out
    int order[ASSAY_MAX_RANK];
} pairing;

typedef struct matching {
    kernel_case *owner;
    const op *op;
    pairing operands[OP_MAX_OPERANDS];
    const char *set_by[OP_MAX_AXES];
} matching;

static pairing as_declared(kernel_tensor *tensor) {
    return (pairing){tensor, {0, 1, 2, 3}};
}

// ---- Reading the line ----

// What may follow a tensor's name: .T or .axes(0, 2, 1, 3).
static assay_status read_order(expression_reader *reader, pairing *self, assay_error *error) {
    int rank = self->tensor->rank;
    if (!expression_take(reader, "."))
        return ASSAY_OK;
    if (rank >= 2 && expression_take(reader, "T")) {
        self->order[rank - 2] = rank - 1;
        self->order[rank - 1] = rank - 2;
        return ASSAY_OK;
    }
    if (!expression_take(reader, "axes"))
        return expression_expected(reader, "axes(...), or T after a matrix,", error);
    for (int i = 0, seen = 0; i < rank; i++) {
        int64_t axis;
        TRY(expression_expect(reader, i ? "," : "(", error));
        TRY(read_whole(reader, "an axis", 0, rank - 1, &axis, error));
        if (seen >> axis & 1)
            return REFUSE(error, "axis %d of %s is named twice", (int)axis, self->tensor->name);
        seen |= 1 << axis;
        self->order[i] = (int)axis;
    }
    return expression_expect(reader, ")", error);
}

static assay_status read_setting(matching *self, expression_reader *reader, assay_error *error) {
    char name[VALUE_WORD_BYTES], word[VALUE_WORD_BYTES];
    if (!expression_take_name(reader, name))
        return expression_expected(reader, "name=value", error);
    TRY(expression_expect(reader, "=", error));
    expression_reader ahead = *reader;
    bool is_word = expression_take_name(&ahead, word) &&
                   !expression_take(&(expression_reader){ahead.next}, "(");
    FOR_EACH (i, self->op->operands) {
        if (strcmp(name, self->op->operands[i].name) != 0)
            continue;
        self->operands[i] = as_declared(is_word ? find_tensor(self->owner, word) : NULL);
        if (!self->operands[i].tensor)
            return expression_expected(reader, "one of the file's tensors", error);
        *reader = ahead;
        return read_order(reader, &self->operands[i], error);
    }
    value found;
    if (is_word && !scope_find(reader->scope, word)) { // such as silu
        *reader = ahead;
        found = strcmp(word, "true") == 0    ? value_integer(1)
                : strcmp(word, "false") == 0 ? value_integer(0)
                                             : value_word(word);
    } else {
        TRY(expression_read(reader, &found, error));
        found.kind = found.kind == VALUE_BOOL ? VALUE_INTEGER : found.kind;
    }
    return case_set(&self->owner->test_case, name, value_in_words(found).string, error);
}

// ---- Pairing the tensors that the line does not name ----

static bool is_paired(const matching *self, const kernel_tensor *tensor, bool as_output) {
    FOR_EACH (i, self->op->operands)
        if (self->operands[i].tensor == tensor &&
            operand_is(self->op, i, OPERAND_OUTPUT) == as_output)
            return true;
    return false;
}

// An `inout` is both an input and the output, unless the op updates its outputs anyway.
static bool wants_operand(const matching *self, const kernel_tensor *tensor, bool as_output) {
    bool updates = false;
    FOR_EACH (i, self->op->operands)
        updates |= operand_is(self->op, i, OPERAND_UPDATED);
    bool has_role = tensor->role == (as_output ? ROLE_OUT : ROLE_IN) ||
                    (tensor->role == ROLE_INOUT && (as_output || !updates));
    return has_role && !is_paired(self, tensor, as_output);
}

static void pair_tensor(matching *self, kernel_tensor *tensor, bool by_name) {
    FOR_EACH (i, self->op->operands) {
        const op_operand *operand = &self->op->operands[i];
        bool fits = by_name ? strcmp(operand->name, tensor->name) == 0
                            : !(operand->flags & OPERAND_OPTIONAL) ||
                                  (!operand->fusion && !operand->scales_of &&
                                   operand_takes_from_users(operand, tensor->type));
        if (fits && !self->operands[i].tensor &&
            wants_operand(self, tensor, operand->flags & OPERAND_OUTPUT))
            self->operands[i] = as_declared(tensor);
    }
}

static assay_status pair_the_rest(matching *self, assay_error *error) {
    kernel_tensor *first = self->owner->tensors, *end = first + self->owner->tensor_count;
    for (kernel_tensor *next = first; next < end; next++)
        pair_tensor(self, next, true);
    for (kernel_tensor *next = first; next < end; next++) {
        pair_tensor(self, next, false);
        if (wants_operand(self, next, false) || wants_operand(self, next, true))
            return REFUSE(error, "%s has no operand for %s; see assay list %s", self->op->name,
                          next->name, self->op->name);
    }
    return ASSAY_OK;
}

// ---- Making the case ----

static assay_status set_axis(matching *self, int axis, int64_t size, const char *by,
                             assay_error *error) {
    int64_t *known = &self->owner->test_case.axes[axis];
    const char *name = self->op->axes[axis].name;
    if (self->set_by[axis] && *known != size)
        return REFUSE(error,
                      "%s has %s = %" PRId64 ", but %s has %s = %" PRId64 "; see assay list %s", by,
                      name, size, self->set_by[axis], name, *known, self->op->name);
    *known = size;
    self->set_by[axis] = by;
    return ASSAY_OK;
}

// Of the tensor that is paired with an operand, along the operand's own axis.
static int64_t size_along(const matching *self, int index, int own) {
    const pairing *pair = &self->operands[index];
    int missing = self->op->operands[index].rank - pair->tensor->rank;
    return own < missing ? 1 : pair->tensor->shape[pair->order[own - missing]];
}

static assay_status find_scaling(matching *self, int index, assay_error *error) {
    const op_operand *operand = &self->op->operands[index];
    int of = scaled_operand(operand);
    int64_t scaled[ASSAY_MAX_RANK] = {0}, own[ASSAY_MAX_RANK] = {0}, wanted[ASSAY_MAX_RANK] = {0};
    for (int axis = 0; axis < operand->rank && self->operands[of].tensor; axis++) {
        scaled[axis] = size_along(self, of, axis);
        own[axis] = size_along(self, index, axis);
    }
    scaling *found = &self->owner->test_case.operands[index].scaling;
    for (*found = SCALING_TENSOR; *found <= SCALING_BLOCK; ++*found) {
        scales_shape(*found, operand->rank, scaled, wanted);
        if (memcmp(own, wanted, sizeof own) == 0)
            return ASSAY_OK;
    }
    return REFUSE(error,
                  "%s does not have a scale for the whole of %s, nor for each row, group of "
                  "128 or block of 128 × 128",
                  self->operands[index].tensor->name, self->op->operands[of].name);
}

static assay_status assign(matching *self, int index, assay_error *error) {
    const op_operand *operand = &self->op->operands[index];
    const pairing *pair = &self->operands[index];
    kernel_tensor *tensor = pair->tensor;
    test_case *target = &self->owner->test_case;
    bool is_output = operand->flags & OPERAND_OUTPUT;
    if (tensor->role == ROLE_SCRATCH || tensor->role == (is_output ? ROLE_IN : ROLE_OUT))
        return REFUSE(error, "%s is an %s, and %s is not", operand->name,
                      is_output ? "output" : "input", tensor->name);
    if (tensor->operand != NO_OPERAND &&
        !(is_output && operand_is(self->op, tensor->operand, OPERAND_IN_PLACE)))
        return REFUSE(error, "%s cannot be both %s and %s", tensor->name,
                      self->op->operands[tensor->operand].name, operand->name);
    if (tensor->contents.kind == CONTENTS_INDEX && tensor->contents.numbers[0] > 0x1p24)
        return REFUSE(error, "with a built-in reference, index(n) needs n up to 2^24");
    int missing = operand->rank - tensor->rank, axes[ASSAY_MAX_RANK];
    if (missing < 0)
        return REFUSE(error, "%s has %d axes, but %s has %d", tensor->name, tensor->rank,
                      operand->name, operand->rank);
    for (int i = 0; i < tensor->rank; i++)
        axes[pair->order[i]] = missing + i;
    assign_tensor(self->owner, tensor, index, axes);
    for (int own = 0; own < operand->rank && !operand->scales_of; own++) {
        int64_t size = size_along(self, index, own);
        int axis = case_operand_axis(target, index, own);
        if (size == 1 && operand->broadcast & AXIS_BIT(axis))
            target->operands[index].broadcast |= AXIS_BIT(axis);
        else
            TRY(set_axis(self, axis, size * operand_step(operand, own, target->parameters),
                         tensor->name, error));
    }
    return ASSAY_OK;
}

// Attention's `ctx` is in no operand. If the line does not give it, the cache is full.
static void fill_the_cache(matching *self) {
    int64_t *axes = self->owner->test_case.axes;
    FOR_EACH (context, self->op->axes)
        FOR_EACH (capacity, self->op->axes)
            if (!self->set_by[context] && strcmp(self->op->axes[context].name, "ctx") == 0 &&
                strcmp(self->op->axes[capacity].name, "capacity") == 0)
                axes[context] = axes[capacity];
}

assay_status read_built_in(kernel_case *owner, expression_reader *reader, assay_error *error) {
    matching self = {owner};
    char name[VALUE_WORD_BYTES];
    if (!expression_take_name(reader, name))
        return expression_expected(reader, "an op, python or npy", error);
    TRY(op_find(name, &self.op, error));
    test_case *target = &owner->test_case;
    *target = case_default(self.op);
    target->has_far_guards = true;
    while (!at_end(reader))
        TRY(read_setting(&self, reader, error));
    TRY(pair_the_rest(&self, error));

    FOR_EACH (axis, self.op->axes)
        self.set_by[axis] = target->axes_set & AXIS_BIT(axis) ? "this line" : NULL;
    FOR_EACH (i, self.op->operands)
        target->operands[i].present = self.operands[i].tensor;
    for (int outputs = 0; outputs < 2; outputs++) // last, since one may take an input's place
        FOR_EACH (i, self.op->operands)
            if (self.operands[i].tensor && operand_is(self.op, i, OPERAND_OUTPUT) == outputs)
                TRY(assign(&self, i, error));
    FOR_EACH (i, self.op->operands)
        if (self.operands[i].tensor && self.op->operands[i].scales_of)
            TRY(find_scaling(&self, i, error));
    fill_the_cache(&self);
    return case_lay_out(target, PACKING_NONE, &(case_layout){0}, error);
}
