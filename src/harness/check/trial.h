// One set of inputs for a case, on the host, and the results that they should give.
#pragma once

#include "base/team.h"
#include "harness/check/case.h"

// Gaps and guards around inputs hold the first, so whatever reads them gets a NaN. The last is a
// modest number in every type, for a kernel that skips its work unless the output looks poisoned.
enum { POISON_NAN = 0xff, POISON_HUGE = 0x7b, POISON_PLAUSIBLE = 0x3c };

enum { GUARD_BYTES = 4096 };

typedef struct trial {
    const test_case *test_case;
    const case_layout *layout;
    team *team;
    pattern pattern;
    uint64_t seed;
    int walk; // which of the rounds that move an outlier over the lanes this is, from 1; else 0
    float weight_scale;     // multiplies the weights that are drawn; 1 at first
    void (*progress)(void); // may be NULL: see reference_request

    // Inputs: what the device gets, and the row-major values that those bytes stand for.
    uint8_t *images[OP_MAX_OPERANDS];
    float *values[OP_MAX_OPERANDS];
    uint64_t versions[OP_MAX_OPERANDS]; // each changes whenever its input does

    // Outputs: the reference, for the rows that have been asked for.
    expected *results[OP_MAX_OPERANDS];
    bool *known_rows[OP_MAX_OPERANDS];
    int effort;              // that they were asked for with
    struct witness *witness; // of a large attention, once it is needed

    uint8_t *unpacked; // room for an input on its way to being packed
} trial;

// Free it even after a failure.
assay_status trial_new(trial *self, const test_case *test_case, const case_layout *layout,
                       team *team, assay_error *error);
void trial_free(trial *self);

// The host memory that a trial of this case needs.
int64_t trial_bytes(const test_case *test_case, const case_layout *layout);

// draw.c: draws new inputs, which depend only on the case, the pattern and the seed.
void trial_draw(trial *self, pattern pattern, uint64_t seed);

// draw.c: whether the pattern changes any weights, which a mixture leaves normal.
bool trial_weights_follow(const trial *self, pattern pattern);

// The trial's pattern, or in a mixture the one that a row of an operand has.
pattern trial_pattern_of_row(const trial *self, int operand, int64_t row);

// How many independent parts a mixture can deal its patterns to.
int64_t trial_parts(const trial *self);

// Forgets the reference's results.
void trial_set_effort(trial *self, int effort);

// Zeroed, and in huge pages if it is large: faults would otherwise take longer than filling it.
void *trial_allocate(size_t count, size_t size);

// Computes the reference for each row of an output that is `wanted`.
assay_status trial_compute(trial *self, int output, const bool *wanted, assay_error *error);

// Decodes an output from `image` into row-major `values`. Each value's bytes in the image are then
// replaced from `background`, so that what still differs from it was written out of bounds.
void trial_take_output(const trial *self, int output, uint8_t *image, const uint8_t *background,
                       float *values);
