#include "formats/fragments.h"

#include "base/sizes.h"
#include "formats/blocks.h"
#include "formats/panels.h"

int fragments_integer_bytes(const format *storage) {
    return FRAGMENT_ROWS * FRAGMENT_COLUMNS * storage->integer_bits / 8;
}

static bool has_nibble_scales(const format *storage) {
    return storage->has_minimum && storage->group_scale_bits == 4;
}

int fragments_scale_bytes(const format *storage) {
    int groups = FRAGMENT_ROWS * FRAGMENT_COLUMNS / storage->group_values;
    int factors = storage->has_minimum ? 2 : 1;
    if (storage->has_exponent_scale)
        return groups;
    if (!storage->group_scale_bits)
        return groups * factors * format_of(storage->scale_type)->block_bytes;
    int shared = 2 * factors * FRAGMENT_ROWS * FRAGMENT_COLUMNS / storage->block_values;
    return groups * (has_nibble_scales(storage) ? 1 : factors) + shared;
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
    packed.scales_offset = matrices * matrix_tiles * fragments_integer_bytes(storage);
    packed.bytes = packed.scales_offset + matrices * matrix_tiles * fragments_scale_bytes(storage);
    return packed;
}

// The blocks of one tile, or the tiles of one block: whichever is wider.
typedef struct strip {
    const format *storage;
    int columns;
    quantized_block blocks[FRAGMENT_ROWS][FRAGMENT_COLUMNS / 16];
} strip;

// Reads the next blocks of `rows` rows, whose places it moves on, and pads with zeros from column
// `left` on.
static void read_strip(const void *data, value_range *places, int rows, int64_t left, strip *self) {
    int length = self->storage->block_values;
    for (int index = 0; index * length < self->columns; index++, left -= length) {
        for (int row = 0; row < FRAGMENT_ROWS; row++) {
            if (row < rows && left > 0) {
                self->storage->read_block(data, places[row], &self->blocks[row][index]);
                places[row].first += length;
            } else {
                self->blocks[row][index] = (quantized_block){0};
            }
        }
    }
}

// Packing is most of the time that a model takes to open, so it works on four lanes at once.
typedef uint8_t slice_bytes __attribute__((vector_size(16)));
typedef uint16_t slice_halves __attribute__((vector_size(32)));
typedef uint32_t lane_words __attribute__((vector_size(16)));

// A row's slice as its four lanes have it: pairs p and p + 2, in the order of their bytes in a
// word.
static lane_words deal_to_lanes(const int8_t *integers, uint8_t zero_point) {
    slice_bytes bytes;
    memcpy(&bytes, integers, sizeof bytes);
    union {
        slice_halves all;
        lane_words of_eight[2];
    } widened = {__builtin_convertvector(bytes + zero_point, slice_halves)};
    return widened.of_eight[0] | widened.of_eight[1] << 8;
}

// Writes `count` words for each of four lanes in turn.
static void write_lanes(const lane_words *words, int count, uint8_t *out) {
    for (int lane = 0; lane < 4; lane++)
        for (int i = 0; i < count; i++, out += sizeof(uint32_t))
            memcpy(out, &(uint32_t){words[i][lane]}, sizeof(uint32_t));
}

// From four pairs of nibbles.
static lane_words weave_fp4(lane_words nibbles) {
    lane_words woven = (nibbles >> 9 & 0x00180018) | (nibbles >> 14 & 0x00030003);
    for (int pair = 0; pair < 3; pair++) {
        lane_words codes = nibbles >> 4 * pair;
        lane_words placed = (codes & 0x00070007) << 6 | (codes & 0x00080008) << 12;
        woven |= placed << 3 * pair | placed >> 1 >> (31 - 3 * pair);
    }
    return woven;
}

// Integers of 2 or 3 bits, from the words that they would have with 4.
static void write_narrow_rows(const lane_words nibbles[4], int bits, int64_t g, uint8_t *tile) {
    lane_words words[2] = {0}, top_word = {0};
    for (int slice = 0; slice < 4; slice++) {
        words[slice / 2] |= (nibbles[slice] & 0x33333333) << 2 * (slice % 2);
        top_word |= (nibbles[slice] >> 2 & 0x11111111) << slice;
    }
    write_lanes(words, 2, tile + 32 * g);
    if (bits == 3)
        write_lanes(&top_word, 1, tile + 256 + 16 * g);
}

