// The lines that give a kernel its arguments: `params`, `args` and `constants`.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "harness/check/scratch.h"
#include "harness/kernel_file/lines.h"

static assay_status add_argument(custom_launch *launch, const char *name, custom_argument next,
                                 assay_error *error) {
    if (launch->argument_count == CUSTOM_MAX_ARGUMENTS - 1) // `bind` may add one for the values
        return REFUSE(error, "a kernel may have at most %d arguments", launch->argument_count);
    snprintf(next.name, sizeof next.name, "%s", name);
    launch->arguments[launch->argument_count++] = next;
    return ASSAY_OK;
}

// A wq8 tensor may be two arguments: its values, then its scales.
static assay_status add_tensor(const kernel_case *self, custom_launch *launch,
                               const kernel_tensor *tensor, assay_error *error) {
    bool is_scratch = tensor->role == ROLE_SCRATCH;
    custom_argument whole = {.home = is_scratch ? CUSTOM_SCRATCH : CUSTOM_OPERAND,
                             .operand = is_scratch ? 0 : tensor->operand,
                             .offset = tensor->scratch_offset,
                             .bytes = format_bytes(tensor->type, tensor->count),
                             .guard_bytes = is_scratch ? GUARD_BYTES : 0,
                             .holds_integers = format_is_integer(tensor->type)};
    if (!is_scratch)
        snprintf(whole.type, sizeof whole.type, "%s",
                 tensor->is_unsigned ? "u32" : assay_type_name(tensor->type));
    if (!self->file->language->binds_scales_apart || !format_of(tensor->type)->scale_bytes)
        return add_argument(launch, tensor->name, whole, error);
    custom_argument scales = whole;
    whole.bytes = format_scales_offset(tensor->type, tensor->count);
    whole.guard_bytes = 0;
    scales.offset += whole.bytes;
    scales.bytes -= whole.bytes;
    TRY(add_argument(launch, tensor->name, whole, error));
    return add_argument(launch, "its scales", scales, error);
}

// ---- Values ----

typedef struct scalar_type {
    const char *name;
    int bytes;
    int64_t low, high;  // both 0 for a float
    assay_type storage; // of a float
} scalar_type;

static const scalar_type scalar_types[] = {
    {"f32", 4, .storage = ASSAY_F32},
    {"i32", 4, INT32_MIN, INT32_MAX},
    {"u32", 4, 0, UINT32_MAX},
    {"i64", 8, INT64_MIN, INT64_MAX},
    {"u64", 8, 0, INT64_MAX},
    {"f64", 8, .storage = ASSAY_F64},
    {"f16", 2, .storage = ASSAY_F16},
    {"bf16", 2, .storage = ASSAY_BF16},
    {"i16", 2, INT16_MIN, INT16_MAX},
    {"u16", 2, 0, UINT16_MAX},
    {"i8", 1, INT8_MIN, INT8_MAX},
    {"u8", 1, 0, UINT8_MAX},
    {"bool", 1, 0, 1},
};

// A scalar's name, or a vector's such as vec3i. NULL for any other.
static const scalar_type *find_type(const char *name, int *lanes) {
    bool is_vector = strlen(name) == 5 && strncmp(name, "vec", 3) == 0 && strchr("234", name[3]);
    *lanes = is_vector ? name[3] - '0' : 1;
    for (const scalar_type *next = scalar_types; next < scalar_types + COUNT_OF(scalar_types);
         next++)
        if (is_vector ? next->bytes == 4 && *next->name == name[4] : strcmp(next->name, name) == 0)
            return next;
    return NULL;
}

static assay_status read_scalar(expression_reader *reader, const scalar_type *type, uint8_t *target,
                                assay_error *error) {
    if (type->high) { // every device is little-endian: a narrow integer is the start of a wide one
        int64_t whole;
        TRY(read_whole(reader, type->name, type->low, type->high, &whole, error));
        memcpy(target, &whole, (size_t)type->bytes);
        return ASSAY_OK;
    }
    double real;
    TRY(read_real(reader, &real, error));
    if (type->storage == ASSAY_F64) {
        memcpy(target, &real, sizeof real);
        return ASSAY_OK;
    }
    const format *storage = format_of(type->storage);
    if (isinf(format_round(storage, (float)real)))
        return REFUSE(error, "%g is too large for %s", real, type->name);
    storage->encode(&(float){(float)real}, (value_range){.count = 1, .total = 1}, target);
    return ASSAY_OK;
}

// Makes room for `bytes` after the other values.
static assay_status place_value(custom_launch *launch, int64_t bytes, int64_t alignment,
                                int64_t *offset, assay_error *error) {
    *offset = round_up(launch->value_bytes, alignment);
    if (*offset + bytes > CUSTOM_MAX_VALUE_BYTES)
        return REFUSE(error, "the values may take at most %d bytes", CUSTOM_MAX_VALUE_BYTES);
    launch->value_bytes = (int)(*offset + bytes);
    return ASSAY_OK;
}

