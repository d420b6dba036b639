// `in`, `out`, `inout` and `scratch` lines: NAME TYPE[EXPR, ...] CONTENTS
#include <inttypes.h>
#include <math.h>

#include "base/sizes.h"
#include "harness/check/trial.h"
#include "harness/kernel_file/lines.h"

#define TENSOR_MAX_VALUES ((int64_t)1 << 32)

kernel_tensor *find_tensor(kernel_case *self, const char *name) {
    for (int i = 0; i < self->tensor_count; i++)
        if (strcmp(self->tensors[i].name, name) == 0)
            return &self->tensors[i];
    return NULL;
}

static assay_status read_type(expression_reader *reader, kernel_tensor *self, assay_error *error) {
    char name[VALUE_WORD_BYTES], known[256];
    if (!expression_take_name(reader, name))
        return expression_expected(reader, "a type", error);
    const value *named = scope_find(reader->scope, name);
    const char *word = named && named->kind == VALUE_WORD ? named->word : name;
    self->is_unsigned = strcmp(word, "u32") == 0;
    if (format_find(self->is_unsigned ? "i32" : word, &self->type))
        return ASSAY_OK;
    format_list(types_in(any_type), known, sizeof known);
    return REFUSE(error, "unknown type '%s'; there are %s, u32", word, known);
}

static assay_status read_shape(expression_reader *reader, kernel_tensor *self, assay_error *error) {
    TRY(expression_expect(reader, "[", error));
    self->count = 1;
    do {
        if (self->rank == ASSAY_MAX_RANK)
            return REFUSE(error, "a tensor may have at most %d axes", ASSAY_MAX_RANK);
        TRY(read_whole(reader, "a size", 1, TENSOR_MAX_VALUES, &self->shape[self->rank], error));
        self->count = saturating_mul(self->count, self->shape[self->rank++]);
    } while (expression_take(reader, ","));
    if (self->count > TENSOR_MAX_VALUES)
        return REFUSE(error, "%s has more than 2^32 values", self->name);
    const format *storage = format_of(self->type);
    if (self->shape[self->rank - 1] % storage->block_values)
        return REFUSE(error, "%s is %s, so its last axis must be a multiple of %d", self->name,
                      storage->name, storage->block_values);
    return expression_expect(reader, "]", error);
}

static assay_status read_file(const kernel_file *file, expression_reader *reader,
                              kernel_tensor *self, assay_error *error) {
    TRY(expression_expect(reader, "(", error));
    const char *end = strrchr(reader->next, ')');
    if (!end)
        return REFUSE(error, "file( is not closed");
    char path[PATH_MAX];
    kernel_file_resolve(file, reader->next, (size_t)(end - reader->next), path);
    reader->next = end + 1;
    self->contents.kind = CONTENTS_FILE;
    TRY(given_open_path(&self->given, path, error));
    if (self->given.tensor->count != self->count)
        return REFUSE(error, "%s has %" PRId64 " values, but %s has %" PRId64, self->name,
                      self->count, path, self->given.tensor->count);
    return ASSAY_OK;
}

static assay_status read_contents(expression_reader *reader, contents *self, assay_error *error) {
    static const struct {
        const char *name;
        int count; // of numbers, which `normal` may leave out
        contents usual;
    } kinds[] = {
        {"normal", 2, {CONTENTS_NORMAL, {0, 1}}}, {"uniform", 2, {CONTENTS_UNIFORM}},
        {"index", 1, {CONTENTS_INDEX}},           {"constant", 1, {CONTENTS_CONSTANT}},
        {"zeros", 0, {CONTENTS_CONSTANT}},
    };
    int found = 0;
    while (!expression_take(reader, kinds[found].name))
        if (++found == COUNT_OF(kinds))
            return expression_expected(reader, "normal, uniform, index, zeros, constant or file",
                                       error);
    *self = kinds[found].usual;
    if (kinds[found].count == 0 || (self->kind == CONTENTS_NORMAL && at_end(reader)))
        return ASSAY_OK;
    for (int i = 0; i < kinds[found].count; i++) {
        TRY(expression_expect(reader, i ? "," : "(", error));
        TRY(read_real(reader, &self->numbers[i], error));
        if (!(fabs(self->numbers[i]) < 1e37))
            return REFUSE(error, "%g is too large for a tensor's contents", self->numbers[i]);
    }
    if (self->kind == CONTENTS_INDEX && !(self->numbers[0] >= 1 && self->numbers[0] <= 0x1p53))
        return REFUSE(error, "index(n) needs n from 1 to 2^53");
    return expression_expect(reader, ")", error);
}

