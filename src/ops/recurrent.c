#include "ops/recurrent.h"

#include <inttypes.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/problem.h"

static int64_t read_or(const index_reader *from, int operand, int64_t index, int64_t otherwise) {
    return from->problem->views[operand].rank ? from->read(from, operand, index) : otherwise;
}

static int64_t slot_in_pool(const index_reader *from, int64_t slot, bool *was_clamped) {
    bool is_past = slot >= from->problem->axes[RECURRENT_SLOTS];
    *was_clamped |= is_past;
    return slot < 0 || is_past ? NO_SLOT : slot;
}

sequence_span recurrent_span(const index_reader *from, int64_t sequence) {
    const int64_t *axes = from->problem->axes;
    int64_t rows = axes[RECURRENT_ROWS], each = rows / axes[RECURRENT_SEQUENCES];
    int64_t first = sequence ? read_or(from, RECURRENT_ENDS, sequence - 1, sequence * each) : 0;
    int64_t end = read_or(from, RECURRENT_ENDS, sequence, (sequence + 1) * each);
    sequence_span self = {.first = clamp_i64(first, 0, rows)};
    self.end = clamp_i64(end, self.first, rows);
    self.was_clamped = self.end != end;
    self.read_slot = self.write_slot = NO_SLOT;
    if (self.end == self.first)
        return self;
    int64_t read = read_or(from, RECURRENT_READ_SLOTS, sequence, sequence);
    self.read_slot = slot_in_pool(from, read, &self.was_clamped);
    self.write_slot =
        slot_in_pool(from, read_or(from, RECURRENT_WRITE_SLOTS, sequence, read), &self.was_clamped);
    return self;
}

int64_t recurrent_row_slot(const index_reader *from, int64_t row, bool *was_clamped) {
    return slot_in_pool(from, read_or(from, RECURRENT_ROW_SLOTS, row, NO_SLOT), was_clamped);
}

// ---- Descriptions ----

assay_status recurrent_validate(const problem *problem, assay_error *error) {
    int64_t rows = problem->axes[RECURRENT_ROWS], sequences = problem->axes[RECURRENT_SEQUENCES];
    int64_t slots = problem->axes[RECURRENT_SLOTS];
    if (max_i64(rows, max_i64(sequences, slots)) > 1 << 30)
        return REFUSE(error, "rows, sequences and slots may each be at most 2^30");
    if (!problem->views[RECURRENT_ENDS].rank && rows % sequences)
        return REFUSE(error, "without ends, %" PRId64 " sequences cannot share %" PRId64 " rows",
                      sequences, rows);
    if (!problem->views[RECURRENT_READ_SLOTS].rank && sequences > slots)
        return REFUSE(error,
                      "without read_slots, %" PRId64 " sequences need as many slots, not %" PRId64,
                      sequences, slots);
    return ASSAY_OK;
}

// One sequence that stays in its slot goes on from where the call before left it.
bool recurrent_skip_rows(op_call *call, int64_t first) {
    (void)first;
    for (int i = RECURRENT_ENDS; i <= RECURRENT_WRITE_SLOTS; i++)
        if (call->tensors[i].buffer)
            return false;
    return true;
}

clamping recurrent_clamps(const problem *problem, op_inputs inputs) {
    index_reader from = indices_among(problem, inputs);
    bool was_clamped = false;
    for (int64_t sequence = 0; sequence < problem->axes[RECURRENT_SEQUENCES]; sequence++) {
        sequence_span span = recurrent_span(&from, sequence);
        was_clamped |= span.was_clamped;
        for (int64_t row = span.first; row < span.end; row++)
            recurrent_row_slot(&from, row, &was_clamped);
    }
    return was_clamped ? CLAMPING_REQUIRED : CLAMPING_FORBIDDEN;
}