// Reads the brackets after a type's name, and lays the value out as the language would in a struct.
// A vector of three is aligned as one of four, except in CUDA; only in Metal is it as large.
static assay_status read_member(const kernel_case *self, custom_launch *launch, const char *name,
                                expression_reader *reader, custom_argument *member, int *alignment,
                                assay_error *error) {
    int lanes;
    const scalar_type *type = find_type(name, &lanes);
    if (!type)
        return REFUSE(
            error,
            "'%s' is not f32, i32, u32, i64, u64, f64, f16, bf16, i16, u16, i8, u8, bool or a "
            "vector such as vec3i",
            name);
    if (type->bytes != 4)
        TRY(language_require(self->file->language, LANGUAGE_PARAMETERS, name, error));
    bool is_padded = has_feature(self, LANGUAGE_BUFFER_INDICES);
    bool is_loose = lanes == 3 && !is_padded && has_feature(self, LANGUAGE_PARAMETERS);
    *alignment = is_loose ? type->bytes : (int)next_power_of_two(lanes) * type->bytes;
    *member = (custom_argument){.home = CUSTOM_VALUES,
                                .bytes = is_padded ? *alignment : lanes * type->bytes};
    if (lanes == 1)
        snprintf(member->type, sizeof member->type, "%s", name);
    TRY(place_value(launch, member->bytes, *alignment, &member->offset, error));
    for (int lane = 0; lane < lanes; lane++) {
        TRY(expression_expect(reader, lane ? "," : "(", error));
        TRY(read_scalar(reader, type, launch->values + member->offset + lane * type->bytes, error));
    }
    return expression_expect(reader, ")", error);
}

static assay_status read_value(const kernel_case *self, custom_launch *launch, const char *name,
                               expression_reader *reader, assay_error *error) {
    custom_argument next;
    TRY(read_member(self, launch, name, reader, &next, &(int){0}, error));
    return add_argument(launch, name, next, error);
}

// What follows a brace: the members of one argument, which is a struct or an array.
static assay_status read_struct(const kernel_case *self, custom_launch *launch,
                                expression_reader *reader, assay_error *error) {
    enum { MOST_ALIGNMENT = 16 };
    TRY(language_require(self->file->language, LANGUAGE_PARAMETERS, "a struct", error));
    custom_argument whole = {.home = CUSTOM_VALUES}, member;
    TRY(place_value(launch, 0, MOST_ALIGNMENT, &whole.offset, error));
    int widest = 1, alignment;
    do {
        char name[VALUE_WORD_BYTES];
        if (!expression_take_name(reader, name))
            return expression_expected(reader, "a value such as u32(n)", error);
        TRY(read_member(self, launch, name, reader, &member, &alignment, error));
        widest = alignment > widest ? alignment : widest;
    } while (expression_take(reader, ","));
    TRY(expression_expect(reader, "}", error));
    TRY(place_value(launch, 0, widest, &(int64_t){0}, error));
    whole.bytes = launch->value_bytes - whole.offset;
    return add_argument(launch, "a struct", whole, error);
}

// ---- The lines ----

assay_status read_params(kernel_case *self, expression_reader *reader, assay_error *error) {
    do {
        char name[VALUE_WORD_BYTES];
        if (expression_take(reader, "{"))
            TRY(read_struct(self, &self->params, reader, error));
        else if (expression_take_name(reader, name))
            TRY(read_value(self, &self->params, name, reader, error));
        else
            return expression_expected(reader, "a value such as u32(n)", error);
    } while (expression_take(reader, ","));
    return ASSAY_OK;
}

// A null pointer, which as a stream is the default one.
static assay_status add_null(custom_launch *launch, const char *name, assay_error *error) {
    custom_argument next = {.home = CUSTOM_VALUES, .bytes = sizeof(uint64_t), .type = "u64"};
    TRY(place_value(launch, next.bytes, next.bytes, &next.offset, error));
    return add_argument(launch, name, next, error);
}

// What follows `raw(`: a tensor, for a pointer to anything.
static assay_status read_raw(kernel_case *self, custom_launch *launch, expression_reader *reader,
                             assay_error *error) {
    char name[VALUE_WORD_BYTES];
    expression_reader start = *reader;
    const kernel_tensor *tensor =
        expression_take_name(reader, name) ? find_tensor(self, name) : NULL;
    if (!tensor)
        return expression_expected(&start, "one of the file's tensors", error);
    TRY(add_tensor(self, launch, tensor, error));
    *launch->arguments[launch->argument_count - 1].type = 0;
    return expression_expect(reader, ")", error);
}

