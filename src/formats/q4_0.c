// GGUF's Q4_0: value = (nibble − 8) × scale. Byte i holds value i in its low half and value i + 16
// in its high half. The value of largest magnitude maps to −8, so the scale may be negative.
#include "formats/blocks.h"
#include "formats/format.h"

extern const format format_q4_0;

static uint8_t to_nibble(float scaled) {
    int nibble = (int)(scaled + 8.5F);
    return (uint8_t)(nibble < 15 ? nibble : 15);
}

static void encode(const float *values, value_range range, void *data) {
    uint8_t *block = (uint8_t *)data + range.first / GGUF_BLOCK * Q4_0_BYTES;
    for (int64_t done = 0; done < range.count; done += GGUF_BLOCK) {
        float scale = block_extreme(values, GGUF_BLOCK) / -8;
        float inverse = block_inverse(scale);
        block_write_scale(block, scale);
        for (int i = 0; i < 16; i++)
            block[2 + i] = (uint8_t)(to_nibble(values[i] * inverse) |
                                     to_nibble(values[i + 16] * inverse) << 4);
        values += GGUF_BLOCK;
        block += Q4_0_BYTES;
    }
}

static void read_block(const void *data, value_range range, quantized_block *out) {
    const uint8_t *block = (const uint8_t *)data + range.first / GGUF_BLOCK * Q4_0_BYTES;
    block_set_factors(out, block_read_scale(block), 0);
    block_read_nibbles(block + 2, out->integers);
    for (int i = 0; i < GGUF_BLOCK; i++)
        out->integers[i] -= 8;
}

static void decode(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q4_0, data, range, values);
}

const format format_q4_0 = {
    .name = "q4_0",
    .kind = FORMAT_QUANTIZED,
    .block_values = GGUF_BLOCK,
    .block_bytes = Q4_0_BYTES,
    .alignment = 2,
    .largest = 65504.0F * 8,
    .encode = encode,
    .decode = decode,
    .scale_type = ASSAY_F16,
    .group_values = GGUF_BLOCK,
    .integer_bits = 4,
    .read_block = read_block,
    .unit_scale_extreme = -8,
};
