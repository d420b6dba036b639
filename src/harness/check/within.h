// Whether one value is within its bound.
#pragma once

#include "formats/format.h"
#include "ops/bounds.h"

// Lets products flush to zero, and is far below what any pattern gives.
#define UNDERFLOW_ALLOWANCE 0x1p-110

static inline double allowance(const error_terms *terms, const expected *want) {
    return terms->value * fabs(want->value) + terms->magnitude * want->magnitude +
           terms->spread * want->spread + terms->sensitivity * want->sensitivity + terms->absolute +
           UNDERFLOW_ALLOWANCE;
}

// `storage` is NULL for values that are not rounded one by one: integers, and quantized blocks.
// So it is for f64, whose rounding is part of the bound.
static inline double round_to(const format *storage, double value) {
    const double largest = 0x1.ffffffp127; // which rounds to infinity
    return storage ? format_round(storage, (float)fmax(fmin(value, largest), -largest)) : value;
}

// Whether some number within `bound` of `want` rounds to `got`. Written so that a NaN fails.
static inline bool is_within(const format *storage, double got, double want, double bound) {
    if (isinf(want) || isnan(want))
        return got == want;
    // Rounding is slow, and a number that is less than half of the smallest step from `got` needs
    // none.
    double surely = storage ? fabs(got) * storage->unit_roundoff / 2 : 0;
    return (isfinite(got) && fabs(got - want) <= bound + surely * 0.999) ||
           (got >= round_to(storage, want - bound) && got <= round_to(storage, want + bound));
}
