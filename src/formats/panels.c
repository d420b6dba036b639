#include "formats/panels.h"

#include "base/sizes.h"
#include "formats/blocks.h"

bool panels_take(const format *storage) {
    int bits = storage->integer_bits;
    if (storage->levels)
        return bits == 4 && storage->group_values == PANEL_STEP;
    if (!any_quantized(storage) || storage->scale_type != ASSAY_F16)
        return false;
    if (storage->block_values == GGUF_BLOCK && !storage->group_scale_bits)
        return bits == 4 || bits == 5 || (bits == 8 && !storage->has_minimum);
    if (storage->block_values != K_BLOCK || !storage->group_scale_bits)
        return false;
    if (storage->group_values == PANEL_STEP)
        return storage->has_minimum && (bits == 4 || bits == 5);
    if (storage->group_values != PANEL_STEP / 2)
        return false;
    return storage->has_minimum ? bits == 2 && storage->group_scale_bits == 4
                                : bits == 3 || bits == 6;
}

bool panels_can_hold(const view *plain) {
    return panels_take(format_of(plain->type)) && plain->rank >= 2 && plain->rank <= 3 &&
           plain->block_axis == plain->rank - 1;
}

view panels_describe(const view *plain) {
    int row_axis = plain->rank - 2;
    int64_t rows = plain->shape[row_axis], columns = plain->shape[row_axis + 1];
    int64_t matrices = view_rows(plain) / rows, panels = ceil_div(rows, PANEL_ROWS);

    view packed = *plain;
    packed.packing = PACKING_PANELS;
    packed.strides[0] = matrices > 1 ? panels * PANEL_ROWS * columns : 0;
    packed.strides[row_axis] = rows > 1 ? columns : 0;
    packed.scales_offset = 0;
    packed.bytes =
        matrices * panels * panel_bytes(panel_type_of(plain->type), columns / PANEL_STEP);
    return packed;
}

int64_t panels_locate(const view *packed, int64_t index) {
    int64_t columns = packed->shape[packed->rank - 1];
    return index / (PANEL_ROWS * columns) *
           panel_bytes(panel_type_of(packed->type), columns / PANEL_STEP);
}

// ---- Packing ----

// The low bits of each byte.
static inline uint32_t mask_of(int bits) {
    return ((1U << bits) - 1) * 0x01010101;
}

static void write_multiples(panel_type type, const quantized_block *block, int step, uint8_t *out) {
    for (int i = 0; i < panel_groups(type); i++)
        out[i * PANEL_ROWS] = (uint8_t)block->group_scales[step * panel_groups(type) + i];
    for (int i = 0; i < 2 && type.has_minimum && type.has_two_groups; i++)
        out[i * PANEL_ROWS] |= (uint8_t)(block->group_minima[2 * step + i] << 4);
    if (type.has_minimum && !type.has_two_groups)
        out[PANEL_ROWS] = (uint8_t)block->group_minima[step];
}

static inline void write_integers(int bits, int lowest, const int8_t *integers, uint8_t *lane) {
    uint32_t quads[PANEL_QUADS], lines[PANEL_QUADS] = {0};
    memcpy(bits == 8 ? lines : quads, integers, sizeof quads);
    const int low_bits = panel_low_bits(bits), top_bits = bits - low_bits;
    for (int i = 0; i < PANEL_QUADS && bits < 8; i++) {
        // A signed integer plus its zero point is its own bits, with the first one flipped.
        uint32_t stored = quads[i] ^ (uint32_t)-lowest * 0x01010101;
        lines[low_bits * i / 8] |= (stored & mask_of(low_bits)) << low_bits * i % 8;
        lines[low_bits + top_bits * i / 8] |= (stored >> low_bits & mask_of(top_bits))
                                              << top_bits * i % 8;
    }
    for (int i = 0; i < bits; i++)
        memcpy(lane + i * PANEL_LINE, &lines[i], sizeof lines[i]);
}

// One row's block, at the place of its first step or of their header.
static void write_block(panel_type type, const quantized_block *block, int row, uint8_t *out) {
    uint8_t *halves = out + (type.has_multiples ? 0 : type.bits * PANEL_LINE) + 2 * row;
    int lowest = type.levels ? 0 : panel_lowest(type);
    if (type.levels == LEVELS_FP4)
        out[type.bits * PANEL_LINE + row] = block_exponent_of_scale(block->scale);
    else
        block_write_scale(halves, block->scale);
    if (type.has_minimum)
        block_write_scale(halves + PANEL_HALVES_BYTES, block->minimum);
    for (int step = 0; step < (type.has_multiples ? PANEL_BLOCK_STEPS : 1); step++) {
        uint8_t *lines = out + panel_step_at(type, step);
        const int8_t *integers = block->integers + step * PANEL_STEP;
        switch (type.bits) { // as a constant, which unrolls the loops
        case 2: write_integers(2, lowest, integers, lines + 4 * row); break;
        case 3: write_integers(3, lowest, integers, lines + 4 * row); break;
        case 4: write_integers(4, lowest, integers, lines + 4 * row); break;
        case 5: write_integers(5, lowest, integers, lines + 4 * row); break;
        case 6: write_integers(6, lowest, integers, lines + 4 * row); break;
        default: write_integers(8, 0, integers, lines + 4 * row);
        }
        if (type.has_multiples)
            write_multiples(type, block, step, lines + type.bits * PANEL_LINE + row);
    }
}

