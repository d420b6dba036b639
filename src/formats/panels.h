// The packed layout for processors: GGUF's types with 16 rows interleaved, so that each 32-bit lane
// of a vector belongs to one row, and no sum has to cross lanes.
//
// A panel is 16 rows, padded with zeros, and is one stream of steps of 32 columns. A step is 8
// quads of 4 columns. A line is 64 bytes: 4 for each row, one for each column of a quad.
//
//     8 bits      line q is quad q
//     4 bits      line q / 2 has quad q at bit 4 × (q % 2), as the integer plus its zero point, or
//     as
//                 the code of its level
//     2 bits      likewise, line q / 4 has it at bit 2 × (q % 4)
//     3, 5, 6     the low two or four likewise; then a line or two of the top ones, quad q's in
//                 field q
//
// The lines are followed by the rows' f16 scales, and then their minima, which are subtracted.
// MXFP4's scales are its exponents. In blocks of 256 they are bytes too, and every 8 steps come
// after the f16 that they multiply. Where a step has two groups, each has its bytes, and a minimum
// is then the high nibble of its scale's.
#pragma once

#include "formats/view.h"

enum { PANEL_ROWS = 16, PANEL_STEP = 32, PANEL_QUADS = 8, PANEL_LINE = 64, PANEL_BLOCK_STEPS = 8 };
enum { PANEL_HALVES_BYTES = 2 * PANEL_ROWS }; // an f16 for each row

typedef enum panel_levels { LEVELS_NONE, LEVELS_FP4, LEVELS_IQ4 } panel_levels;

// What the layout needs to know of a type. Kernels are specialised by passing it as a constant.
typedef struct panel_type {
    int bits;
    bool has_minimum, has_multiples, has_two_groups;
    panel_levels levels; // those of FP4 go with exponents for scales
} panel_type;

static inline panel_type panel_type_of(assay_type type) {
    const format *storage = format_of(type);
    return (panel_type){
        .bits = storage->integer_bits,
        .has_minimum = storage->has_minimum,
        .has_multiples = storage->group_scale_bits > 0,
        .has_two_groups = storage->group_values < PANEL_STEP,
        .levels = !storage->levels              ? LEVELS_NONE
                  : storage->has_exponent_scale ? LEVELS_FP4
                                                : LEVELS_IQ4,
    };
}

// Inlined for certain, so that they are constants before a kernel's loops are unrolled.
#define PANEL_FOLDED static inline __attribute__((always_inline))

// The bits of an integer once a kernel has unpacked it to a byte, and has looked up any level.
// Those of 8 bits are then signed, and the others unsigned.
PANEL_FOLDED int panel_width(panel_type type) {
    return type.levels == LEVELS_FP4 ? 5 : type.levels == LEVELS_IQ4 ? 8 : type.bits;
}

// The integer that unpacks as 0, if its width is below 8.
PANEL_FOLDED int panel_lowest(panel_type type) {
    return type.has_minimum ? 0 : -(1 << (panel_width(type) - 1));
}

// How many scales a row has in a step.
PANEL_FOLDED int panel_groups(panel_type type) {
    return type.has_two_groups ? 2 : 1;
}

// How many of an integer's bits lie in the first lines.
PANEL_FOLDED int panel_low_bits(int bits) {
    return bits < 4 ? 2 : 4;
}

PANEL_FOLDED int64_t panel_step_bytes(panel_type type) {
    int scale_bytes = type.has_multiples || type.levels == LEVELS_FP4 ? 1 : 2;
    return type.bits * PANEL_LINE +
           (type.has_minimum || type.has_two_groups ? 2 : 1) * scale_bytes * PANEL_ROWS;
}

PANEL_FOLDED int64_t panel_header_bytes(panel_type type) {
    return type.has_multiples ? (1 + type.has_minimum) * PANEL_HALVES_BYTES : 0;
}

// The bytes of a panel before this step and its header.
PANEL_FOLDED int64_t panel_bytes(panel_type type, int64_t steps) {
    return steps * panel_step_bytes(type) + steps / PANEL_BLOCK_STEPS * panel_header_bytes(type);
}

// Where a step's lines begin in its panel, and its header, if the type has those.
PANEL_FOLDED int64_t panel_step_at(panel_type type, int64_t step) {
    return panel_bytes(type, step) + panel_header_bytes(type);
}

PANEL_FOLDED int64_t panel_header_at(panel_type type, int64_t step) {
    return panel_bytes(type, step - step % PANEL_BLOCK_STEPS);
}

// Whether the layout, and the kernels on it, have a place for blocks with these properties.
bool panels_take(const format *storage);

bool panels_can_hold(const view *plain);

// The view of the packed copy. Its strides count values, as if the rows lay one after another.
view panels_describe(const view *plain);

void panels_pack(const view *plain, const void *data, void *packed);

// Where the panel begins that has value `index`, as those strides count.
int64_t panels_locate(const view *packed, int64_t index);

// Decodes values [first, first + count) of one row, which are whole steps.
void panels_decode(const view *packed, const void *data, int64_t first, int64_t count,
                   float *values);