static assay_status read_item(kernel_case *self, custom_launch *launch, expression_reader *reader,
                              assay_error *error) {
    char name[VALUE_WORD_BYTES];
    if (expression_take(reader, "{"))
        return read_struct(self, launch, reader, error);
    if (!expression_take_name(reader, name))
        return expression_expected(reader, "a tensor, or a value such as i32(n)", error);
    const kernel_tensor *tensor = find_tensor(self, name);
    bool is_null =
        strcmp(name, "nullptr") == 0 || strcmp(name, "NULL") == 0 || strcmp(name, "stream") == 0;
    if (!tensor && is_null && has_feature(self, LANGUAGE_LAUNCHERS))
        return add_null(launch, name, error);
    if (!tensor && strcmp(name, "raw") == 0 && expression_take(reader, "("))
        return read_raw(self, launch, reader, error);
    if (!tensor && !expression_take(&(expression_reader){reader->next}, "("))
        return REFUSE(error, "there is no tensor called %s; a value is written as i32(%s)", name,
                      name);
    return tensor ? add_tensor(self, launch, tensor, error)
                  : read_value(self, launch, name, reader, error);
}

// Takes digits and the sign that follows them, if digits come next; otherwise gives -1.
static assay_status read_index(expression_reader *reader, const char *sign, int *index,
                               assay_error *error) {
    const char *start = reader->next + strspn(reader->next, " \t");
    size_t digits = strspn(start, "0123456789");
    expression_reader rest = {start + digits};
    *index = -1;
    if (digits == 0 || !expression_take(&rest, sign))
        return ASSAY_OK;
    long number = strtol(start, NULL, 10);
    if (number > UINT16_MAX)
        return REFUSE(error, "the index %.*s is too large", (int)digits, start);
    *index = (int)number;
    reader->next = rest.next;
    return ASSAY_OK;
}

assay_status read_args(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(language_require(self->file->language, LANGUAGE_PARAMETERS, "args", error));
    custom_launch *launch = current_launch(self);
    do {
        int index;
        TRY(read_index(reader, ":", &index, error));
        if (index >= 0)
            TRY(language_require(self->file->language, LANGUAGE_BUFFER_INDICES, "a buffer's index",
                                 error));
        custom_argument *next = &launch->arguments[launch->argument_count];
        TRY(read_item(self, launch, reader, error));
        next->has_index = index >= 0;
        next->binding = next->has_index ? index : 0;
    } while (expression_take(reader, ","));
    return ASSAY_OK;
}

static assay_status read_constant(custom_launch *launch, expression_reader *reader,
                                  assay_error *error) {
    custom_constant next = {0};
    TRY(read_index(reader, "=", &next.index, error));
    if (next.index < 0 && !expression_take_name(reader, next.name))
        return expression_expected(reader, "NAME=VALUE or INDEX=VALUE", error);
    if (next.index < 0)
        TRY(expression_expect(reader, "=", error));
    value found;
    TRY(expression_read(reader, &found, error));
    if (found.kind == VALUE_WORD)
        return REFUSE(error, "%s is not a number", found.word);
    next.is_real = found.kind == VALUE_REAL;
    next.integer = found.integer;
    next.real = found.real;
    for (int i = 0; i < launch->constant_count; i++)
        if (launch->constants[i].index == next.index &&
            strcmp(launch->constants[i].name, next.name) == 0)
            return REFUSE(error, "the constant %s has a value already",
                          *next.name ? next.name
                                     : value_in_words(value_integer(next.index)).string);
    if (launch->constant_count == CUSTOM_MAX_CONSTANTS)
        return REFUSE(error, "an entry may have at most %d constants", CUSTOM_MAX_CONSTANTS);
    launch->constants[launch->constant_count++] = next;
    return ASSAY_OK;
}

assay_status read_constants(kernel_case *self, expression_reader *reader, assay_error *error) {
    TRY(language_require(self->file->language, LANGUAGE_CONSTANTS, "constants", error));
    do
        TRY(read_constant(current_launch(self), reader, error));
    while (expression_take(reader, ",") || !at_end(reader));
    return ASSAY_OK;
}

// Without `args`, a kernel gets every tensor and then the params.
assay_status add_usual_arguments(kernel_case *self, custom_launch *launch, assay_error *error) {
    const custom_launch *params = &self->params;
    for (int i = 0; i < self->tensor_count; i++)
        TRY(add_tensor(self, launch, &self->tensors[i], error));
    launch->value_bytes = params->value_bytes;
    memcpy(launch->values, params->values, sizeof launch->values);
    for (int i = 0; i < params->argument_count && has_feature(self, LANGUAGE_PARAMETERS); i++)
        TRY(add_argument(launch, params->arguments[i].name, params->arguments[i], error));
    return ASSAY_OK;
}
