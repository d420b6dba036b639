// The two 8-bit floats of the Open Compute Project. Both round to nearest, ties to even, and a
// finite value that is too large becomes the largest, as in CUDA's conversions.
#include <math.h>

#include "formats/e4m3.h"
#include "formats/format.h"

enum { RUN = 32 }; // a loop of a fixed length is one that compilers vectorise

static void encode_e4m3(const float *restrict values, value_range range, void *restrict data) {
    uint8_t *bytes = (uint8_t *)data + range.first;
    int64_t done = 0;
    for (; done + RUN <= range.count; done += RUN)
        for (int i = 0; i < RUN; i++)
            bytes[done + i] = e4m3_from_float(values[done + i]);
    for (; done < range.count; done++)
        bytes[done] = e4m3_from_float(values[done]);
}

static void decode_e4m3(const void *restrict data, value_range range, float *restrict values) {
    const uint8_t *bytes = (const uint8_t *)data + range.first;
    int64_t done = 0;
    for (; done + RUN <= range.count; done += RUN)
        for (int i = 0; i < RUN; i++)
            values[done + i] = e4m3_to_float(bytes[done + i]);
    for (; done < range.count; done++)
        values[done] = e4m3_to_float(bytes[done]);
}

const format format_f8_e4m3 = {
    .name = "f8_e4m3",
    .kind = FORMAT_OTHER_FLOAT,
    .block_values = 1,
    .block_bytes = 1,
    .alignment = 1,
    .largest = E4M3_LARGEST,
    .lacks_infinity = true,
    .unit_roundoff = 0x1p-4,
    .underflow = 0x1p-10,
    .encode = encode_e4m3,
    .decode = decode_e4m3,
};

// An f8_e5m2 is the upper half of an f16.
static uint8_t e5m2_magnitude(float size) {
    enum { MANTISSA_BITS = 2, LEAST_EXPONENT = -14, LARGEST = 0x7b };
    if (!isfinite(size))
        return isnan(size) ? 0x7f : LARGEST + 1;
    int exponent = (int)(float_bits(size) >> 23) - 127;
    exponent = exponent > LEAST_EXPONENT ? exponent : LEAST_EXPONENT;
    // A mantissa that rounds up to the next power of two carries into the exponent.
    long bits = lrintf(ldexpf(size, MANTISSA_BITS - exponent)) +
                ((long)(exponent - LEAST_EXPONENT) << MANTISSA_BITS);
    return bits < LARGEST ? (uint8_t)bits : LARGEST;
}

static void encode_e5m2(const float *values, value_range range, void *data) {
    for (int64_t i = 0; i < range.count; i++)
        ((uint8_t *)data)[range.first + i] =
            (uint8_t)(float_bits(values[i]) >> 24 & 0x80) | e5m2_magnitude(fabsf(values[i]));
}

static void decode_e5m2(const void *data, value_range range, float *values) {
    for (int64_t i = 0; i < range.count; i++)
        values[i] = f16_to_float((uint16_t)(((const uint8_t *)data)[range.first + i] << 8));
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
