// Sequences of uneven lengths, and their pages, as in ops/pages.h. A kernel's parameters have
// PAGING_PARAMETERS, which is nothing unless the call has lengths. PAGE is the slots in a page, or
// 0.
#pragma once

#include "common/tensor.cuh"

constexpr int LAST_POSITION = 1 << 30;

#undef PAGING_PARAMETERS
#undef PAGING
#ifdef LENGTHS_TYPE
#define PAGING_PARAMETERS                                                                          \
    TENSOR(LENGTHS)                                                                                \
    lengths, TENSOR(ENDS) ends, TENSOR(PAGE_TABLE) page_table, int sequences, int all_rows,        \
        int pages,
#define PAGING (paging{lengths, ends, page_table, sequences, all_rows, pages})
using lengths_tensor = TENSOR(LENGTHS);
using ends_tensor = TENSOR(ENDS);
using table_tensor = TENSOR(PAGE_TABLE);
constexpr bool PAGED = PAGE > 0;
constexpr u32 PAGE_SLOTS = PAGED ? PAGE : 1;
#else
#define PAGING_PARAMETERS
#define PAGING (paging{})
using lengths_tensor = tensor<absent, true>;
using ends_tensor = lengths_tensor;
using table_tensor = lengths_tensor;
constexpr bool PAGED = false;
constexpr u32 PAGE_SLOTS = 1;
#endif

constexpr bool HAS_LENGTHS = lengths_tensor::present, RAGGED = ends_tensor::present;

// One sequence, with all that the buffers say brought into range.
struct sequence_rows {
    int index, first, count; // `first` is 0 unless RAGGED
    int earlier;             // positions before its rows
    bool is_idle, was_clamped;

    void reject() {
        is_idle = was_clamped = true;
        earlier = 0;
    }

    int position_of(int row) const {
        return is_idle ? 0 : earlier + row - first;
    }
};

// Where a new row goes in a cache.
struct row_place {
    u32 position, page, slot; // without pages, `page` is the batch
    bool is_kept, was_clamped;
};

struct paging {
    lengths_tensor lengths;
    ends_tensor ends;
    table_tensor table;
    int sequences, rows, pages;

    // With ends, the padding is one more.
    int count() const {
        return sequences + RAGGED;
    }

    sequence_rows sequence_at(int index) const {
        const bool is_padding = RAGGED && index == sequences;
        const int length = is_padding ? 0 : lengths.row()[index];
        sequence_rows own = {index, 0, rows, 0, false, false};
        if (RAGGED) {
            const int end = is_padding ? rows : ends.row()[index];
            own.first = index ? min(max(int(ends.row()[index - 1]), 0), rows) : 0;
            own.count = min(max(end, own.first), rows) - own.first;
            own.was_clamped = own.count > 0 && end > rows;
        }
        own.is_idle = length == 0 || own.count == 0;
        if (!own.is_idle && (length < own.count || length - own.count > LAST_POSITION))
            own.reject();
        own.earlier = own.is_idle ? 0 : length - own.count;
        return own;
    }

    sequence_rows sequence_of_row(int batch, int row) const {
        int low = RAGGED ? 0 : batch, high = sequences;
        while (RAGGED && low < high) {
            const int middle = (low + high) / 2;
            if (ends.row()[middle] > row)
                high = middle;
            else
                low = middle + 1;
        }
        return sequence_at(low);
    }

    // `slot` counts through the sequence's ring. The result may be anything.
    u32 entry(int sequence, u32 slot) const {
        return table.row(0, sequence)[slot / PAGE_SLOTS];
    }

    bool has_page(u32 entry) const {
        return entry < u32(pages);
    }

    row_place place_of(int batch, int row, u32 capacity) const {
        const sequence_rows own = sequence_of_row(batch, row);
        row_place place = {u32(own.position_of(row)), 0, 0, false, own.was_clamped};
        if (PAGED && !own.is_idle) {
            const u32 page = entry(own.index, place.position % capacity);
            place.is_kept = has_page(page) && own.count <= capacity;
            place.was_clamped |= !place.is_kept;
            place.page = place.is_kept ? page : 0;
            place.slot = place.position % PAGE_SLOTS;
        }
        return place;
    }
};

// For a call of either kind.
template <class positions_tensor>
row_place place_of_row(const paging &pages, positions_tensor positions, int position, i64 batch,
                       i64 row, u64 capacity) {
    if constexpr (HAS_LENGTHS) {
        return pages.place_of(batch, row, capacity);
    } else {
        const i64 wanted = position + (positions.present ? i64(positions.row()[batch]) : 0);
        const u32 first = min(max(wanted, i64(0)), i64(LAST_POSITION)), at = first + u32(row);
        return {at, u32(batch), at < capacity ? at : at % u32(capacity), true, first != wanted};
    }
}