static assay_status read_tensor(kernel_case *self, tensor_role role, expression_reader *reader,
                                assay_error *error) {
    char name[VALUE_WORD_BYTES];
    if (!expression_take_name(reader, name))
        return expression_expected(reader, "the tensor's name", error);
    if (find_tensor(self, name))
        return REFUSE(error, "there is a tensor called %s already", name);
    if (self->tensor_count == KERNEL_MAX_TENSORS)
        return REFUSE(error, "a file may have at most %d tensors", KERNEL_MAX_TENSORS);
    kernel_tensor *next = &self->tensors[self->tensor_count++];
    *next = (kernel_tensor){.role = role, .operand = NO_OPERAND};
    memcpy(next->name, name, sizeof name);
    TRY(read_type(reader, next, error));
    TRY(read_shape(reader, next, error));
    if (role == ROLE_SCRATCH) {
        next->scratch_offset = self->plan.scratch_bytes + GUARD_BYTES;
        int64_t bytes = round_up(format_bytes(next->type, next->count), SCRATCH_ALIGNMENT);
        self->plan.scratch_bytes = next->scratch_offset + bytes + GUARD_BYTES;
    }
    if (at_end(reader))
        return ASSAY_OK;
    TRY(expression_take(reader, "file") ? read_file(self->file, reader, next, error)
                                        : read_contents(reader, &next->contents, error));
    TRY(check_contents(next, error));
    return role == ROLE_SCRATCH ? keep_scratch_contents(self, next, error) : ASSAY_OK;
}

assay_status read_in(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_tensor(self, ROLE_IN, reader, error);
}

assay_status read_out(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_tensor(self, ROLE_OUT, reader, error);
}

assay_status read_inout(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_tensor(self, ROLE_INOUT, reader, error);
}

assay_status read_scratch(kernel_case *self, expression_reader *reader, assay_error *error) {
    return read_tensor(self, ROLE_SCRATCH, reader, error);
}

void assign_tensor(kernel_case *self, kernel_tensor *tensor, int operand, const int *axes) {
    test_case *target = &self->test_case;
    case_operand *chosen = &target->operands[operand];
    *chosen = (case_operand){true,
                             tensor->type,
                             LAYOUT_PLAIN,
                             .name = tensor->name,
                             .holding = tensor->holding,
                             .rank = tensor->rank};
    chosen->is_read_exactly = target->op == &self->op && format_is_wide(tensor->type);
    if (holds_bits(tensor->holding))
        chosen->type = ASSAY_F32;
    for (int i = 0; i < chosen->rank; i++)
        chosen->axes[i] = axes[i];
    bool is_output = operand_is(target->op, operand, OPERAND_OUTPUT);
    bool is_in_place = is_output && tensor->operand != NO_OPERAND;
    if (is_in_place) {
        target->in_place = tensor->operand;
        return;
    }
    tensor->operand = operand;
    chosen->contents = tensor->contents;
    chosen->given = tensor->contents.kind == CONTENTS_FILE ? &tensor->given : NULL;
    if (tensor->contents.kind && tensor->role != ROLE_OUT && !format_is_integer(tensor->type))
        target->patterns_left_out |= 1U << PATTERN_INTEGERS; // whose sums would not be exact
}
