#include "formats/fragments.h"

#include "base/sizes.h"
#include "formats/half.h"
#include "formats/panels.h"

static int tile_integer_bytes(const format *storage) {
    return FRAGMENT_ROWS * FRAGMENT_COLUMNS * storage->integer_bits / 8;
}

// With a tile's share of what the tiles of one block have in common.
static int tile_scale_bytes(const format *storage) {
    int groups = FRAGMENT_ROWS * FRAGMENT_COLUMNS / storage->group_values;
    int shared = 2 * FRAGMENT_ROWS * FRAGMENT_COLUMNS / storage->block_values;
    int bytes = storage->group_scale_bits ? groups + shared
                                          : groups * format_of(storage->scale_type)->block_bytes;
    return storage->has_minimum ? 2 * bytes : bytes;
}

// The blocks that panels take, and 16 int8 with an f32 scale.
static bool takes(const format *storage) {
    return panels_take(storage) ||
           (any_quantized(storage) && storage->block_values == 16 && storage->integer_bits == 8 &&
            storage->scale_type == ASSAY_F32 && !storage->has_minimum);
}

bool fragments_can_hold(const view *plain) {
    return takes(format_of(plain->type)) && plain->rank >= 2 && plain->rank <= 3 &&
           plain->block_axis == plain->rank - 1 && plain->shape[plain->rank - 2] > 1;
}

view fragments_describe(const view *plain) {
    const format *storage = format_of(plain->type);
    int row_axis = plain->rank - 2;
    int64_t tiles_across = ceil_div(plain->shape[row_axis + 1], FRAGMENT_COLUMNS);
    int64_t matrix_tiles = ceil_div(plain->shape[row_axis], FRAGMENT_ROWS) * tiles_across;
    int64_t matrices = view_rows(plain) / plain->shape[row_axis];

    view packed = *plain;
    packed.packing = PACKING_FRAGMENTS;
    packed.strides[0] = matrices > 1 ? matrix_tiles : 0;
    packed.strides[row_axis] = tiles_across;
    packed.strides[row_axis + 1] = 0;
    packed.scales_offset = matrices * matrix_tiles * tile_integer_bytes(storage);
    packed.bytes = packed.scales_offset + matrices * matrix_tiles * tile_scale_bytes(storage);
    return packed;
}

// The blocks of one tile, or the tiles of one block: whichever is wider.
typedef struct strip {
    const format *storage;
    int columns;
    int8_t integers[FRAGMENT_ROWS][FORMAT_MAX_BLOCK];
    quantized_block blocks[FRAGMENT_ROWS][FRAGMENT_COLUMNS / 16];
} strip;

static void read_strip(const view *plain, const void *data, const int64_t *row_offsets, int rows,
                       int64_t column, strip *self) {
    int length = self->storage->block_values;
    for (int row = 0; row < FRAGMENT_ROWS; row++) {
        for (int at = 0; at < self->columns; at += length) {
            quantized_block *block = &self->blocks[row][at / length];
            if (row < rows && column + at < plain->shape[plain->rank - 1])
                self->storage->read_block(
                    data, (value_range){row_offsets[row] + column + at, length, plain->span},
                    block);
            else
                *block = (quantized_block){0};
            memcpy(&self->integers[row][at], block->integers, (size_t)length);
        }
    }
}

// Pairs p and p + 2 of a slice, in the order of their bytes in a word.
static uint32_t four_integers(const strip *self, int row, int column, int zero_point) {
    const int8_t *at = &self->integers[row][column];
    return (uint8_t)(at[0] + zero_point) | (uint32_t)(uint8_t)(at[8] + zero_point) << 8 |
           (uint32_t)(uint8_t)(at[1] + zero_point) << 16 |
           (uint32_t)(uint8_t)(at[9] + zero_point) << 24;
}

static uint8_t *write_integers(const strip *self, int first, uint8_t *out) {
    int bits = self->storage->integer_bits, top_bits = bits - 4;
    int zero_point = bits == 8 ? 0 : -format_integers(self->storage).lowest;
    uint32_t words[FRAGMENT_ROWS * FRAGMENT_COLUMNS / 4] = {0};
    for (int lane = 0; lane < 32; lane++) {
        for (int field = 0; field < 8; field++) {
            int slice = field / 2, lower = field % 2;
            uint32_t four = four_integers(self, lane / 4 + 8 * lower,
                                          first + 16 * slice + 2 * (lane % 4), zero_point);
            if (bits == 8) {
                uint32_t *two = &words[128 * (slice / 2) + 4 * lane + 2 * (slice % 2)];
                two[0] |= (four & 0x00ff00ff) << 8 * lower;
                two[1] |= (four >> 8 & 0x00ff00ff) << 8 * lower;
            } else {
                words[4 * lane + slice] |= (four & 0x0f0f0f0f) << 4 * lower;
                words[128 + top_bits * lane + top_bits * field / 8] |= (four >> 4 & 0x03030303)
                                                                       << top_bits * field % 8;
            }
        }
    }
    memcpy(out, words, (size_t)tile_integer_bytes(self->storage));
    return out + tile_integer_bytes(self->storage);
}

static uint8_t *write_group_scales(const strip *self, int first, uint8_t *out) {
    int groups = FRAGMENT_COLUMNS / self->storage->group_values;
    int zero_point = -format_group_scales(self->storage).lowest;
    for (int i = 0; i < FRAGMENT_ROWS * groups; i++) {
        const quantized_block *block = self->blocks[i / (2 * groups) + 8 * (i % 2)];
        int group = first / self->storage->group_values + i / 2 % groups;
        *out++ = (uint8_t)(block->group_scales[group] + zero_point);
        if (self->storage->has_minimum)
            *out++ = (uint8_t)block->group_minima[group];
    }
    return out;
}

static uint8_t *write_block_scales(const strip *self, uint8_t *out) {
    int blocks = self->columns / self->storage->block_values, count = 0;
    float numbers[FRAGMENT_ROWS * FRAGMENT_COLUMNS / 16];
    for (int g = 0; g < 8; g++) {
        for (int i = 0; i < 2 * blocks; i++) {
            const quantized_block *block = &self->blocks[g + 8 * (i % 2)][i / 2];
            numbers[count++] = block->scale;
            if (self->storage->has_minimum)
                numbers[count++] = block->minimum;
        }
    }
    const format *number = format_of(self->storage->scale_type);
    number->encode(numbers, (value_range){0, count, count}, out);
    return out + count * number->block_bytes;
}

void fragments_pack(const view *plain, const void *data, void *packed) {
    uint8_t *integers = packed;
    uint8_t *scales = integers + fragments_describe(plain).scales_offset;
    strip next = {format_of(plain->type)};
    next.columns = (int)max_i64(next.storage->block_values, FRAGMENT_COLUMNS);
    int64_t matrix_rows = plain->shape[plain->rank - 2];
    for (int64_t first = 0; first < view_rows(plain);) {
        int rows = (int)min_i64(FRAGMENT_ROWS, matrix_rows - first % matrix_rows);
        int64_t row_offsets[FRAGMENT_ROWS];
        for (int row = 0; row < rows; row++)
            row_offsets[row] = view_row_offset(plain, first++);
        for (int64_t column = 0; column < plain->shape[plain->rank - 1]; column += next.columns) {
            read_strip(plain, data, row_offsets, rows, column, &next);
            for (int at = 0; at < next.columns; at += FRAGMENT_COLUMNS) {
                integers = write_integers(&next, at, integers);
                if (next.storage->group_scale_bits)
                    scales = write_group_scales(&next, at, scales);
            }
            scales = write_block_scales(&next, scales);
        }
    }
}
