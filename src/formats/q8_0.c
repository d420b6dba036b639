// GGUF's Q8_0: value = int8 × scale, with the largest magnitude mapped to 127.
#include "formats/blocks.h"
#include "formats/format.h"

extern const format format_q8_0;

static void encode(const float *values, value_range range, void *data) {
    uint8_t *block = (uint8_t *)data + range.first / GGUF_BLOCK * Q8_0_BYTES;
    for (int64_t done = 0; done < range.count; done += GGUF_BLOCK) {
        float scale = block_largest_magnitude(values, GGUF_BLOCK) / 127;
        float inverse = block_inverse(scale);
        block_write_scale(block, scale);
        for (int i = 0; i < GGUF_BLOCK; i++)
            block[2 + i] = (uint8_t)block_round(values[i] * inverse);
        values += GGUF_BLOCK;
        block += Q8_0_BYTES;
    }
}

static void read_block(const void *data, value_range range, quantized_block *out) {
    const uint8_t *block = (const uint8_t *)data + range.first / GGUF_BLOCK * Q8_0_BYTES;
    memcpy(out->integers, block + 2, GGUF_BLOCK);
    block_set_factors(out, block_read_scale(block), 0);
}

static void decode(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q8_0, data, range, values);
}

const format format_q8_0 = {
    .name = "q8_0",
    .kind = FORMAT_QUANTIZED,
    .block_values = GGUF_BLOCK,
    .block_bytes = Q8_0_BYTES,
    .alignment = 2,
    .largest = 65504.0F * 127,
    .encode = encode,
    .decode = decode,
    .scale_type = ASSAY_F16,
    .group_values = GGUF_BLOCK,
    .integer_bits = 8,
    .read_block = read_block,
    .unit_scale_extreme = 127,
};
