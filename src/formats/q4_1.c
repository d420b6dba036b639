// GGUF's Q4_1 and Q5_1: value = integer × scale + the block's lowest value. A block is those two as
// f16, then for Q5_1 a word of fifth bits, then nibbles as in Q4_0.
#include "formats/blocks.h"

extern const format format_q4_1, format_q5_1;

static void read_four_bits(const uint8_t *block, int bytes, quantized_block *out) {
    block_set_factors(out, block_read_scale(block), -block_read_scale(block + 2));
    block_read_nibbles(block + bytes - 16, out->integers);
}

static void write_four_bits(const quantized_block *in, int bytes, uint8_t *block) {
    block_write_scale(block, in->scale);
    block_write_scale(block + 2, -in->minimum);
    block_write_nibbles(in->integers, block + bytes - 16);
}

static void fit_block(const format *self, const float *values, quantized_block *out) {
    int top = (1 << self->integer_bits) - 1;
    value_interval all = block_interval(values, GGUF_BLOCK);
    block_set_factors(out, (all.highest - all.lowest) / (float)top, -all.lowest);
    float inverse = block_inverse(out->scale);
    for (int i = 0; i < GGUF_BLOCK; i++) {
        int integer = (int)((values[i] - all.lowest) * inverse + 0.5F);
        out->integers[i] = (int8_t)(integer < top ? integer : top);
    }
}

// ---- Q4_1 ----

static void read_q4_1(const void *data, value_range range, quantized_block *out) {
    read_four_bits((const uint8_t *)data + range.first / GGUF_BLOCK * Q4_1_BYTES, Q4_1_BYTES, out);
}

static void write_q4_1(const quantized_block *in, uint8_t *block) {
    write_four_bits(in, Q4_1_BYTES, block);
}

static void encode_q4_1(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q4_1, fit_block, values, range, data);
}

static void decode_q4_1(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q4_1, data, range, values);
}

const format format_q4_1 = {
    .name = "q4_1",
    .kind = FORMAT_QUANTIZED,
    .block_values = GGUF_BLOCK,
    .block_bytes = Q4_1_BYTES,
    .alignment = 4,
    .largest = 65504.0F,
    .encode = encode_q4_1,
    .decode = decode_q4_1,
    .scale_type = ASSAY_F16,
    .group_values = GGUF_BLOCK,
    .integer_bits = 4,
    .has_minimum = true,
    .read_block = read_q4_1,
    .write_block = write_q4_1,
};

// ---- Q5_1 ----

static void read_q5_1(const void *data, value_range range, quantized_block *out) {
    const uint8_t *block = (const uint8_t *)data + range.first / GGUF_BLOCK * Q5_1_BYTES;
    read_four_bits(block, Q5_1_BYTES, out);
    block_read_fifth_bits(block + 4, out->integers);
}

static void write_q5_1(const quantized_block *in, uint8_t *block) {
    write_four_bits(in, Q5_1_BYTES, block);
    block_write_fifth_bits(in->integers, block + 4);
}

static void encode_q5_1(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q5_1, fit_block, values, range, data);
}

static void decode_q5_1(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q5_1, data, range, values);
}

const format format_q5_1 = {
    .name = "q5_1",
    .kind = FORMAT_QUANTIZED,
    .block_values = GGUF_BLOCK,
    .block_bytes = Q5_1_BYTES,
    .alignment = 4,
    .largest = 65504.0F,
    .encode = encode_q5_1,
    .decode = decode_q5_1,
    .scale_type = ASSAY_F16,
    .group_values = GGUF_BLOCK,
    .integer_bits = 5,
    .has_minimum = true,
    .read_block = read_q5_1,
    .write_block = write_q5_1,
};
