// What causal_conv and delta_net share: the rows and the slots of their sequences. Both begin with
// these axes and operands.
#pragma once

#include "ops/index_reader.h"

enum { RECURRENT_ROWS, RECURRENT_SEQUENCES, RECURRENT_SLOTS, RECURRENT_OWN_AXES };
enum {
    RECURRENT_X,
    RECURRENT_ENDS,
    RECURRENT_READ_SLOTS,
    RECURRENT_WRITE_SLOTS,
    RECURRENT_ROW_SLOTS,
    RECURRENT_OWN_OPERANDS
};

// clang-format off
#define RECURRENT_AXES {"rows", 1}, {"sequences", 1}, {"slots", 0}
#define RECURRENT_INDICES(type, field, axis, more_flags)                                           \
    {OPERAND(type, field, axis), .types = only_i32, .flags = OPERAND_OPTIONAL | (more_flags)}
#define RECURRENT_OPERANDS(type)                                                                   \
    RECURRENT_INDICES(type, ends, RECURRENT_SEQUENCES, 0),                                         \
    RECURRENT_INDICES(type, read_slots, RECURRENT_SEQUENCES, 0),                                   \
    RECURRENT_INDICES(type, write_slots, RECURRENT_SEQUENCES, 0),                                  \
    RECURRENT_INDICES(type, row_slots, RECURRENT_ROWS, OPERAND_UNUSUAL)
// clang-format on

#define STATE_FLAGS (OPERAND_OUTPUT | OPERAND_UPDATED | OPERAND_STATE)

enum { NO_SLOT = -1 };

// One sequence of a call, with all that its buffers say brought into range.
typedef struct sequence_span {
    int64_t first, end; // rows
    int64_t read_slot, write_slot;
    bool was_clamped;
} sequence_span;

sequence_span recurrent_span(const index_reader *from, int64_t sequence);
int64_t recurrent_row_slot(const index_reader *from, int64_t row, bool *was_clamped);

// The last sequence also has the padding.
static inline int64_t recurrent_padded_end(const problem *problem, int64_t sequence,
                                           sequence_span span) {
    return sequence == problem->axes[RECURRENT_SEQUENCES] - 1 ? problem->axes[RECURRENT_ROWS]
                                                              : span.end;
}

// ---- For the ops' descriptions ----

assay_status recurrent_validate(const problem *problem, assay_error *error);
bool recurrent_skip_rows(op_call *call, int64_t first);
clamping recurrent_clamps(const problem *problem, op_inputs inputs);
void recurrent_complete_case(int64_t *axes, const bool *present);
void recurrent_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                            float *const values[OP_MAX_OPERANDS]);

// All operands once, but of a state only the slots that are read and written.
double recurrent_bytes(const problem *problem);
