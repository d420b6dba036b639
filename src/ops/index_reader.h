// Reads the i32 operands: for a reference from its inputs, and for a CPU kernel from memory. So the
// two share what is made of them.
#pragma once

#include "ops/op.h"

typedef struct index_reader {
    const problem *problem;
    // `index` counts an operand's values in row-major order.
    int64_t (*read)(const struct index_reader *self, int operand, int64_t index);
    const float *const *inputs;
} index_reader;

static inline int64_t read_among_inputs(const index_reader *self, int operand, int64_t index) {
    return (int64_t)self->inputs[operand][index];
}

static inline index_reader indices_among(const problem *problem, op_inputs inputs) {
    return (index_reader){.problem = problem, .read = read_among_inputs, .inputs = inputs};
}
