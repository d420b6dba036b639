// GGUF's Q6_K: 16 groups of 16 values, each value 6 bits less 32, each group with an int8 scale.
//
// Each half of a block is four quarters of 32 values.
//     128 bytes   64 for each half: quarters 0 and 1 in the low nibbles, 2 and 3 in the high ones
//     64 bytes    32 for each half: the top two bits of quarter q at bit 2q
//     16 bytes    the groups' scales
//     2 bytes     the block's scale, as f16
#include "formats/blocks.h"
#include "formats/fit.h"

extern const format format_q6_k;

enum { GROUP = 16, QUARTER = 32, TOP_BITS_AT = 128, SCALES_AT = 192, SCALE_AT = 208 };

static void read_block(const void *data, value_range range, quantized_block *restrict out) {
    const uint8_t *block = (const uint8_t *)data + range.first / K_BLOCK * Q6_K_BYTES;
    out->scale = block_read_scale(block + SCALE_AT);
    out->minimum = 0;
    memcpy(out->group_scales, block + SCALES_AT, K_BLOCK / GROUP);
    memset(out->group_minima, 0, sizeof out->group_minima);
    for (int half = 0; half < 2; half++) {
        const uint8_t *low = block + 64 * half, *top = block + TOP_BITS_AT + QUARTER * half;
        int8_t *integers = out->integers + 4 * QUARTER * half;
        for (int i = 0; i < QUARTER; i++) {
            integers[i] = (int8_t)(((low[i] & 15) | (top[i] << 4 & 48)) - 32);
            integers[i + 32] = (int8_t)(((low[i + 32] & 15) | (top[i] << 2 & 48)) - 32);
            integers[i + 64] = (int8_t)((low[i] >> 4 | (top[i] & 48)) - 32);
            integers[i + 96] = (int8_t)((low[i + 32] >> 4 | (top[i] >> 2 & 48)) - 32);
        }
    }
}

static void write_block(const quantized_block *in, uint8_t *restrict block) {
    memset(block, 0, SCALES_AT);
    for (int first = 0; first < K_BLOCK; first += QUARTER) {
        int half = first / 128, quarter = first / QUARTER % 4;
        uint8_t *low = block + 64 * half + QUARTER * (quarter % 2);
        uint8_t *top = block + TOP_BITS_AT + QUARTER * half;
        for (int i = 0; i < QUARTER; i++) {
            int stored = in->integers[first + i] + 32;
            low[i] |= (uint8_t)((stored & 15) << 4 * (quarter / 2));
            top[i] |= (uint8_t)(stored >> 4 << 2 * quarter);
        }
    }
    memcpy(block + SCALES_AT, in->group_scales, K_BLOCK / GROUP);
    block_write_scale(block + SCALE_AT, in->scale);
}

static void encode(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q6_k, fit_groups, values, range, data);
}

static void decode(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q6_k, data, range, values);
}

const format format_q6_k = {
    .name = "q6_k",
    .kind = FORMAT_QUANTIZED,
    .block_values = K_BLOCK,
    .block_bytes = Q6_K_BYTES,
    .alignment = 2,
    .largest = 65504.0F * 128 * 32,
    .encode = encode,
    .decode = decode,
    .scale_type = ASSAY_F16,
    .group_values = GROUP,
    .integer_bits = 6,
    .group_scale_bits = 8,
    .read_block = read_block,
    .write_block = write_block,
};
