#include "formats/fragments.h"

#include "base/sizes.h"
#include "formats/half.h"

static int tile_integer_bytes(assay_type type) {
    return FRAGMENT_ROWS * FRAGMENT_COLUMNS / (type == ASSAY_Q4_0 ? 2 : 1);
}

static int scale_bytes(assay_type type) {
    return type == ASSAY_WQ8 ? 4 : 2;
}

static int tile_scale_bytes(assay_type type) {
    return FRAGMENT_ROWS * FRAGMENT_COLUMNS / format_of(type)->block_values * scale_bytes(type);
}

bool fragments_can_hold(const view *plain) {
    return format_is_quantized(plain->type) && plain->type <= ASSAY_WQ8 && plain->rank >= 2 &&
           plain->rank <= 3 && plain->block_axis == plain->rank - 1;
}

view fragments_describe(const view *plain) {
    int row_axis = plain->rank - 2;
    int64_t tiles_across = ceil_div(plain->shape[row_axis + 1], FRAGMENT_COLUMNS);
    int64_t matrix_tiles = ceil_div(plain->shape[row_axis], FRAGMENT_ROWS) * tiles_across;
    int64_t matrices = view_rows(plain) / plain->shape[row_axis];

    view packed = *plain;
    packed.packing = PACKING_FRAGMENTS;
    packed.strides[0] = matrices > 1 ? matrix_tiles : 0;
    packed.strides[row_axis] = tiles_across;
    packed.strides[row_axis + 1] = 0;
    packed.scales_offset = matrices * matrix_tiles * tile_integer_bytes(plain->type);
    packed.bytes = packed.scales_offset + matrices * matrix_tiles * tile_scale_bytes(plain->type);
    return packed;
}

typedef struct tile {
    int8_t integers[FRAGMENT_ROWS][FRAGMENT_COLUMNS];
    float scales[FRAGMENT_ROWS][FRAGMENT_COLUMNS / 16];
} tile;

static void read_tile(const view *plain, const void *data, const int64_t *row_offsets, int rows,
                      int64_t column, tile *self) {
    const format *storage = format_of(plain->type);
    int columns = (int)min_i64(FRAGMENT_COLUMNS, plain->shape[plain->rank - 1] - column);
    memset(self, 0, sizeof *self);
    for (int row = 0; row < rows; row++) {
        for (int at = 0, block = 0; at < columns; at += storage->block_values, block++) {
            value_range range = {row_offsets[row] + column + at, storage->block_values,
                                 plain->span};
            quantized_block parts;
            storage->read_block(data, range, &parts);
            self->scales[row][block] = parts.scale;
            memcpy(&self->integers[row][at], parts.integers, (size_t)storage->block_values);
        }
    }
}

static void write_integers(const tile *self, assay_type type, uint8_t *out) {
    uint32_t words[FRAGMENT_ROWS * FRAGMENT_COLUMNS / 4] = {0};
    for (int lane = 0; lane < 32; lane++) {
        for (int slice = 0; slice < 4; slice++) {
            for (int pair = 0; pair < 4; pair++) {
                int column = 16 * slice + 8 * (pair / 2) + 2 * (lane % 4);
                const int8_t *two = &self->integers[lane / 4 + 8 * (pair % 2)][column];
                uint32_t bytes = (uint8_t)two[0] | (uint32_t)(uint8_t)two[1] << 16;
                if (type == ASSAY_Q4_0)
                    words[4 * lane + slice] |= ((bytes + 0x00080008) & 0x000f000f) << 4 * pair;
                else
                    words[128 * (slice / 2) + 4 * lane + 2 * (slice % 2) + pair / 2] |=
                        bytes << 8 * (pair % 2);
            }
        }
    }
    memcpy(out, words, (size_t)tile_integer_bytes(type));
}

static void write_scales(const tile *self, assay_type type, uint8_t *out) {
    int blocks = FRAGMENT_COLUMNS / format_of(type)->block_values;
    float scales[FRAGMENT_ROWS * FRAGMENT_COLUMNS / 16];
    int count = 0;
    for (int group = 0; group < 8; group++) {
        for (int block = 0; block < blocks; block++) {
            scales[count++] = self->scales[group][block];
            scales[count++] = self->scales[group + 8][block];
        }
    }
    const format *storage = scale_bytes(type) == 4 ? &format_f32 : &format_f16;
    storage->encode(scales, (value_range){0, count, count}, out);
}

void fragments_pack(const view *plain, const void *data, void *packed) {
    uint8_t *integers = packed;
    uint8_t *scales = integers + fragments_describe(plain).scales_offset;
    int64_t matrix_rows = plain->shape[plain->rank - 2];
    for (int64_t first = 0; first < view_rows(plain);) {
        int rows = (int)min_i64(FRAGMENT_ROWS, matrix_rows - first % matrix_rows);
        int64_t row_offsets[FRAGMENT_ROWS];
        for (int row = 0; row < rows; row++)
            row_offsets[row] = view_row_offset(plain, first++);
        for (int64_t column = 0; column < plain->shape[plain->rank - 1];
             column += FRAGMENT_COLUMNS) {
            tile next;
            read_tile(plain, data, row_offsets, rows, column, &next);
            write_integers(&next, plain->type, integers);
            write_scales(&next, plain->type, scales);
            integers += tile_integer_bytes(plain->type);
            scales += tile_scale_bytes(plain->type);
        }
    }
}
