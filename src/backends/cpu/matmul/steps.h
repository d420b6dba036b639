// Finding a step of formats/panels.h. A vector has 8 of its 16 rows: the upper or the lower `half`.
// In AVX-512 the one "half" is all of them.
#pragma once

#include "backends/cpu/simd.h"
#include "formats/blocks.h"
#include "formats/panels.h"

enum { HALVES = PANEL_ROWS / LANES };

// Far enough to hide the memory's latency, and near enough to stay in the first cache.
enum { PREFETCH_BYTES = 2048 };

// Calls `kernel`, which must be SPECIALISED, with the type's properties as constants. There is a
// case for each kind of block that panels_take. With `if`s in place of the switch, GCC's code is
// slower.
typedef void panel_kernel(panel_type type, const void *context);

SPECIALISED void specialise_on_type(assay_type stored, panel_kernel *kernel, const void *context) {
    enum { MINIMUM = 16, MULTIPLES = 32, FP4 = 64 * LEVELS_FP4, IQ4 = 64 * LEVELS_IQ4 };
    const panel_type type = panel_type_of(stored);
    switch (type.bits + MINIMUM * type.has_minimum + MULTIPLES * type.has_multiples +
            64 * (int)type.levels) {
    case 4: kernel((panel_type){.bits = 4}, context); break;
    case 5: kernel((panel_type){.bits = 5}, context); break;
    case 8: kernel((panel_type){.bits = 8}, context); break;
    case 4 + FP4: kernel((panel_type){.bits = 4, .levels = LEVELS_FP4}, context); break;
    case 4 + IQ4: kernel((panel_type){.bits = 4, .levels = LEVELS_IQ4}, context); break;
    case 4 + IQ4 + MULTIPLES:
        kernel((panel_type){.bits = 4, .has_multiples = true, .levels = LEVELS_IQ4}, context);
        break;
    case 4 + MINIMUM: kernel((panel_type){.bits = 4, .has_minimum = true}, context); break;
    case 5 + MINIMUM: kernel((panel_type){.bits = 5, .has_minimum = true}, context); break;
    case 2 + MINIMUM + MULTIPLES:
        kernel(
            (panel_type){
                .bits = 2, .has_minimum = true, .has_multiples = true, .has_two_groups = true},
            context);
        break;
    case 4 + MINIMUM + MULTIPLES:
        kernel((panel_type){.bits = 4, .has_minimum = true, .has_multiples = true}, context);
        break;
    case 5 + MINIMUM + MULTIPLES:
        kernel((panel_type){.bits = 5, .has_minimum = true, .has_multiples = true}, context);
        break;
    case 3 + MULTIPLES:
        kernel((panel_type){.bits = 3, .has_multiples = true, .has_two_groups = true}, context);
        break;
    default:
        kernel((panel_type){.bits = 6, .has_multiples = true, .has_two_groups = true}, context);
    }
}

// The 16 levels as a kernel unpacks them: see panel_width.
typedef int8_t level_table __attribute__((vector_size(16)));

SPECIALISED level_table unpacked_levels(panel_type type) {
    return type.levels == LEVELS_FP4 ? (level_table){FP4_LEVELS} - (int8_t)panel_lowest(type)
                                     : (level_table){IQ4_LEVELS};
}

typedef struct packed_step {
    const uint8_t *lines, *header;
} packed_step;

SPECIALISED packed_step packed_step_at(panel_type type, const uint8_t *panel, int64_t step) {
    if (step < 0)
        __builtin_unreachable(); // which turns the divisions into shifts
    return (packed_step){panel + panel_step_at(type, step), panel + panel_header_at(type, step)};
}

SPECIALISED void prefetch_step(panel_type type, packed_step step, int64_t distance) {
    prefetch((uintptr_t)step.lines + (uint64_t)distance, panel_step_bytes(type));
}

// Scales that are a byte for each row. `which` is 1 for the minima, or for a second group.
SPECIALISED const uint8_t *step_scale_bytes(panel_type type, packed_step step, int which,
                                            int half) {
    return step.lines + type.bits * PANEL_LINE + which * PANEL_ROWS + half * LANES;
}

// The f16 scales, or with `which` of 1 the minima.
SPECIALISED const uint8_t *step_halves(panel_type type, packed_step step, int which, int half) {
    const uint8_t *halves = type.has_multiples ? step.header : step.lines + type.bits * PANEL_LINE;
    return halves + which * PANEL_HALVES_BYTES + 2 * half * LANES;
}