// Rows g and g + 8 of a tile, as rows[slice][row].
static void write_rows(lane_words rows[4][2], const format *storage, int64_t g, uint8_t *tile) {
    int bits = storage->integer_bits;
    lane_words words[8], top_words[2] = {0};
    for (int slice = 0; slice < 4 && bits == 8; slice++) {
        lane_words upper = rows[slice][0], lower = rows[slice][1];
        words[2 * slice] = (upper & 0x00ff00ff) | (lower << 8 & 0xff00ff00);
        words[2 * slice + 1] = (upper >> 8 & 0x00ff00ff) | (lower & 0xff00ff00);
    }
    for (int slice = 0; slice < 4 && bits < 8; slice++)
        words[slice] = (rows[slice][0] & 0x0f0f0f0f) | (rows[slice][1] & 0x0f0f0f0f) << 4;
    for (int slice = 0; slice < 4 && storage->has_exponent_scale; slice++)
        words[slice] = weave_fp4(words[slice]);
    if (bits < 4)
        write_narrow_rows(words, bits, g, tile);
    else
        write_lanes(words, 4, tile + 64 * g);
    if (bits == 8) {
        write_lanes(words + 4, 4, tile + 512 + 64 * g);
    } else if (bits > 4) {
        int top_bits = bits - 4;
        for (int field = 0; field < 8; field++)
            top_words[top_bits * field / 8] |= (rows[field / 2][field % 2] >> 4 & 0x03030303)
                                               << top_bits * field % 8;
        write_lanes(top_words, top_bits, tile + 512 + 16 * g * top_bits);
    }
}

static uint8_t *write_integers(const strip *self, int first, uint8_t *out) {
    int bits = self->storage->integer_bits, length = self->storage->block_values;
    uint8_t zero_point = bits == 8 ? 0 : (uint8_t)-format_integers(self->storage).lowest;
    int blocks[4], starts[4]; // of each slice
    for (int slice = 0; slice < 4; slice++) {
        blocks[slice] = (first + 16 * slice) / length;
        starts[slice] = (first + 16 * slice) % length;
    }
    for (int g = 0; g < 8; g++) {
        lane_words rows[4][2];
        for (int slice = 0; slice < 4; slice++)
            for (int lower = 0; lower < 2; lower++)
                rows[slice][lower] = deal_to_lanes(
                    self->blocks[g + 8 * lower][blocks[slice]].integers + starts[slice],
                    zero_point);
        write_rows(rows, self->storage, g, out);
    }
    return out + fragments_integer_bytes(self->storage);
}

static uint8_t *write_group_scales(const strip *self, int first, uint8_t *out) {
    int groups = FRAGMENT_COLUMNS / self->storage->group_values;
    int zero_point = self->storage->has_minimum ? 0 : 128;
    int first_group = first / self->storage->group_values;
    for (int g = 0; g < 8; g++) {
        for (int i = 0; i < 2 * groups; i++) {
            const quantized_block *block = self->blocks[g + 8 * (i % 2)];
            *out++ = (uint8_t)(block->group_scales[first_group + i / 2] + zero_point);
            if (has_nibble_scales(self->storage))
                out[-1] |= (uint8_t)(block->group_minima[first_group + i / 2] << 4);
            else if (self->storage->has_minimum)
                *out++ = (uint8_t)block->group_minima[first_group + i / 2];
        }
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
    if (self->storage->has_exponent_scale) {
        for (int i = 0; i < count; i++)
            out[i] = block_exponent_of_scale(numbers[i]);
        return out + count;
    }
    const format *number = format_of(self->storage->scale_type);
    number->encode(numbers, (value_range){0, count, count}, out);
    return out + count * number->block_bytes;
}

int64_t fragments_count_bands(const view *plain) {
    int64_t matrix_rows = plain->shape[plain->rank - 2];
    return view_rows(plain) / matrix_rows * ceil_div(matrix_rows, FRAGMENT_ROWS);
}

void fragments_pack_bands(const view *plain, const void *data, int64_t begin, int64_t end,
                          uint8_t *integers, uint8_t *scales) {
    strip next = {format_of(plain->type)};
    next.columns = (int)max_i64(next.storage->block_values, FRAGMENT_COLUMNS);
    int64_t matrix_rows = plain->shape[plain->rank - 2];
    int64_t matrix_bands = ceil_div(matrix_rows, FRAGMENT_ROWS);
    for (int64_t band = begin; band < end; band++) {
        int64_t first = band % matrix_bands * FRAGMENT_ROWS;
        int rows = (int)min_i64(FRAGMENT_ROWS, matrix_rows - first);
        value_range places[FRAGMENT_ROWS];
        for (int row = 0; row < rows; row++)
            places[row] = (value_range){
                .first = view_row_offset(plain, band / matrix_bands * matrix_rows + first + row),
                .count = next.storage->block_values,
                .total = plain->span};
        for (int64_t left = plain->shape[plain->rank - 1]; left > 0; left -= next.columns) {
            read_strip(data, places, rows, left, &next);
            for (int at = 0; at < next.columns; at += FRAGMENT_COLUMNS) {
                integers = write_integers(&next, at, integers);
                if (next.storage->group_scale_bits)
                    scales = write_group_scales(&next, at, scales);
            }
            scales = write_block_scales(&next, scales);
        }
    }
}

void fragments_pack(const view *plain, const void *data, void *packed) {
    uint8_t *integers = packed;
    fragments_pack_bands(plain, data, 0, fragments_count_bands(plain), integers,
                         integers + fragments_describe(plain).scales_offset);
}
