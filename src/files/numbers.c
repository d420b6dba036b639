#include "files/numbers.h"

#include "base/sizes.h"
#include "formats/half.h"

static float from_f16(uint64_t bits) {
    return f16_to_float((uint16_t)bits);
}

static float from_bf16(uint64_t bits) {
    return bf16_to_float((uint16_t)bits);
}

static float from_f32(uint64_t bits) {
    return float_from_bits((uint32_t)bits);
}

static float from_f64(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return float_from_double(value);
}

static float from_f8(assay_type type, uint8_t bits) {
    float value;
    assay_dequantize(type, &bits, 1, &value, NULL);
    return value;
}

static float from_e4m3(uint64_t bits) {
    return from_f8(ASSAY_F8_E4M3, (uint8_t)bits);
}

static float from_e5m2(uint64_t bits) {
    return from_f8(ASSAY_F8_E5M2, (uint8_t)bits);
}

static float from_i8(uint64_t bits) {
    return (int8_t)bits;
}

static float from_i16(uint64_t bits) {
    return (int16_t)bits;
}

static float from_i32(uint64_t bits) {
    return (float)(int32_t)bits;
}

static float from_i64(uint64_t bits) {
    return (float)(int64_t)bits;
}

static float from_unsigned(uint64_t bits) {
    return (float)bits;
}

static float from_bool(uint64_t bits) {
    return bits ? 1 : 0;
}

static const number_type types[] = {
    {"f16", 2, from_f16},      {"bf16", 2, from_bf16},    {"f32", 4, from_f32},
    {"f64", 8, from_f64},      {"i8", 1, from_i8},        {"i16", 2, from_i16},
    {"i32", 4, from_i32},      {"i64", 8, from_i64},      {"u8", 1, from_unsigned},
    {"u16", 2, from_unsigned}, {"u32", 4, from_unsigned}, {"u64", 8, from_unsigned},
    {"bool", 1, from_bool},    {"f8_e4m3", 1, from_e4m3}, {"f8_e5m2", 1, from_e5m2},
};

const number_type *number_type_find(const char *name) {
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strcmp(types[i].name, name) == 0)
            return &types[i];
    return NULL;
}

static uint64_t load_bits(const uint8_t *number, int bytes, bool big_endian) {
    uint64_t bits = 0;
    for (int i = 0; i < bytes; i++)
        bits = bits << 8 | number[big_endian ? i : bytes - 1 - i];
    return bits;
}

// Where a column-major tensor keeps the value that is number `index` in row-major order.
static int64_t column_major_place(const file_tensor *tensor, int64_t index) {
    int64_t place = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        place = place * tensor->shape[axis] + index % tensor->shape[axis];
        index /= tensor->shape[axis];
    }
    return place;
}

static uint64_t bits_at(const number_type *type, const catalog_entry *entry, const uint8_t *data,
                        int64_t index) {
    int64_t place = entry->column_major ? column_major_place(&entry->tensor, index) : index;
    return load_bits(data + place * type->bytes, type->bytes, entry->big_endian);
}

void numbers_read(const number_type *type, const catalog_entry *entry, const uint8_t *data,
                  float *values) {
    for (int64_t i = 0; i < entry->tensor.count; i++)
        values[i] = type->to_float(bits_at(type, entry, data, i));
}

// A float holds every value of the other types.
static double to_double(const number_type *type, uint64_t bits) {
    double real;
    memcpy(&real, &bits, sizeof real);
    return type->to_float == from_f64        ? real
           : type->to_float == from_i32      ? (int32_t)bits
           : type->to_float == from_i64      ? (double)(int64_t)bits
           : type->to_float == from_unsigned ? (double)bits
                                             : (double)type->to_float(bits);
}

void numbers_read_doubles(const number_type *type, const catalog_entry *entry, const uint8_t *data,
                          double *values) {
    for (int64_t i = 0; i < entry->tensor.count; i++)
        values[i] = to_double(type, bits_at(type, entry, data, i));
}