void recurrent_complete_case(int64_t *axes, const bool *present) {
    if (axes[RECURRENT_SLOTS] == 0)
        axes[RECURRENT_SLOTS] =
            2 * axes[RECURRENT_SEQUENCES] +
            (present[RECURRENT_ROW_SLOTS] ? min_i64(axes[RECURRENT_ROWS], 8) : 0);
}

double recurrent_bytes(const problem *problem) {
    double slots_moved = 2 * (double)problem->axes[RECURRENT_SEQUENCES], bytes = 0;
    FOR_EACH (i, problem->op->operands)
        bytes +=
            operand_bytes(problem, i) * (operand_is(problem->op, i, OPERAND_STATE)
                                             ? slots_moved / (double)problem->axes[RECURRENT_SLOTS]
                                             : 1);
    return bytes;
}

// ---- Drawing ----

// Normal inputs are the ones that are timed, so their sequences share all the rows. Otherwise the
// lengths are uneven, one sequence in four is idle, and there may be padding.
static void choose_ends(const problem *problem, pattern pattern, uint64_t seed, float *ends) {
    int64_t rows = problem->axes[RECURRENT_ROWS], sequences = problem->axes[RECURRENT_SEQUENCES];
    for (int64_t i = 0, end = 0; i < sequences; i++) {
        uint64_t bits = random_at(seed, (uint64_t)i);
        int64_t even = ceil_div(rows * (i + 1), sequences);
        bool is_idle = i > 0 && bits % 4 == 0;
        if (pattern == PATTERN_NORMAL)
            end = even;
        else if (!is_idle && even > end)
            end = even - (int64_t)(bits >> 8) % (even - end) * (int64_t)(bits >> 2 & 1);
        ends[i] = (float)end;
    }
    if (pattern == PATTERN_OUTLIERS)
        ends[sequences - 1] = (float)(rows + 5);
}

// Sequence s may have the slots s and s + sequences, and the rows share those that are left.
static void choose_slots(const problem *problem, pattern pattern, uint64_t seed,
                         float *const values[OP_MAX_OPERANDS]) {
    int64_t sequences = problem->axes[RECURRENT_SEQUENCES], slots = problem->axes[RECURRENT_SLOTS];
    bool varies = pattern != PATTERN_NORMAL;
    for (int64_t i = 0; i < sequences; i++) {
        uint64_t bits = random_at(seed, (uint64_t)i);
        int64_t own[] = {i < slots ? i : NO_SLOT, i + sequences < slots ? i + sequences : NO_SLOT};
        own[1] = own[1] == NO_SLOT ? own[0] : own[1];
        int64_t read = varies && bits % 5 == 0 ? NO_SLOT : own[bits >> 8 & 1];
        int64_t write = !varies ? read : bits % 7 == 0 ? NO_SLOT : own[bits >> 9 & 1];
        if (values[RECURRENT_READ_SLOTS])
            values[RECURRENT_READ_SLOTS][i] = (float)(pattern == PATTERN_WIDE && !i ? slots : read);
        if (values[RECURRENT_WRITE_SLOTS])
            values[RECURRENT_WRITE_SLOTS][i] =
                (float)(pattern == PATTERN_TIES && !i ? slots : write);
    }
    int64_t next = 2 * sequences;
    for (int64_t row = 0; values[RECURRENT_ROW_SLOTS] && row < problem->axes[RECURRENT_ROWS];
         row++) {
        bool is_kept = next < slots && !(varies && random_at(~seed, (uint64_t)row) % 3 == 0);
        values[RECURRENT_ROW_SLOTS][row] = (float)(is_kept ? next++ : NO_SLOT);
    }
}

void recurrent_shape_inputs(const problem *problem, pattern pattern, uint64_t seed,
                            float *const values[OP_MAX_OPERANDS]) {
    if (values[RECURRENT_ENDS])
        choose_ends(problem, pattern, random_at(seed, 0), values[RECURRENT_ENDS]);
    choose_slots(problem, pattern, random_at(seed, 1), values);
}
