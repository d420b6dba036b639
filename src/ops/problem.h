// From a caller's struct to a validated problem.
#pragma once

#include "ops/op.h"

// Reads a public op struct.
assay_status call_read(const assay_op *header, op_call *call, assay_error *error);

// Validates types, shapes and parameters. `present` says which operands the call has.
assay_status problem_bind(const op_call *call, const bool present[OP_MAX_OPERANDS], problem *self,
                          assay_error *error);

// The part of that which finds the axes from the views.
assay_status problem_bind_axes(problem *self, assay_error *error);

// Once the views have addresses: an output may share memory only with an input that it replaces.
assay_status problem_check_overlap(const problem *self, assay_error *error);

// The fewest bytes that must move.
double problem_bytes(const problem *self);

// The same on these inputs, which may leave part of an operand unread.
double problem_bytes_on(const problem *self, op_inputs inputs);

// The bytes of an operand's values, without any gaps.
double operand_bytes(const problem *self, int operand);

// For references: the values of `operand` that go with row `row` of `output`, whose leading axes
// they share or broadcast. NULL if the operand was left out.
const float *problem_input_row(const problem *self, op_inputs inputs, int operand, int output,
                               int64_t row);

// All of an output, of an op that has a `reference_scan`. False if there is no memory.
bool problem_scan_all(const problem *self, op_inputs inputs, int output, expected *results);
