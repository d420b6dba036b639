// Finding a step of formats/panels.h. A vector has 8 of its 16 rows: the upper or the lower `half`.
// In AVX-512 the one "half" is all of them.
#pragma once

#include "backends/cpu/simd.h"
#include "formats/panels.h"

enum { HALVES = PANEL_ROWS / LANES };

// Far enough to hide the memory's latency, and near enough to stay in the first cache.
enum { PREFETCH_BYTES = 2048 };

#define PANEL_Q4_0 ((panel_type){4})
#define PANEL_Q4_1 ((panel_type){4, .has_minimum = true})
#define PANEL_Q5_0 ((panel_type){5})
#define PANEL_Q5_1 ((panel_type){5, .has_minimum = true})
#define PANEL_Q8_0 ((panel_type){8})
#define PANEL_Q4_K ((panel_type){4, .has_minimum = true, .has_multiples = true})
#define PANEL_Q5_K ((panel_type){5, .has_minimum = true, .has_multiples = true})
#define PANEL_Q6_K ((panel_type){6, .has_multiples = true})

// Calls `kernel`, which must be SPECIALISED, with the type as a constant.
typedef void panel_kernel(panel_type type, const void *context);

SPECIALISED void specialise_on_type(assay_type type, panel_kernel *kernel, const void *context) {
    switch (type) {
    case ASSAY_Q4_0: kernel(PANEL_Q4_0, context); break;
    case ASSAY_Q4_1: kernel(PANEL_Q4_1, context); break;
    case ASSAY_Q5_0: kernel(PANEL_Q5_0, context); break;
    case ASSAY_Q5_1: kernel(PANEL_Q5_1, context); break;
    case ASSAY_Q8_0: kernel(PANEL_Q8_0, context); break;
    case ASSAY_Q4_K: kernel(PANEL_Q4_K, context); break;
    case ASSAY_Q5_K: kernel(PANEL_Q5_K, context); break;
    default: kernel(PANEL_Q6_K, context);
    }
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

// The f16 scales, or with `which` of 1 the minima.
SPECIALISED const uint8_t *step_halves(panel_type type, packed_step step, int which, int half) {
    const uint8_t *halves = type.has_multiples ? step.header : step.lines + type.bits * PANEL_LINE;
    return halves + which * PANEL_HALVES_BYTES + 2 * half * LANES;
}
