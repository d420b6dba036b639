#include "harness/check/given.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/spelling.h"

// Paths and tensor names may both hold colons, so the path is the longest prefix that exists.
const char *given_split_path(const char *both, char path[PATH_MAX]) {
    *path = 0;
    for (size_t end = strlen(both); end > 0; end--) {
        if (both[end] && both[end] != ':')
            continue;
        snprintf(path, PATH_MAX, "%.*s", (int)end, both);
        if (access(path, F_OK) == 0)
            return both[end] ? both + end + 1 : NULL;
    }
    return NULL;
}

// An f64 that is merely too large for a float32 must not pass for an infinity.
static assay_status check_infinities(const given_input *self, assay_error *error) {
    double *exact;
    TRY(given_read_doubles(self, &exact, error));
    assay_status status = ASSAY_OK;
    for (int64_t i = 0; i < self->tensor->count && status == ASSAY_OK; i++)
        if (isinf(self->values[i]) && !isinf(exact[i]))
            status = FAIL(error, ASSAY_ERROR_FILE,
                          "value %" PRId64 " is %g, which is not a finite float32", i, exact[i]);
    free(exact);
    return status;
}

static assay_status read_values(given_input *self, assay_error *error) {
    int64_t count = self->tensor->count;
    if (count == 0)
        return FAIL(error, ASSAY_ERROR_FILE, "the tensor has no values");
    if (count > machine_memory_bytes() / 8)
        return FAIL(error, ASSAY_ERROR_MEMORY, "%" PRId64 " values are too many for this machine",
                    count);
    self->values = malloc((size_t)count * sizeof(float));
    if (!self->values)
        return FAIL_NO_MEMORY(error);
    TRY(tensor_file_read(self->file, self->tensor, self->values, error));
    self->first_minus_infinity = self->first_plus_infinity = -1;
    for (int64_t i = 0; i < count; i++) {
        float value = self->values[i];
        if (isnan(value))
            return FAIL(error, ASSAY_ERROR_FILE,
                        "value %" PRId64 " is NaN, so no result could be checked", i);
        int64_t *first = value < 0 ? &self->first_minus_infinity : &self->first_plus_infinity;
        if (isfinite(value))
            self->largest_magnitude = fmaxf(self->largest_magnitude, fabsf(value));
        else if (*first < 0)
            *first = i;
    }
    bool is_finite = self->first_minus_infinity < 0 && self->first_plus_infinity < 0;
    return is_finite ? ASSAY_OK : check_infinities(self, error);
}

assay_status given_open_path(given_input *self, const char *both, assay_error *error) {
    *self = (given_input){0};
    char path[PATH_MAX];
    const char *name = given_split_path(both, path);
    self->path = strdup(path);
    if (!self->path)
        return FAIL_NO_MEMORY(error);
    TRY(tensor_file_open(path, &self->file, error));
    TRY(tensor_file_find(self->file, name, &self->tensor, error));
    return error_context(error, read_values(self, error), "%s", both);
}

assay_status given_open(given_input *self, const char *argument, assay_error *error) {
    *self = (given_input){0};
    const char *equals = strchr(argument, '=');
    if (!equals || equals == argument || !equals[1])
        return REFUSE(error, "--input takes NAME=FILE or NAME=FILE:TENSOR, not '%s'", argument);
    TRY(given_open_path(self, equals + 1, error));
    self->argument = argument;
    snprintf(self->operand, sizeof self->operand, "%.*s", (int)(equals - argument), argument);
    return ASSAY_OK;
}

void given_close(given_input *self) {
    free(self->path);
    free(self->values);
    tensor_file_close(self->file);
    *self = (given_input){0};
}

assay_status given_read_doubles(const given_input *self, double **result, assay_error *error) {
    double *values = *result = malloc((size_t)self->tensor->count * sizeof *values);
    if (!values)
        return FAIL_NO_MEMORY(error);
    if (!tensor_file_read_numbers(self->file, self->tensor, values))
        for (int64_t i = 0; i < self->tensor->count; i++)
            values[i] = self->values[i];
    return ASSAY_OK;
}

void given_store_wide(const given_input *self, assay_type type, void *array) {
    int64_t count = self->tensor->count;
    if (self->tensor->data && self->tensor->type == type) {
        memcpy(array, self->tensor->data, 8 * (size_t)count);
        return;
    }
    double *numbers = array; // each is then replaced where it lies
    bool has_numbers = tensor_file_read_numbers(self->file, self->tensor, numbers);
    for (int64_t i = 0; i < count; i++)
        store_wide_value(type, has_numbers ? numbers[i] : self->values[i], array, i);
}

