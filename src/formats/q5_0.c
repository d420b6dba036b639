// GGUF's Q5_0: value = (5 bits − 16) × scale. It is Q4_0 with a word of fifth bits between the
// scale and the nibbles.
#include "formats/blocks.h"

extern const format format_q5_0;

static void read_block(const void *data, value_range range, quantized_block *out) {
    const uint8_t *block = (const uint8_t *)data + range.first / GGUF_BLOCK * Q5_0_BYTES;
    block_set_factors(out, block_read_scale(block), 0);
    block_read_nibbles(block + 6, out->integers);
    block_read_fifth_bits(block + 2, out->integers);
    for (int i = 0; i < GGUF_BLOCK; i++)
        out->integers[i] -= 16;
}

static void write_block(const quantized_block *in, uint8_t *block) {
    int8_t stored[GGUF_BLOCK];
    for (int i = 0; i < GGUF_BLOCK; i++)
        stored[i] = (int8_t)(in->integers[i] + 16);
    block_write_scale(block, in->scale);
    block_write_fifth_bits(stored, block + 2);
    block_write_nibbles(stored, block + 6);
}

static void fit_block(const format *self, const float *values, quantized_block *out) {
    (void)self;
    block_set_factors(out, block_extreme(values, GGUF_BLOCK) / -16, 0);
    float inverse = block_inverse(out->scale);
    for (int i = 0; i < GGUF_BLOCK; i++) {
        int stored = (int)(values[i] * inverse + 16.5F);
        out->integers[i] = (int8_t)((stored < 31 ? stored : 31) - 16);
    }
}

static void encode(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q5_0, fit_block, values, range, data);
}

static void decode(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q5_0, data, range, values);
}

const format format_q5_0 = {
    .name = "q5_0",
    .kind = FORMAT_QUANTIZED,
    .block_values = GGUF_BLOCK,
    .block_bytes = Q5_0_BYTES,
    .alignment = 2,
    .largest = 65504.0F * 16,
    .encode = encode,
    .decode = decode,
    .scale_type = ASSAY_F16,
    .group_values = GGUF_BLOCK,
    .integer_bits = 5,
    .read_block = read_block,
    .write_block = write_block,
};
