// MXFP4 as GGUF has it: a byte for the scale's exponent, then 32 floats of 4 bits (E2M1) in nibbles
// as in Q4_0. As there, an exponent of 255 is 2^128 and not NaN, and −0 decodes as 0.
#include "formats/blocks.h"

extern const format format_mxfp4;

enum { SIGN = 8, LARGEST_EXPONENT = 252 }; // beyond which the largest level overflows

static const int8_t levels[] = {FP4_LEVELS};

static void read_block(const void *data, value_range range, quantized_block *out) {
    const uint8_t *block = (const uint8_t *)data + range.first / GGUF_BLOCK * MXFP4_BYTES;
    block_set_factors(out, block_scale_of_exponent(block[0]), 0);
    block_read_nibbles(block + 1, out->integers);
}

static void write_block(const quantized_block *in, uint8_t *block) {
    block[0] = block_exponent_of_scale(in->scale);
    block_write_nibbles(in->integers, block + 1);
}

// Rounds to the nearest level, ties toward zero. Returns the squared error, in units of the scale.
static float round_with(float scale, const float *values, int8_t *restrict codes) {
    enum { LANES = 8 };
    float errors[GGUF_BLOCK], sums[LANES] = {0}, total = 0;
    for (int i = 0; i < GGUF_BLOCK; i++) {
        float size = fabsf(values[i] / scale);
        int wide_steps = (size > 5) + (size > 7) + (size > 10);
        int code = (size > 0.5F) + (size > 1.5F) + (size > 2.5F) + (size > 3.5F) + wide_steps;
        errors[i] = size - (float)(code + wide_steps + 2 * (size > 10));
        codes[i] = (int8_t)(code + SIGN * ((values[i] < 0) & (code > 0)));
    }
    for (int first = 0; first < GGUF_BLOCK; first += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += errors[first + lane] * errors[first + lane];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

// The usual scale puts the largest value between 8 and 16, and so may clip it to 12. Twice that
// scale is taken where it errs less.
static void fit_block(const format *self, const float *values, quantized_block *out) {
    (void)self;
    float largest = block_largest_magnitude(values, GGUF_BLOCK);
    int exponent = block_exponent_of_scale(largest) - 3;
    float scale = block_scale_of_exponent(exponent > 0 ? (uint32_t)exponent : 0);
    float error = round_with(scale, values, out->integers);
    int8_t coarse[GGUF_BLOCK];
    if (largest > 12 * scale && exponent < LARGEST_EXPONENT &&
        4 * round_with(2 * scale, values, coarse) < error) {
        scale *= 2;
        memcpy(out->integers, coarse, sizeof coarse);
    }
    block_set_factors(out, scale, 0);
}

static void encode(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_mxfp4, fit_block, values, range, data);
}

static void decode(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_mxfp4, data, range, values);
}

const format format_mxfp4 = {
    .name = "mxfp4",
    .kind = FORMAT_QUANTIZED,
    .block_values = GGUF_BLOCK,
    .block_bytes = MXFP4_BYTES,
    .alignment = 1,
    .largest = 12 * 0x1p124F,
    .encode = encode,
    .decode = decode,
    .scale_type = ASSAY_BF16,
    .group_values = GGUF_BLOCK,
    .integer_bits = 4,
    .has_exponent_scale = true,
    .levels = levels,
    .read_block = read_block,
    .write_block = write_block,
};
