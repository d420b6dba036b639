// The two 8-bit floats of the Open Compute Project. Both round to nearest, ties to even, and a
// finite value that is too large becomes the largest, as in CUDA's conversions.
#include <math.h>

#include "formats/format.h"
#include "formats/half.h"

typedef struct f8_layout {
    int mantissa_bits, least_exponent; // the second is that of the normal numbers
    uint8_t largest;                   // its bits
    bool has_infinity;                 // whose bits follow those; all beyond are NaNs
} f8_layout;

static const f8_layout e4m3 = {.mantissa_bits = 3, .least_exponent = -6, .largest = 0x7e};
static const f8_layout e5m2 = {
    .mantissa_bits = 2, .least_exponent = -14, .largest = 0x7b, .has_infinity = true};

static uint8_t magnitude_from_float(f8_layout layout, float size) {
    if (isnan(size))
        return 0x7f;
    if (isinf(size))
        return layout.largest + layout.has_infinity;
    int exponent = (int)(float_bits(size) >> 23) - 127;
    exponent = exponent > layout.least_exponent ? exponent : layout.least_exponent;
    // A mantissa that rounds up to the next power of two carries into the exponent.
    long bits = lrintf(ldexpf(size, layout.mantissa_bits - exponent)) +
                ((long)(exponent - layout.least_exponent) << layout.mantissa_bits);
    return bits < layout.largest ? (uint8_t)bits : layout.largest;
}

static float magnitude_to_float(f8_layout layout, int bits) {
    if (bits > layout.largest)
        return layout.has_infinity && bits == layout.largest + 1 ? INFINITY : NAN;
    int field = bits >> layout.mantissa_bits, above_least = field > 0 ? field - 1 : 0;
    int exponent = layout.least_exponent + above_least - layout.mantissa_bits;
    return (float)(bits - (above_least << layout.mantissa_bits)) *
           float_from_bits((uint32_t)(exponent + 127) << 23);
}

static void encode(f8_layout layout, const float *values, value_range range, uint8_t *data) {
    for (int64_t i = 0; i < range.count; i++)
        data[range.first + i] = (uint8_t)(float_bits(values[i]) >> 24 & 0x80) |
                                magnitude_from_float(layout, fabsf(values[i]));
}

static void decode(f8_layout layout, const uint8_t *data, value_range range, float *values) {
    for (int64_t i = 0; i < range.count; i++) {
        float size = magnitude_to_float(layout, data[range.first + i] & 0x7f);
        values[i] = data[range.first + i] & 0x80 ? -size : size;
    }
}

static void encode_e4m3(const float *values, value_range range, void *data) {
    encode(e4m3, values, range, data);
}

static void decode_e4m3(const void *data, value_range range, float *values) {
    decode(e4m3, data, range, values);
}

const format format_f8_e4m3 = {
    .name = "f8_e4m3",
    .kind = FORMAT_OTHER_FLOAT,
    .block_values = 1,
    .block_bytes = 1,
    .alignment = 1,
    .largest = 448,
    .lacks_infinity = true,
    .unit_roundoff = 0x1p-4,
    .underflow = 0x1p-10,
    .encode = encode_e4m3,
    .decode = decode_e4m3,
};

static void encode_e5m2(const float *values, value_range range, void *data) {
    encode(e5m2, values, range, data);
}

static void decode_e5m2(const void *data, value_range range, float *values) {
    decode(e5m2, data, range, values);
}

const format format_f8_e5m2 = {
    .name = "f8_e5m2",
    .kind = FORMAT_OTHER_FLOAT,
    .block_values = 1,
    .block_bytes = 1,
    .alignment = 1,
    .largest = 57344,
    .unit_roundoff = 0x1p-3,
    .underflow = 0x1p-17,
    .encode = encode_e5m2,
    .decode = decode_e5m2,
};