// The index of one, or -1.
static int64_t find_infinity(const given_input *self, bool allows_minus) {
    return self->first_minus_infinity >= 0 && !allows_minus ? self->first_minus_infinity
                                                            : self->first_plus_infinity;
}

assay_status given_check_type(const given_input *self, assay_type type, assay_error *error) {
    int64_t index = find_infinity(self, false);
    if (index < 0 || (any_real(format_of(type)) && !format_of(type)->lacks_infinity))
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_FILE, "value %" PRId64 " of %s is %+g, which %s cannot hold",
                index, self->path, (double)self->values[index], format_of(type)->name);
}

assay_status given_check_values(const given_input *self, const op *op, int operand,
                                assay_error *error) {
    int64_t index = find_infinity(self, operand_is(op, operand, OPERAND_LOGITS));
    if (index < 0)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_FILE,
                "value %" PRId64 " of %s is %+g, and %s promises no result for that in %s", index,
                self->path, (double)self->values[index], op->name, op->operands[operand].name);
}

static assay_status take_sizes(const file_tensor *tensor, test_case *target, int index,
                               assay_error *error) {
    const op_operand *operand = &target->op->operands[index];
    case_operand *chosen = &target->operands[index];
    for (int axis = 0; axis < tensor->rank - operand->rank; axis++)
        if (tensor->shape[axis] != 1)
            return REFUSE(error, "the tensor has %d axes, but %s has at most %d", tensor->rank,
                          operand->name, operand->rank);
    for (int back = 1; back <= operand->rank; back++) {
        bool swapped = chosen->layout == LAYOUT_TRANSPOSED && operand->rank > 1 && back <= 2;
        int axis = case_operand_axis(target, index, operand->rank - (swapped ? 3 - back : back));
        int64_t size = back <= tensor->rank ? tensor->shape[tensor->rank - back] : 1;
        if (size == 1 && (operand->broadcast & AXIS_BIT(axis))) {
            if (target->axes[axis] > 1 || !(target->axes_set & AXIS_BIT(axis)))
                chosen->broadcast |= AXIS_BIT(axis);
            continue;
        }
        int64_t wanted = chosen->broadcast & AXIS_BIT(axis) ? 1 : target->axes[axis];
        if (((target->axes_set | chosen->broadcast) & AXIS_BIT(axis)) && size != wanted)
            return REFUSE(error, "the tensor has %s = %" PRId64 ", but the case has %" PRId64,
                          target->op->axes[axis].name, size, wanted);
        target->axes[axis] = size;
        target->axes_set |= AXIS_BIT(axis);
    }
    return ASSAY_OK;
}

static assay_status apply(const given_input *self, test_case *target, assay_error *error) {
    const op *op = target->op;
    char inputs[128] = "";
    FOR_EACH (i, op->operands) {
        // Ids, positions and scales have to agree with the rest of a case, so the case chooses
        // them.
        if (operand_is(op, i, OPERAND_OUTPUT) || op->operands[i].types == only_i32 ||
            op->operands[i].scales_of)
            continue;
        string_append_item(inputs, sizeof inputs, op->operands[i].name);
        if (!spelled_alike(op->operands[i].name, self->operand))
            continue;
        case_operand *chosen = &target->operands[i];
        bool type_set = target->types_set & 1U << i;
        if (chosen->given)
            return REFUSE(error, "%s is given twice", self->operand);
        if (type_set && !chosen->present)
            return REFUSE(error, "%s=none leaves it out", self->operand);
        chosen->present = true;
        chosen->given = self;
        if (!type_set && self->tensor->data && operand_takes(&op->operands[i], self->tensor->type))
            chosen->type = self->tensor->type;
        case_imply_scales(target, i);
        TRY(given_check_values(self, op, i, error));
        TRY(given_check_type(self, chosen->type, error));
        if (self->largest_magnitude > format_of(chosen->type)->largest)
            return REFUSE(error, "the tensor holds a magnitude of %g, which %s cannot",
                          (double)self->largest_magnitude, format_of(chosen->type)->name);
        FOR_EACH (other, op->operands) // those that share a setting go together
            if (op->operands[i].setting && op->operands[other].setting &&
                strcmp(op->operands[i].setting, op->operands[other].setting) == 0) {
                target->operands[other].present = true;
                target->operands[other].type = chosen->type;
            }
        return take_sizes(self->tensor, target, i, error);
    }
    return REFUSE(error, "%s has no input '%s'%s; it has %s", op->name, self->operand,
                  spelling_hint(self->operand, inputs).string, inputs);
}

assay_status given_apply(const given_input *self, test_case *target, assay_error *error) {
    return error_context(error, apply(self, target, error), "--input %s", self->operand);
}
