// What a kernel file says that a tensor holds, in place of the checker's patterns.
#pragma once

#include <stdint.h>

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
// no built-in reference has to read it, such a tensor passes as an f32 that has the integer's bits.
typedef enum holding { HOLDS_VALUES, HOLDS_I32_BITS, HOLDS_U32_BITS } holding;

float hold_value(holding how, double value); // an integer is rounded, and saturates
double held_value(holding how, float held);

// Does nothing for contents that are unstated, or in a file.
void contents_fill(const contents *self, holding how, uint64_t seed, float *values, int64_t count);
