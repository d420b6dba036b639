// The values that a file's tensors start with, where the checker's own ways do not reach.
#include <stddef.h>
#include <stdlib.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/kernel_file/lines.h"

static assay_status check_value(const kernel_tensor *tensor, double value, assay_error *error) {
    const format *storage = format_of(tensor->type);
    bool is_integer = format_is_integer(tensor->type);
    double high = tensor->is_unsigned         ? UINT32_MAX
                  : tensor->type == ASSAY_I32 ? INT32_MAX
                  : tensor->type == ASSAY_I64 ? 0x1p63
                                              : (double)storage->largest;
    double low = tensor->is_unsigned || storage->is_unsigned ? 0 : -high - is_integer;
    if (value < low || value > high)
        return REFUSE(error, "%s is %s, which cannot hold %.10g", tensor->name,
                      tensor->is_unsigned ? "u32" : storage->name, value);
    return ASSAY_OK;
}

assay_status check_contents(const kernel_tensor *tensor, assay_error *error) {
    const double *numbers = tensor->contents.numbers;
    switch (tensor->contents.kind) {
    case CONTENTS_INDEX: return check_value(tensor, numbers[0] - 1, error);
    case CONTENTS_FILE: // integers are checked as they are read exactly
        TRY(given_check_type(&tensor->given, tensor->type, error));
        return format_is_integer(tensor->type)
                   ? ASSAY_OK
                   : check_value(tensor, tensor->given.largest_magnitude, error);
    default:
        TRY(check_value(tensor, numbers[0], error));
        return check_value(tensor, numbers[1], error);
    }
}

// Integers that may be sizes or indices stay small. The others fill their range.
static contents usual_contents(const kernel_tensor *tensor) {
    const format *storage = format_of(tensor->type);
    if (tensor->is_unsigned || storage->is_unsigned)
        return (contents){CONTENTS_INDEX, {tensor->is_unsigned ? 0x1p32 : storage->largest + 1}};
    return tensor->type == ASSAY_I8 ? (contents){CONTENTS_UNIFORM, {INT8_MIN, INT8_MAX}}
                                    : (contents){CONTENTS_NORMAL, {0, 1}};
}

assay_status hold_exactly(kernel_tensor *tensor, assay_error *error) {
    if (!format_is_integer(tensor->type))
        return ASSAY_OK;
    tensor->holding = tensor->is_unsigned         ? HOLDS_U32_BITS
                      : tensor->type == ASSAY_I32 ? HOLDS_I32_BITS
                                                  : HOLDS_INTEGERS;
    if (!tensor->contents.kind && tensor->role != ROLE_OUT) // no pattern draws integers
        tensor->contents = usual_contents(tensor);
    if (tensor->contents.kind != CONTENTS_FILE)
        return ASSAY_OK;
    double *exact;
    TRY(given_read_doubles(&tensor->given, &exact, error));
    assay_status status = ASSAY_OK;
    for (int64_t i = 0; i < tensor->count && status == ASSAY_OK; i++) {
        status = check_value(tensor, exact[i], error);
        tensor->given.values[i] = hold_value(tensor->holding, exact[i]);
    }
    free(exact);
    return status;
}

static void write_contents(const kernel_tensor *tensor, uint8_t *memory) {
    enum { PIECE = 1024 };
    if (format_is_wide(tensor->type)) {
        if (tensor->given.values)
            given_store_wide(&tensor->given, tensor->type, memory);
        contents_fill_wide(&tensor->contents, tensor->type, (uint64_t)tensor->scratch_offset,
                           memory, tensor->count);
        return;
    }
    const format *storage = format_of(holds_bits(tensor->holding) ? ASSAY_F32 : tensor->type);
    for (int64_t first = 0; first < tensor->count; first += PIECE) {
        value_range range = {first, min_i64(PIECE, tensor->count - first), tensor->count};
        float drawn[PIECE];
        contents_fill(&tensor->contents, tensor->holding,
                      random_at((uint64_t)tensor->scratch_offset, (uint64_t)first), drawn,
                      range.count);
        storage->encode(tensor->given.values ? tensor->given.values + first : drawn, range, memory);
    }
}

static void fill_scratch(const variant *variant, uint8_t *scratch) {
    const kernel_case *self =
        (const void *)((const char *)variant - offsetof(kernel_case, variant));
    for (const kernel_tensor *next = self->tensors; next < self->tensors + self->tensor_count;
         next++)
        if (next->role == ROLE_SCRATCH && next->contents.kind)
            write_contents(next, scratch + next->scratch_offset);
}

assay_status keep_scratch_contents(kernel_case *self, kernel_tensor *tensor, assay_error *error) {
    self->variant.launches.fill_scratch = fill_scratch;
    return hold_exactly(tensor, error);
}
