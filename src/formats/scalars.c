// The types that store each value by itself: f32, f16, bf16 and i32.
#include <float.h>
#include <math.h>

#include "formats/format.h"
#include "formats/half.h"

static void encode_f32(const float *values, value_range range, void *data) {
    memcpy((char *)data + 4 * range.first, values, 4 * (size_t)range.count);
}

static void decode_f32(const void *data, value_range range, float *values) {
    memcpy(values, (const char *)data + 4 * range.first, 4 * (size_t)range.count);
}

static inline void encode_halves(uint16_t from_float(float), const float *values, value_range range,
                                 char *data) {
    for (int64_t i = 0; i < range.count; i++) {
        uint16_t half = from_float(values[i]);
        memcpy(data + 2 * (range.first + i), &half, 2);
    }
}

static inline void decode_halves(float to_float(uint16_t), const char *data, value_range range,
                                 float *values) {
    for (int64_t i = 0; i < range.count; i++) {
        uint16_t half;
        memcpy(&half, data + 2 * (range.first + i), 2);
        values[i] = to_float(half);
    }
}

static void encode_f16(const float *values, value_range range, void *data) {
    encode_halves(f16_from_float, values, range, data);
}

static void decode_f16(const void *data, value_range range, float *values) {
    decode_halves(f16_to_float, data, range, values);
}

static void encode_bf16(const float *values, value_range range, void *data) {
    encode_halves(bf16_from_float, values, range, data);
}

static void decode_bf16(const void *data, value_range range, float *values) {
    decode_halves(bf16_to_float, data, range, values);
}

static void encode_i32(const float *values, value_range range, void *data) {
    for (int64_t i = 0; i < range.count; i++) {
        int32_t integer = (int32_t)lrintf(values[i]);
        memcpy((char *)data + 4 * (range.first + i), &integer, 4);
    }
}

static void decode_i32(const void *data, value_range range, float *values) {
    for (int64_t i = 0; i < range.count; i++) {
        int32_t integer;
        memcpy(&integer, (const char *)data + 4 * (range.first + i), 4);
        values[i] = (float)integer;
    }
}

const format format_f32 = {
    .name = "f32",
    .kind = FORMAT_FLOAT,
    .block_values = 1,
    .block_bytes = 4,
    .alignment = 4,
    .largest = FLT_MAX,
    .unit_roundoff = 0x1p-24,
    .underflow = 0x1p-126, // devices may flush subnormals to zero
    .encode = encode_f32,
    .decode = decode_f32,
};

const format format_f16 = {
    .name = "f16",
    .kind = FORMAT_FLOAT,
    .block_values = 1,
    .block_bytes = 2,
    .alignment = 2,
    .largest = 65504,
    .unit_roundoff = 0x1p-11,
    .underflow = 0x1p-25,
    .encode = encode_f16,
    .decode = decode_f16,
};

const format format_bf16 = {
    .name = "bf16",
    .kind = FORMAT_FLOAT,
    .block_values = 1,
    .block_bytes = 2,
    .alignment = 2,
    .largest = 0x1.fep127F,
    .unit_roundoff = 0x1p-8,
    .underflow = 0x1p-126,
    .encode = encode_bf16,
    .decode = decode_bf16,
};

const format format_i32 = {
    .name = "i32",
    .kind = FORMAT_INTEGER,
    .block_values = 1,
    .block_bytes = 4,
    .alignment = 4,
    .largest = 0x1.fffffep30F,
    .encode = encode_i32,
    .decode = decode_i32,
};
