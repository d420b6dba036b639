// GGUF's Q2_K and Q3_K: 16 groups of 16 values. Both keep the low two bits of the values in 64
// bytes: 32 for each half of the block, with value 32q + i of that half at bit 2q of byte i.
//
// Q2_K    16 bytes    each group's scale in the low nibble, and its minimum in the high one
//         64 bytes    the values
//         4 bytes     the block's scale and minimum, as f16
//
// Q3_K    32 bytes    bit q of byte i is the third bit of value 32q + i. A value is 3 bits less 4
//         64 bytes    the low bits
//         8 bytes     the low four bits of the groups' scales; the last eight in the high nibbles
//         4 bytes     their top two: group 4q + i at bit 2q of byte i. A scale is 6 bits less 32
//         2 bytes     the block's scale, as f16
#include "formats/blocks.h"
#include "formats/fit.h"

extern const format format_q2_k, format_q3_k;

enum { GROUP = 16, GROUPS = K_BLOCK / GROUP, RUN = 32, RUNS = K_BLOCK / RUN };
enum { Q2_VALUES_AT = 16, Q2_FACTORS_AT = 80 };
enum { Q3_VALUES_AT = 32, Q3_LOW_BITS_AT = 96, Q3_TOP_BITS_AT = 104, Q3_SCALE_AT = 108 };

static void read_two_bits(const uint8_t *bytes, int8_t *restrict integers) {
    for (int half = 0; half < 2; half++, bytes += RUN, integers += 4 * RUN) {
        for (int i = 0; i < RUN; i++) {
            integers[i] = (int8_t)(bytes[i] & 3);
            integers[i + RUN] = (int8_t)(bytes[i] >> 2 & 3);
            integers[i + 2 * RUN] = (int8_t)(bytes[i] >> 4 & 3);
            integers[i + 3 * RUN] = (int8_t)(bytes[i] >> 6);
        }
    }
}

static void write_two_bits(const int8_t *integers, uint8_t *restrict bytes) {
    memset(bytes, 0, K_BLOCK / 4);
    for (int run = 0; run < RUNS; run++)
        for (int i = 0; i < RUN; i++)
            bytes[run / 4 * RUN + i] |= (uint8_t)((integers[RUN * run + i] & 3) << 2 * (run % 4));
}

// ---- Q2_K ----

static void read_q2_k(const void *data, value_range range, quantized_block *restrict out) {
    const uint8_t *block = (const uint8_t *)data + range.first / K_BLOCK * Q2_K_BYTES;
    out->scale = block_read_scale(block + Q2_FACTORS_AT);
    out->minimum = block_read_scale(block + Q2_FACTORS_AT + 2);
    for (int group = 0; group < GROUPS; group++) {
        out->group_scales[group] = (int8_t)(block[group] & 15);
        out->group_minima[group] = (int8_t)(block[group] >> 4);
    }
    read_two_bits(block + Q2_VALUES_AT, out->integers);
}

static void write_q2_k(const quantized_block *in, uint8_t *restrict block) {
    block_write_scale(block + Q2_FACTORS_AT, in->scale);
    block_write_scale(block + Q2_FACTORS_AT + 2, in->minimum);
    for (int group = 0; group < GROUPS; group++)
        block[group] = (uint8_t)(in->group_scales[group] | in->group_minima[group] << 4);
    write_two_bits(in->integers, block + Q2_VALUES_AT);
}

static void encode_q2_k(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q2_k, fit_groups, values, range, data);
}

static void decode_q2_k(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q2_k, data, range, values);
}

const format format_q2_k = {
    .name = "q2_k",
    .kind = FORMAT_QUANTIZED,
    .block_values = K_BLOCK,
    .block_bytes = Q2_K_BYTES,
    .alignment = 4,
    .largest = 65504.0F * 15,
    .encode = encode_q2_k,
    .decode = decode_q2_k,
    .scale_type = ASSAY_F16,
    .group_values = GROUP,
    .integer_bits = 2,
    .group_scale_bits = 4,
    .has_minimum = true,
    .read_block = read_q2_k,
    .write_block = write_q2_k,
};

// ---- Q3_K ----

static void read_q3_k(const void *data, value_range range, quantized_block *restrict out) {
    const uint8_t *block = (const uint8_t *)data + range.first / K_BLOCK * Q3_K_BYTES;
    out->scale = block_read_scale(block + Q3_SCALE_AT);
    out->minimum = 0;
    memset(out->group_minima, 0, sizeof out->group_minima);
    for (int group = 0; group < GROUPS; group++) {
        int low = block[Q3_LOW_BITS_AT + group % 8] >> 4 * (group / 8) & 15;
        int top = block[Q3_TOP_BITS_AT + group % 4] >> 2 * (group / 4) & 3;
        out->group_scales[group] = (int8_t)((low | top << 4) - 32);
    }
    read_two_bits(block + Q3_VALUES_AT, out->integers);
    for (int run = 0; run < RUNS; run++) {
        int8_t *integers = out->integers + RUN * run;
        uint8_t bit = (uint8_t)(1 << run);
        for (int i = 0; i < RUN; i++)
            integers[i] |= block[i] & bit ? 0 : -4;
    }
}

static void write_q3_k(const quantized_block *in, uint8_t *restrict block) {
    memset(block, 0, Q3_K_BYTES);
    block_write_scale(block + Q3_SCALE_AT, in->scale);
    for (int group = 0; group < GROUPS; group++) {
        int stored = in->group_scales[group] + 32;
        block[Q3_LOW_BITS_AT + group % 8] |= (uint8_t)((stored & 15) << 4 * (group / 8));
        block[Q3_TOP_BITS_AT + group % 4] |= (uint8_t)(stored >> 4 << 2 * (group / 4));
    }
    write_two_bits(in->integers, block + Q3_VALUES_AT);
    for (int run = 0; run < RUNS; run++)
        for (int i = 0; i < RUN; i++)
            block[i] |= (uint8_t)((in->integers[RUN * run + i] >= 0) << run);
}

static void encode_q3_k(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_q3_k, fit_groups, values, range, data);
}

static void decode_q3_k(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_q3_k, data, range, values);
}

const format format_q3_k = {
    .name = "q3_k",
    .kind = FORMAT_QUANTIZED,
    .block_values = K_BLOCK,
    .block_bytes = Q3_K_BYTES,
    .alignment = 2,
    .largest = 65504.0F * 32 * 4,
    .encode = encode_q3_k,
    .decode = decode_q3_k,
    .scale_type = ASSAY_F16,
    .group_values = GROUP,
    .integer_bits = 3,
    .group_scale_bits = 6,
    .read_block = read_q3_k,
    .write_block = write_q3_k,
};
