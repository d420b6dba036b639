// wq8: every value as an int8, then the f32 absolute maximum of each 16 values. Each part is padded
// with zeros to 256 bytes. value = int8 / 127 × maximum.
#include "formats/blocks.h"
#include "formats/format.h"

extern const format format_wq8;

static int64_t maximum_offset(int64_t value, int64_t total) {
    return format_scales_offset(ASSAY_WQ8, total) + value / WQ8_BLOCK * 4;
}

static void write_padding(int64_t total, char *data) {
    memset(data + total, 0, (size_t)(maximum_offset(0, total) - total));
    int64_t end = maximum_offset(total, total);
    memset(data + end, 0, (size_t)(format_bytes(ASSAY_WQ8, total) - end));
}

static void encode(const float *values, value_range range, void *data) {
    int8_t *integers = (int8_t *)data + range.first;
    char *maxima = (char *)data + maximum_offset(range.first, range.total);
    for (int64_t done = 0; done < range.count; done += WQ8_BLOCK, maxima += 4) {
        float maximum = block_largest_magnitude(values + done, WQ8_BLOCK);
        memcpy(maxima, &maximum, 4);
        float divisor = maximum > 0 ? maximum : 1;
        for (int i = 0; i < WQ8_BLOCK; i++)
            integers[done + i] = block_round(values[done + i] / divisor * 127);
    }
    if (range.first + range.count == range.total)
        write_padding(range.total, data);
}

static void read_block(const void *data, value_range range, quantized_block *out) {
    memcpy(out->integers, (const char *)data + range.first, WQ8_BLOCK);
    float maximum;
    memcpy(&maximum, (const char *)data + maximum_offset(range.first, range.total), 4);
    block_set_factors(out, maximum / 127, 0);
}

static void decode(const void *data, value_range range, float *values) {
    format_decode_blocks(&format_wq8, data, range, values);
}

const format format_wq8 = {
    .name = "wq8",
    .kind = FORMAT_QUANTIZED,
    .block_values = WQ8_BLOCK,
    .block_bytes = WQ8_BLOCK,
    .scale_bytes = 4,
    .alignment = 4,
    .largest = 0x1.fffffcp127F,
    .encode = encode,
    .decode = decode,
    .scale_type = ASSAY_F32,
    .has_rounded_scale = true,
    .group_values = WQ8_BLOCK,
    .integer_bits = 8,
    .read_block = read_block,
    .unit_scale_extreme = 127,
};
