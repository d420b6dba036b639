// Cases drawn at random from an op's description: sizes, types, parameters, broadcasts, the order
// of axes in memory, gaps and offsets.
#pragma once

#include "harness/check/case.h"
#include "runtime/plan.h"

typedef struct case_source {
    const op *op;
    case_list listed; // the op's own cases
    const capabilities *device;
    double most_work; // in operations, or values
} case_source;

void case_source_open(case_source *self, const op *op, const capabilities *device,
                      double most_work);
void case_source_close(case_source *self);

// A valid case, and if it can be found one that `taker` accepts. The same seed gives the same case.
test_case case_source_draw(const case_source *self, const variant *taker, uint64_t seed);

// Appends the op and its settings, and then the strides and offsets that those do not tell.
void case_source_describe(const case_source *self, const test_case *drawn, text *out);
