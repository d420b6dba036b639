// GGUF's Q4_K and Q5_K: 8 groups of 32 values, each group with a 6-bit scale and a 6-bit minimum.
//
//     4 bytes     the block's scale and minimum, as f16
//     12 bytes    the groups' scales and minima. Bytes 0 to 3 hold the first four scales, and 4 to
//                 7 the minima; their top two bits are those of the last four, whose low nibbles
//                 share bytes 8 to 11
//     32 bytes    Q5_K alone: bit g of byte i is the fifth bit of value i of group g
//     128 bytes   32 for each two groups, the first in the low nibbles
#include "formats/blocks.h"
#include "formats/fit.h"

extern const format format_q4_k, format_q5_k;

enum { GROUP = 32, GROUPS = K_BLOCK / GROUP, FIFTH_BITS_AT = 16 };

static void read_four_bits(const uint8_t *block, int bytes, quantized_block *restrict out) {
    out->scale = block_read_scale(block);
    out->minimum = block_read_scale(block + 2);
    for (int i = 0; i < 4; i++) {
        int scale = block[4 + i], minimum = block[8 + i], shared = block[12 + i];
        out->group_scales[i] = (int8_t)(scale & 63);
        out->group_minima[i] = (int8_t)(minimum & 63);
        out->group_scales[4 + i] = (int8_t)(scale >> 6 << 4 | (shared & 15));
        out->group_minima[4 + i] = (int8_t)(minimum >> 6 << 4 | shared >> 4);
    }
    const uint8_t *nibbles = block + bytes - K_BLOCK / 2;
    for (int first = 0; first < K_BLOCK; first += 2 * GROUP, nibbles += GROUP) {
        for (int i = 0; i < GROUP; i++) {
            out->integers[first + i] = (int8_t)(nibbles[i] & 15);
            out->integers[first + GROUP + i] = (int8_t)(nibbles[i] >> 4);
        }
    }
}

static void write_four_bits(const quantized_block *in, int bytes, uint8_t *restrict block) {
    const int8_t *scales = in->group_scales, *minima = in->group_minima;
    block_write_scale(block, in->scale);
    block_write_scale(block + 2, in->minimum);
    for (int i = 0; i < 4; i++) {
        block[4 + i] = (uint8_t)(scales[i] | scales[4 + i] >> 4 << 6);
        block[8 + i] = (uint8_t)(minima[i] | minima[4 + i] >> 4 << 6);
        block[12 + i] = (uint8_t)((scales[4 + i] & 15) | minima[4 + i] << 4);
    }
    uint8_t *nibbles = block + bytes - K_BLOCK / 2;
    for (int first = 0; first < K_BLOCK; first += 2 * GROUP, nibbles += GROUP)
        for (int i = 0; i < GROUP; i++)
            nibbles[i] =
                (uint8_t)((in->integers[first + i] & 15) | in->integers[first + GROUP + i] << 4);
}

// ---- Q4_K ----

static void read_q4_k(const void *data, value_range range, quantized_block *out) {
    read_four_bits((const uint8_t *)data + range.first / K_BLOCK * Q4_K_BYTES, Q4_K_BYTES, out);
}

static void write_q4_k(const quantized_block *in, uint8_t *block) {
    write_four_bits(in, Q4_K_BYTES, block);
}

static void encode_q4_k(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q4_k, fit_groups, values, range, data);
}

static void decode_q4_k(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q4_k, data, range, values);
}

const format format_q4_k = {
    .name = "q4_k",
    .kind = FORMAT_QUANTIZED,
    .block_values = K_BLOCK,
    .block_bytes = Q4_K_BYTES,
    .alignment = 4,
    .largest = 65504.0F * 63,
    .encode = encode_q4_k,
    .decode = decode_q4_k,
    .scale_type = ASSAY_F16,
    .group_values = GROUP,
    .integer_bits = 4,
    .group_scale_bits = 6,
    .has_minimum = true,
    .read_block = read_q4_k,
    .write_block = write_q4_k,
};

// ---- Q5_K ----

static void read_q5_k(const void *data, value_range range, quantized_block *restrict out) {
    const uint8_t *block = (const uint8_t *)data + range.first / K_BLOCK * Q5_K_BYTES;
    read_four_bits(block, Q5_K_BYTES, out);
    for (int group = 0; group < GROUPS; group++) {
        int8_t *integers = out->integers + GROUP * group;
        uint8_t bit = (uint8_t)(1 << group);
        for (int i = 0; i < GROUP; i++)
            integers[i] |= block[FIFTH_BITS_AT + i] & bit ? 16 : 0;
    }
}

static void write_q5_k(const quantized_block *in, uint8_t *restrict block) {
    write_four_bits(in, Q5_K_BYTES, block);
    memset(block + FIFTH_BITS_AT, 0, GROUP);
    for (int group = 0; group < GROUPS; group++)
        for (int i = 0; i < GROUP; i++)
            block[FIFTH_BITS_AT + i] |= (uint8_t)(in->integers[GROUP * group + i] >> 4 << group);
}

static void encode_q5_k(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q5_k, fit_groups, values, range, data);
}

static void decode_q5_k(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q5_k, data, range, values);
}

const format format_q5_k = {
    .name = "q5_k",
    .kind = FORMAT_QUANTIZED,
    .block_values = K_BLOCK,
    .block_bytes = Q5_K_BYTES,
    .alignment = 4,
    .largest = 65504.0F * 63,
    .encode = encode_q5_k,
    .decode = decode_q5_k,
    .scale_type = ASSAY_F16,
    .group_values = GROUP,
    .integer_bits = 5,
    .group_scale_bits = 6,
    .has_minimum = true,
    .read_block = read_q5_k,
    .write_block = write_q5_k,
};
