#include "formats/panels.h"

#include "base/sizes.h"
#include "formats/blocks.h"

bool panels_take(const format *storage) {
    int bits = storage->integer_bits;
    if (!any_quantized(storage) || storage->scale_type != ASSAY_F16 || storage->levels)
        return false;
    if (storage->block_values == GGUF_BLOCK && !storage->group_scale_bits)
        return bits == 4 || bits == 5 || (bits == 8 && !storage->has_minimum);
    if (storage->block_values != K_BLOCK || !storage->group_scale_bits)
        return false;
    if (storage->has_minimum)
        return storage->group_values == PANEL_STEP && (bits == 4 || bits == 5);
    return storage->group_values == PANEL_STEP / 2 && bits == 6 && storage->group_scale_bits == 8;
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

static inline void write_integers(int bits, int lowest, const int8_t *integers, uint8_t *lane) {
    uint32_t quads[PANEL_QUADS], lines[PANEL_QUADS] = {0};
    memcpy(bits == 8 ? lines : quads, integers, sizeof quads);
    for (int i = 0, top_bits = bits - 4; i < PANEL_QUADS && bits < 8; i++) {
        // A signed integer plus its zero point is its own bits, with the first one flipped.
        uint32_t stored = quads[i] ^ (uint32_t)-lowest * 0x01010101;
        lines[i / 2] |= (stored & 0x0f0f0f0f) << 4 * (i % 2);
        lines[4 + top_bits * i / 8] |= (stored >> 4 & ((1U << top_bits) - 1) * 0x01010101)
                                       << top_bits * i % 8;
    }
    for (int i = 0; i < bits; i++)
        memcpy(lane + i * PANEL_LINE, &lines[i], sizeof lines[i]);
}

// One row's block, at the place of its first step or of their header.
static void write_block(panel_type type, const quantized_block *block, int row, uint8_t *out) {
    uint8_t *halves = out + (type.has_multiples ? 0 : type.bits * PANEL_LINE) + 2 * row;
    block_write_scale(halves, block->scale);
    if (type.has_minimum)
        block_write_scale(halves + PANEL_HALVES_BYTES, block->minimum);
    for (int step = 0; step < (type.has_multiples ? PANEL_BLOCK_STEPS : 1); step++) {
        uint8_t *lines = out + panel_step_at(type, step);
        const int8_t *integers = block->integers + step * PANEL_STEP;
        switch (type.bits) { // as a constant, which unrolls the loops
        case 4: write_integers(4, panel_lowest(type), integers, lines + 4 * row); break;
        case 5: write_integers(5, panel_lowest(type), integers, lines + 4 * row); break;
        case 6: write_integers(6, panel_lowest(type), integers, lines + 4 * row); break;
        default: write_integers(8, 0, integers, lines + 4 * row);
        }
        if (!type.has_multiples)
            continue;
        int8_t *multiples = (int8_t *)lines + type.bits * PANEL_LINE + row;
        multiples[0] = block->group_scales[step * panel_groups(type)];
        multiples[PANEL_ROWS] =
            *(type.has_minimum ? &block->group_minima[step] : &block->group_scales[2 * step + 1]);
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
    for (int i = 0, top_bits = bits - 4; i < PANEL_QUADS && bits < 8; i++) {
        uint32_t top = lines[4 + top_bits * i / 8] >> top_bits * i % 8;
        quads[i] = (lines[i / 2] >> 4 * (i % 2) & 0x0f0f0f0f) |
                   (top & ((1U << top_bits) - 1) * 0x01010101) << 4;
    }
    memcpy(integers, bits == 8 ? lines : quads, sizeof quads);
}

void panels_decode(const view *packed, const void *data, int64_t first, int64_t count,
                   float *values) {
    panel_type type = panel_type_of(packed->type);
    int64_t columns = packed->shape[packed->rank - 1], row = first / columns % PANEL_ROWS;
    const uint8_t *panel = (const uint8_t *)data + panels_locate(packed, first);
    int lowest = type.bits == 8 ? 0 : panel_lowest(type);
    for (int64_t step = first % columns / PANEL_STEP; count > 0; step++, count -= PANEL_STEP) {
        const uint8_t *lines = panel + panel_step_at(type, step);
        const uint8_t *after = lines + type.bits * PANEL_LINE;
        const uint8_t *halves =
            (type.has_multiples ? panel + panel_header_at(type, step) : after) + 2 * row;
        const int8_t *multiples = (const int8_t *)after + row;
        float minimum = type.has_minimum ? block_read_scale(halves + PANEL_HALVES_BYTES) : 0;
        if (type.has_minimum && type.has_multiples)
            minimum *= (float)multiples[PANEL_ROWS];
        int8_t integers[PANEL_STEP];
        switch (type.bits) {
        case 4: read_integers(4, lines + 4 * row, integers); break;
        case 5: read_integers(5, lines + 4 * row, integers); break;
        case 6: read_integers(6, lines + 4 * row, integers); break;
        default: read_integers(8, lines + 4 * row, integers);
        }
        for (int half = 0; half < 2; half++, values += PANEL_STEP / 2) {
            float scale = block_read_scale(halves);
            if (type.has_multiples)
                scale *= (float)multiples[half % panel_groups(type) * PANEL_ROWS];
            const int8_t *own = integers + half * PANEL_STEP / 2;
            for (int i = 0; i < PANEL_STEP / 2; i++)
                values[i] = (float)(own[i] + lowest) * scale - minimum;
        }
    }
}