void panels_pack(const view *plain, const void *data, void *packed) {
    const format *storage = format_of(plain->type);
    panel_type type = panel_type_of(plain->type);
    int64_t matrix_rows = plain->shape[plain->rank - 2], columns = plain->shape[plain->rank - 1];
    int64_t block_bytes = panel_bytes(type, storage->block_values / PANEL_STEP);
    uint8_t *panel = packed;
    for (int64_t first = 0; first < view_rows(plain);) {
        int64_t rows = min_i64(PANEL_ROWS, matrix_rows - first % matrix_rows);
        quantized_block block;
        for (int row = 0; row < PANEL_ROWS; row++) {
            value_range range = {row < rows ? view_row_offset(plain, first++) : 0,
                                 storage->block_values, plain->span};
            uint8_t *out = panel;
            for (int64_t done = 0; done < columns; done += range.count, out += block_bytes) {
                if (row < rows)
                    storage->read_block(data, range, &block);
                else
                    block = (quantized_block){0};
                write_block(type, &block, row, out);
                range.first += range.count;
            }
        }
        panel += panel_bytes(type, columns / PANEL_STEP);
    }
}

// ---- Decoding ----

static inline void read_integers(int bits, const uint8_t *lane, int8_t *integers) {
    uint32_t quads[PANEL_QUADS], lines[PANEL_QUADS] = {0};
    for (int i = 0; i < bits; i++)
        memcpy(&lines[i], lane + i * PANEL_LINE, sizeof lines[i]);
    const int low_bits = panel_low_bits(bits), top_bits = bits - low_bits;
    for (int i = 0; i < PANEL_QUADS && bits < 8; i++) {
        uint32_t low = lines[low_bits * i / 8] >> low_bits * i % 8;
        uint32_t top = lines[low_bits + top_bits * i / 8] >> top_bits * i % 8;
        quads[i] = (low & mask_of(low_bits)) | (top & mask_of(top_bits)) << low_bits;
    }
    memcpy(integers, bits == 8 ? lines : quads, sizeof quads);
}

typedef struct factors {
    float scale, minimum;
} factors;

static factors read_factors(panel_type type, const uint8_t *panel, int64_t step, int64_t row,
                            int group) {
    const uint8_t *after = panel + panel_step_at(type, step) + type.bits * PANEL_LINE;
    if (type.levels == LEVELS_FP4)
        return (factors){.scale = block_scale_of_exponent(after[row])};
    const uint8_t *halves =
        (type.has_multiples ? panel + panel_header_at(type, step) : after) + 2 * row;
    factors units = {block_read_scale(halves),
                     type.has_minimum ? block_read_scale(halves + PANEL_HALVES_BYTES) : 0};
    if (!type.has_multiples)
        return units;
    const uint8_t *own = after + group * PANEL_ROWS + row;
    if (!type.has_minimum)
        return (factors){.scale = units.scale * (float)(int8_t)*own};
    int scale = type.has_two_groups ? *own & 15 : *own;
    int minimum = type.has_two_groups ? *own >> 4 : own[PANEL_ROWS];
    return (factors){units.scale * (float)scale, units.minimum * (float)minimum};
}

void panels_decode(const view *packed, const void *data, int64_t first, int64_t count,
                   float *values) {
    panel_type type = panel_type_of(packed->type);
    const int8_t *levels = format_of(packed->type)->levels;
    int64_t columns = packed->shape[packed->rank - 1], row = first / columns % PANEL_ROWS;
    const uint8_t *panel = (const uint8_t *)data + panels_locate(packed, first);
    int lowest = type.bits == 8 || levels ? 0 : panel_lowest(type);
    for (int64_t step = first % columns / PANEL_STEP; count > 0; step++, count -= PANEL_STEP) {
        const uint8_t *lane = panel + panel_step_at(type, step) + 4 * row;
        int8_t integers[PANEL_STEP];
        switch (type.bits) {
        case 2: read_integers(2, lane, integers); break;
        case 3: read_integers(3, lane, integers); break;
        case 4: read_integers(4, lane, integers); break;
        case 5: read_integers(5, lane, integers); break;
        case 6: read_integers(6, lane, integers); break;
        default: read_integers(8, lane, integers);
        }
        for (int i = 0; levels && i < PANEL_STEP; i++)
            integers[i] = levels[integers[i]];
        for (int half = 0; half < 2; half++, values += PANEL_STEP / 2) {
            factors group = read_factors(type, panel, step, row, type.has_two_groups ? half : 0);
            const int8_t *own = integers + half * PANEL_STEP / 2;
            for (int i = 0; i < PANEL_STEP / 2; i++)
                values[i] = (float)(own[i] + lowest) * group.scale - group.minimum;
        }
    }
}
