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

// Does nothing for contents that are unstated, or in a file.
void contents_fill(const contents *self, uint64_t seed, float *values, int64_t count);
