// Storage types: how values lie in memory, and how to get them in and out.
#pragma once

#include <string.h>

#include "base/error.h"
#include "format_table.h" // FORMAT_COUNT: see cmake/tables.cmake

enum { FORMAT_MAX_BLOCK = 256, FORMAT_MAX_GROUPS = 16 };
enum { FORMAT_MAX_BLOCK_BYTES = 512 }; // of a tensor of one block, with any padding

// Values [first, first + count) of a tensor of `total` values; whole blocks.
typedef struct value_range {
    int64_t first, count, total;
} value_range;

// A block of any quantized type, taken apart. Its values come in groups, and value i of group g is
//     (scale × group_scales[g]) × format_level(integers[i]) − minimum × group_minima[g]
// In GGUF's types those products are exact in float32, and only the difference is rounded.
typedef struct quantized_block {
    float scale, minimum;
    int8_t group_scales[FORMAT_MAX_GROUPS], group_minima[FORMAT_MAX_GROUPS];
    int8_t integers[FORMAT_MAX_BLOCK];
} quantized_block;

static inline float group_scale(const quantized_block *self, int group) {
    return self->scale * (float)self->group_scales[group];
}

static inline float group_minimum(const quantized_block *self, int group) {
    return self->minimum * (float)self->group_minima[group];
}

typedef enum format_kind {
    FORMAT_FLOAT,       // each value by itself, which ops may read and write
    FORMAT_OTHER_FLOAT, // the same, but only users' kernels do, and ops that have scales for it
    FORMAT_INTEGER,     // ids, positions and masks
    FORMAT_QUANTIZED,   // blocks of weights, which ops only read
} format_kind;

// A type is described by its properties. Code elsewhere asks about those, and names a type only if
// it has a kernel for that one alone.
typedef struct format {
    const char *name;
    format_kind kind;
    int block_values;
    int block_bytes;
    int scale_bytes;     // for each block, in a part of their own after all the blocks; usually 0
    int alignment;       // in bytes, of the start of a tensor
    float largest;       // the largest magnitude that can be stored
    bool is_unsigned;    // of an integer
    bool lacks_infinity; // of a float

    // The rounding of a float type: at most max(|value| × unit_roundoff, underflow).
    double unit_roundoff, underflow;

    // `data` is the start of the tensor, at any alignment, and `values` is the start of the range.
    void (*encode)(const float *values, value_range range, void *data);
    void (*decode)(const void *data, value_range range, float *values);

    // The rest is for quantized types.
    assay_type scale_type;  // a float type that holds a block's scale and minimum exactly
    bool has_rounded_scale; // `read_block` rounds in working out the scale
    int group_values;
    int integer_bits;
    int group_scale_bits;    // 0 if a block is one group, whose own scale and minimum are then 1
    bool has_minimum;        // the integers and the groups' scales are then unsigned
    bool has_exponent_scale; // the scale is a power of 2, stored as one byte
    const int8_t *levels;    // if not NULL, the integers are unsigned, and index this

    void (*read_block)(const void *data, value_range range, quantized_block *out); // at range.first

    // A type has one of these two, with which a test gets the very blocks that it wants.
    void (*write_block)(const quantized_block *in, uint8_t *block);
    int unit_scale_extreme; // a block whose value of largest magnitude is this has a scale of 1
} format;

static inline int format_level(const format *self, int8_t integer) {
    return self->levels ? self->levels[integer] : integer;
}

// For each ASSAY_NAME, its format_name. The build makes this from the enum: see cmake/tables.cmake.
extern const format *const format_table[FORMAT_COUNT];

// NULL for a number that is not a type.
const format *format_of(assay_type type);

// On the public API alone, so that the model library needs nothing else from here.
static inline bool format_find(const char *name, assay_type *type) {
    for (assay_type next = 0; assay_type_name(next); next++) {
        if (strcmp(assay_type_name(next), name) == 0) {
            *type = next;
            return true;
        }
    }
    return false;
}

static inline bool format_is_quantized(assay_type type) {
    return format_of(type)->kind == FORMAT_QUANTIZED;
}

// Whether a float cannot hold every value of the type, which then takes 8 bytes.
static inline bool format_is_wide(assay_type type) {
    return type == ASSAY_F64 || type == ASSAY_I64;
}

static inline bool format_is_integer(assay_type type) {
    return format_of(type)->kind == FORMAT_INTEGER;
}

// A set of types is a test of their properties, so a new type joins the right sets by itself.
typedef bool type_set(const format *type);
type_set any_real; // a float of any width, whether or not ops take it
type_set any_type, any_float, any_quantized, any_weight, any_cache, only_f32, only_f16, only_i32;
type_set only_e4m3, any_float_or_e4m3, any_weight_or_e4m3;

// The members of a set, as TYPE_BITs, and the first of them.
#define TYPE_BIT(type) (1U << (type))
unsigned types_in(type_set *set);
assay_type first_type_in(type_set *set);

// Loops over the members of a set.
#define FOR_EACH_TYPE(type, set)                                                                   \
    for (assay_type type = 0; (type) < FORMAT_COUNT; (type)++) /* NOLINT(*-parentheses) */         \
        if ((set)(format_table[type]))

// Writes TYPE_BITs as "f32, f16".
void format_list(unsigned types, char *string, size_t capacity);

// The bytes that `count` values take, and where their separate scales begin.
int64_t format_bytes(assay_type type, int64_t count);
int64_t format_scales_offset(assay_type type, int64_t count);

// What a type that is not quantized gives back when `value` is stored in it.
float format_round(const format *self, float value);

typedef struct integer_range {
    int lowest, highest;
} integer_range;

// What a quantized type can store as an integer, and as a group's scale or minimum.
integer_range format_integers(const format *self);
integer_range format_group_scales(const format *self);

// The `decode` of any type that has a `read_block`.
void format_decode_blocks(const format *self, const void *data, value_range range, float *values);

// The `encode` of any type that has a `write_block`.
typedef void block_fitter(const format *self, const float *values, quantized_block *out);
void format_encode_blocks(const format *self, block_fitter *fit, const float *values,
                          value_range range, void *data);

extern const format format_f32, format_f16, format_bf16, format_i32, format_f8_e4m3;
