// GGUF's IQ4_NL and IQ4_XS, whose nibbles choose among 16 levels that lie closer together near 0.
// Each 32 values are 16 bytes, as in Q4_0. In IQ4_NL those follow an f16 scale. IQ4_XS has 8 groups
// of them, each with a scale of 6 bits less 32:
//
//     2 bytes     the block's scale, as f16
//     2 bytes     the top two bits of group g's scale, at bit 2g
//     4 bytes     its low four, at bit 4g
//     128 bytes   the groups
#include "formats/blocks.h"
#include "formats/fit.h"

extern const format format_iq4_nl, format_iq4_xs;

enum { GROUP = 32, GROUPS = K_BLOCK / GROUP, TOP_BITS_AT = 2, LOW_BITS_AT = 4, GROUPS_AT = 8 };

static const int8_t levels[] = {IQ4_LEVELS};

// ---- IQ4_NL ----

static void read_iq4_nl(const void *data, value_range range, quantized_block *out) {
    const uint8_t *block = (const uint8_t *)data + range.first / GGUF_BLOCK * IQ4_NL_BYTES;
    block_set_factors(out, block_read_scale(block), 0);
    block_read_nibbles(block + 2, out->integers);
}

static void write_iq4_nl(const quantized_block *in, uint8_t *block) {
    block_write_scale(block, in->scale);
    block_write_nibbles(in->integers, block + 2);
}

static void encode_iq4_nl(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_iq4_nl, fit_groups, values, range, data);
}

static void decode_iq4_nl(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_iq4_nl, data, range, values);
}

const format format_iq4_nl = {
    .name = "iq4_nl",
    .kind = FORMAT_QUANTIZED,
    .block_values = GGUF_BLOCK,
    .block_bytes = IQ4_NL_BYTES,
    .alignment = 2,
    .largest = 65504.0F * 127,
    .encode = encode_iq4_nl,
    .decode = decode_iq4_nl,
    .scale_type = ASSAY_F16,
    .group_values = GROUP,
    .integer_bits = 4,
    .levels = levels,
    .read_block = read_iq4_nl,
    .write_block = write_iq4_nl,
};

// ---- IQ4_XS ----

static void read_iq4_xs(const void *data, value_range range, quantized_block *restrict out) {
    const uint8_t *block = (const uint8_t *)data + range.first / K_BLOCK * IQ4_XS_BYTES;
    out->scale = block_read_scale(block);
    out->minimum = 0;
    memset(out->group_minima, 0, sizeof out->group_minima);
    for (int group = 0; group < GROUPS; group++) {
        int low = block[LOW_BITS_AT + group / 2] >> 4 * (group % 2) & 15;
        int top = block[TOP_BITS_AT + group / 4] >> 2 * (group % 4) & 3;
        out->group_scales[group] = (int8_t)((low | top << 4) - 32);
        block_read_nibbles(block + GROUPS_AT + GROUP / 2 * group, out->integers + GROUP * group);
    }
}

static void write_iq4_xs(const quantized_block *in, uint8_t *restrict block) {
    memset(block, 0, GROUPS_AT);
    block_write_scale(block, in->scale);
    for (int group = 0; group < GROUPS; group++) {
        int stored = in->group_scales[group] + 32;
        block[LOW_BITS_AT + group / 2] |= (uint8_t)((stored & 15) << 4 * (group % 2));
        block[TOP_BITS_AT + group / 4] |= (uint8_t)(stored >> 4 << 2 * (group % 4));
        block_write_nibbles(in->integers + GROUP * group, block + GROUPS_AT + GROUP / 2 * group);
    }
}

static void encode_iq4_xs(const float *values, value_range range, void *data) {
    format_encode_blocks(&format_iq4_xs, fit_groups, values, range, data);
}

static void decode_iq4_xs(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_iq4_xs, data, range, values);
}

const format format_iq4_xs = {
    .name = "iq4_xs",
    .kind = FORMAT_QUANTIZED,
    .block_values = K_BLOCK,
    .block_bytes = IQ4_XS_BYTES,
    .alignment = 4,
    .largest = 65504.0F * 32 * 127,
    .encode = encode_iq4_xs,
    .decode = decode_iq4_xs,
    .scale_type = ASSAY_F16,
    .group_values = GROUP,
    .integer_bits = 4,
    .group_scale_bits = 6,
    .levels = levels,
    .read_block = read_iq4_xs,
    .write_block = write_iq4_xs,
};
