// f64, and the integers that only users' kernels have. An integer is rounded, and saturates.
#include <float.h>
#include <math.h>

#include "formats/format.h"
#include "formats/half.h"

static void encode_f64(const float *values, value_range range, void *data) {
    for (int64_t i = 0; i < range.count; i++)
        memcpy((char *)data + 8 * (range.first + i), &(double){values[i]}, 8);
}

static void decode_f64(const void *data, value_range range, float *values) {
    for (int64_t i = 0; i < range.count; i++) {
        double real;
        memcpy(&real, (const char *)data + 8 * (range.first + i), 8);
        values[i] = float_from_double(real);
    }
}

static long long saturate(float value, float lowest, float highest) {
    return llrintf(fminf(fmaxf(value, lowest), highest));
}

static void encode_i64(const float *values, value_range range, void *data) {
    for (int64_t i = 0; i < range.count; i++) {
        int64_t integer = saturate(values[i], -0x1p63F, 0x1.fffffep62F);
        memcpy((char *)data + 8 * (range.first + i), &integer, 8);
    }
}

static void decode_i64(const void *data, value_range range, float *values) {
    for (int64_t i = 0; i < range.count; i++) {
        int64_t integer;
        memcpy(&integer, (const char *)data + 8 * (range.first + i), 8);
        values[i] = (float)integer;
    }
}

static void encode_i8(const float *values, value_range range, void *data) {
    for (int64_t i = 0; i < range.count; i++)
        ((int8_t *)data)[range.first + i] = (int8_t)saturate(values[i], INT8_MIN, INT8_MAX);
}

static void decode_i8(const void *data, value_range range, float *values) {
    for (int64_t i = 0; i < range.count; i++)
        values[i] = ((const int8_t *)data)[range.first + i];
}

static void encode_u8(const float *values, value_range range, void *data) {
    for (int64_t i = 0; i < range.count; i++)
        ((uint8_t *)data)[range.first + i] = (uint8_t)saturate(values[i], 0, UINT8_MAX);
}

// It decodes bool too, so that a byte which is neither 0 nor 1 shows.
static void decode_u8(const void *data, value_range range, float *values) {
    for (int64_t i = 0; i < range.count; i++)
        values[i] = ((const uint8_t *)data)[range.first + i];
}

static void encode_bool(const float *values, value_range range, void *data) {
    for (int64_t i = 0; i < range.count; i++)
        ((uint8_t *)data)[range.first + i] = (uint8_t)saturate(values[i], 0, 1);
}

const format format_f64 = {
    .name = "f64",
    .kind = FORMAT_OTHER_FLOAT,
    .block_values = 1,
    .block_bytes = 8,
    .alignment = 8,
    .largest = FLT_MAX, // of the floats that it is converted from
    .unit_roundoff = 0x1p-53,
    .underflow = 0x1p-1022,
    .encode = encode_f64,
    .decode = decode_f64,
};

const format format_i64 = {
    .name = "i64",
    .kind = FORMAT_INTEGER,
    .block_values = 1,
    .block_bytes = 8,
    .alignment = 8,
    .largest = 0x1.fffffep62F,
    .encode = encode_i64,
    .decode = decode_i64,
};

const format format_i8 = {
    .name = "i8",
    .kind = FORMAT_INTEGER,
    .block_values = 1,
    .block_bytes = 1,
    .alignment = 1,
    .largest = INT8_MAX,
    .encode = encode_i8,
    .decode = decode_i8,
};

const format format_u8 = {
    .name = "u8",
    .kind = FORMAT_INTEGER,
    .block_values = 1,
    .block_bytes = 1,
    .alignment = 1,
    .largest = UINT8_MAX,
    .is_unsigned = true,
    .encode = encode_u8,
    .decode = decode_u8,
};

const format format_bool = {
    .name = "bool",
    .kind = FORMAT_INTEGER,
    .block_values = 1,
    .block_bytes = 1,
    .alignment = 1,
    .largest = 1,
    .is_unsigned = true,
    .encode = encode_bool,
    .decode = decode_u8,
};
