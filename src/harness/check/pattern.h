// Drawing values of each pattern.
#pragma once

#include "ops/op.h"

extern const char *const pattern_names[PATTERN_COUNT + 1]; // ends with NULL

// What is special about a pattern, as a clause for a failure's message. NULL for `normal`.
const char *pattern_point(pattern self);

// A model's weights are tame, so most patterns leave them normal.
pattern pattern_for_weights(pattern self, assay_type type);

enum { WALKED_LANES = 256 };

// One run of values along a tensor's block axis.
typedef struct pattern_line {
    pattern pattern; // not a mixture
    assay_type type;
    bool is_weight;
    uint64_t seed; // of the tensor
    int64_t index, line_count, length;
    float root_of_eps;
    bool is_mixed;   // the lines beside it have other patterns
    bool is_opposed; // `negative` makes it positive, so that its products with the others are not
    int walk;        // the trial's
} pattern_line;

void pattern_fill(const pattern_line *line, float *values, int64_t stride);

// No quantizer gives every scale, minimum and integer that a file may hold. So for the types that
// have more than a scale, two patterns draw those numbers themselves, in place of values.
bool pattern_draws_blocks(pattern pattern, assay_type type);
void pattern_draw_block(pattern pattern, assay_type type, uint64_t seed, uint8_t *out);
