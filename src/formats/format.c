#include "formats/format.h"

#include <math.h>
#include <string.h>

#include "base/sizes.h"

enum { PART_ALIGNMENT = 256 }; // of a type that keeps its scales apart

const format *format_of(assay_type type) {
    return (unsigned)type < FORMAT_COUNT ? format_table[type] : NULL;
}

int64_t format_scales_offset(assay_type type, int64_t count) {
    const format *self = format_table[type];
    int64_t bytes = count / self->block_values * self->block_bytes;
    return self->scale_bytes ? round_up(bytes, PART_ALIGNMENT) : bytes;
}

int64_t format_bytes(assay_type type, int64_t count) {
    int64_t scale_bytes =
        count / format_table[type]->block_values * format_table[type]->scale_bytes;
    return format_scales_offset(type, count) + round_up(scale_bytes, PART_ALIGNMENT);
}

float format_round(const format *self, float value) {
    uint64_t stored;
    self->encode(&value, (value_range){0, 1, 1}, &stored);
    self->decode(&stored, (value_range){0, 1, 1}, &value);
    return value;
}

static integer_range range_of_bits(int bits, bool is_unsigned) {
    int lowest = is_unsigned ? 0 : -(1 << (bits - 1));
    return (integer_range){lowest, lowest + (1 << bits) - 1};
}

integer_range format_integers(const format *self) {
    return range_of_bits(self->integer_bits, self->has_minimum || self->levels);
}

integer_range format_group_scales(const format *self) {
    return self->group_scale_bits ? range_of_bits(self->group_scale_bits, self->has_minimum)
                                  : (integer_range){1, 1};
}

void format_decode_blocks(const format *self, const void *data, value_range range, float *values) {
    enum { RUN = 16 }; // every group is whole runs, whose fixed length helps the compiler
    for (; range.count > 0; range.count -= self->block_values, range.first += self->block_values) {
        quantized_block block;
        self->read_block(data, range, &block);
        for (int i = 0; self->levels && i < self->block_values; i++)
            block.integers[i] = self->levels[block.integers[i]];
        for (int group = 0, at = 0; at < self->block_values; group++) {
            float scale = group_scale(&block, group), minimum = group_minimum(&block, group);
            for (int end = at + self->group_values; at < end; at += RUN)
                for (int i = 0; i < RUN; i++)
                    values[at + i] = (float)block.integers[at + i] * scale - minimum;
        }
        values += self->block_values;
    }
}

void format_encode_blocks(const format *self, block_fitter *fit, const float *values,
                          value_range range, void *data) {
    uint8_t *out = (uint8_t *)data + range.first / self->block_values * self->block_bytes;
    for (int64_t done = 0; done < range.count; done += self->block_values) {
        quantized_block block;
        fit(self, values + done, &block);
        self->write_block(&block, out);
        out += self->block_bytes;
    }
}

const char *assay_type_name(assay_type type) {
    return format_of(type) ? format_table[type]->name : NULL;
}

int assay_type_block(assay_type type) {
    return format_of(type) ? format_table[type]->block_values : 0;
}

static assay_status check_count(assay_type type, size_t count, assay_error *error) {
    if (!format_of(type))
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%d is not a storage type", (int)type);
    if (count > (size_t)SIZE_LIMIT)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%zu values are too many", count);
    if (count % (size_t)format_table[type]->block_values)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%zu values are not whole %s blocks of %d", count,
                    format_table[type]->name, format_table[type]->block_values);
    return ASSAY_OK;
}

size_t assay_type_bytes(assay_type type, size_t count) {
    return check_count(type, count, NULL) ? 0 : (size_t)format_bytes(type, (int64_t)count);
}

static bool can_hold(const format *self, float value) {
    float lowest = self->is_unsigned ? 0 : -self->largest - (float)(self->kind == FORMAT_INTEGER);
    return value >= lowest && value <= self->largest;
}

assay_status assay_quantize(assay_type type, const float *values, size_t count, void *data,
                            assay_error *error) {
    TRY(check_count(type, count, error));
    if (!values || !data)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%s is NULL", values ? "data" : "values");
    const format *self = format_table[type];
    for (size_t i = 0; i < count && !any_real(self); i++)
        if (!can_hold(self, values[i]))
            return FAIL(error, ASSAY_ERROR_ARGUMENT, "value %zu is %g, which %s cannot hold", i,
                        (double)values[i], self->name);
    self->encode(values, (value_range){0, (int64_t)count, (int64_t)count}, data);
    return ASSAY_OK;
}

assay_status assay_dequantize(assay_type type, const void *data, size_t count, float *values,
                              assay_error *error) {
    TRY(check_count(type, count, error));
    if (!values || !data)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "%s is NULL", values ? "data" : "values");
    format_table[type]->decode(data, (value_range){0, (int64_t)count, (int64_t)count}, values);
    return ASSAY_OK;
}
