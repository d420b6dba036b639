// The rows and slots of each sequence of a recurrent op, as in ops/recurrent.c.
#pragma once

#include "common/tensor.cuh"

constexpr int NO_SLOT = -1;

struct sequence_span {
    int first, end; // rows
    int read_slot, write_slot;
    bool was_clamped; // the caller raises the flag, once it may write
};

// A kernel's first parameters, and the list that it makes of them.
#define SEQUENCE_PARAMETERS                                                                        \
    TENSOR(ENDS)                                                                                   \
    ends, TENSOR(READ_SLOTS) read_slots, TENSOR(WRITE_SLOTS) write_slots,                          \
        TENSOR(ROW_SLOTS) row_slots, int rows, int sequence_count, int slots, int *clamped
#define SEQUENCE_LIST                                                                              \
    sequence_list {                                                                                \
        ends, read_slots, write_slots, row_slots, rows, sequence_count, slots                      \
    }

struct sequence_list {
    TENSOR(ENDS) ends;
    TENSOR(READ_SLOTS) read_slots;
    TENSOR(WRITE_SLOTS) write_slots;
    TENSOR(ROW_SLOTS) row_slots;
    int rows, count, slots;

    int given_end(int sequence) const {
        return ends.present ? int(ends.row()[sequence]) : (sequence + 1) * (rows / count);
    }

    int first_row(int sequence) const {
        return sequence ? min(max(given_end(sequence - 1), 0), rows) : 0;
    }

    int in_pool(int slot, bool &was_clamped) const {
        was_clamped |= slot >= slots;
        return slot < 0 || slot >= slots ? NO_SLOT : slot;
    }

    sequence_span operator[](int sequence) const {
        const int first = first_row(sequence), end = given_end(sequence);
        const int read = read_slots.present ? int(read_slots.row()[sequence]) : sequence;
        const int write = write_slots.present ? int(write_slots.row()[sequence]) : read;
        sequence_span span = {first, min(max(end, first), rows), NO_SLOT, NO_SLOT};
        span.was_clamped = span.end != end;
        if (span.end > first) {
            span.read_slot = in_pool(read, span.was_clamped);
            span.write_slot = in_pool(write, span.was_clamped);
        }
        return span;
    }

    int row_slot(int row, bool &was_clamped) const {
        return row_slots.present ? in_pool(int(row_slots.row()[row]), was_clamped) : NO_SLOT;
    }

    // The last sequence also has the padding.
    int padded_end(int sequence, const sequence_span &span) const {
        return sequence == count - 1 ? rows : span.end;
    }

    // Pieces of so many rows are numbered through all the sequences, with gaps: there are at most
    // rows / ROWS + count. A sequence's first piece begins with its first row.
    template <int ROWS>
    int first_piece(int sequence) const {
        return first_row(sequence) / ROWS + sequence;
    }

    template <int ROWS>
    int owner_of_piece(int piece) const {
        int low = 0;
        for (int high = count - 1; low < high;) {
            const int middle = (low + high + 1) / 2;
            if (first_piece<ROWS>(middle) <= piece)
                low = middle;
            else
                high = middle - 1;
        }
        return low;
    }
};
