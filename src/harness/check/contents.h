// What a kernel file says that a tensor holds, in place of the checker's patterns.
#pragma once

#include "formats/view.h"

typedef enum contents_kind {
    CONTENTS_UNSTATED,
    CONTENTS_NORMAL,   // mean, deviation
    CONTENTS_UNIFORM,  // low, high
    CONTENTS_INDEX,    // whole numbers from 0 to below the first
    CONTENTS_CONSTANT, // the first
    CONTENTS_FILE,     // the operand's `given`
} contents_kind;

typedef struct contents {
    contents_kind kind;
    double numbers[2];
} contents;

// The checker keeps every tensor as floats, which would lose the low bits of a large integer. Where
// no built-in reference has to read it, an i32 or u32 passes as an f32 that has the integer's bits.
// The other integers keep their types, and the floats are their values.
typedef enum holding { HOLDS_VALUES, HOLDS_I32_BITS, HOLDS_U32_BITS, HOLDS_INTEGERS } holding;

static inline bool holds_bits(holding how) {
    return how == HOLDS_I32_BITS || how == HOLDS_U32_BITS;
}

float hold_value(holding how, double value); // an integer is rounded; its bits saturate
double held_value(holding how, float held);

// A tensor's floats are followed by its minima, if it has any, or for f64 and i64 by each value's
// own 8 bytes. This counts all of that in floats.
int64_t held_floats(const view *tensor);

// The value at a row-major position, from those bytes if there are any.
double held_exactly(holding how, const view *tensor, const float *held, int64_t position);
uint64_t held_bits(const view *tensor, const float *held, int64_t position);

// Keeps those bytes, from the tensor as it lies in memory. Does nothing for the other types.
void hold_wide_values(const view *tensor, const uint8_t *image, float *held);

// Stores a number as value `position` of an array of f64 or i64.
void store_wide_value(assay_type type, double value, void *array, int64_t position);

// They are not if they are unstated or in a file, and the next two then do nothing.
bool contents_are_drawn(const contents *self);
void contents_fill(const contents *self, holding how, uint64_t seed, float *values, int64_t count);
void contents_fill_wide(const contents *self, assay_type type, uint64_t seed, void *array,
                        int64_t count);
