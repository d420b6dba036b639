// What attention, kv_store, rope_store and rope share: which rows are whose, at what positions, and
// in which pages. The first two axes of each are its batch and its rows.
#pragma once

#include "ops/index_reader.h"

// A first row's position is clamped to [0, this]. It leaves kernels room to count in 32 bits.
#define LAST_POSITION (1 << 30)

// From where an op's `paging` says. rope has no pages, and so only the first axis and two operands.
enum { PAGING_SEQUENCES, PAGING_PAGES, PAGING_PAGE, PAGING_MOST_PAGES, PAGING_AXES };
enum { PAGING_LENGTHS, PAGING_ENDS, PAGING_TABLE };

// clang-format off
#define PAGED_AXES {"sequences"}, {"pages"}, {"page"}, {"most_pages"}
#define PAGED_BY(axes) (AXIS_BIT((axes) + PAGING_SEQUENCES) | AXIS_BIT((axes) + PAGING_PAGE))
#define PAGING_OPERAND(by, ...)                                                                    \
    {OPERAND(__VA_ARGS__), .types = only_i32, .flags = OPERAND_OPTIONAL | OPERAND_UNUSUAL,         \
     .brought_by = (by)}
#define PAGED_OPERANDS(type, axes)                                                                 \
    PAGING_OPERAND(PAGED_BY(axes), type, lengths, axes),                                           \
    PAGING_OPERAND(AXIS_BIT(axes), type, ends, axes),                                              \
    PAGING_OPERAND(PAGED_BY(axes), type, page_table, axes, (axes) + PAGING_MOST_PAGES)
// clang-format on

static inline const view *paging_view(const problem *problem, int operand) {
    return &problem->views[problem->op->paging.first_operand + operand];
}

static inline int64_t paging_axis(const problem *problem, int axis) {
    return problem->axes[problem->op->paging.first_axis + axis];
}

static inline bool has_lengths(const problem *problem) {
    return problem->op->paging.first_operand && paging_view(problem, PAGING_LENGTHS)->rank;
}

static inline bool is_ragged(const problem *problem) {
    return problem->op->paging.first_operand && paging_view(problem, PAGING_ENDS)->rank;
}

static inline bool is_paged(const problem *problem) {
    return problem->op->paging.capacity_axis && paging_view(problem, PAGING_TABLE)->rank;
}

// Which of the op's axes an operand's axis `own` is, in a call with a page table or without.
static inline int operand_axis(const op *self, int operand, int own, bool paged) {
    return paged && own < 2 && operand_is(self, operand, OPERAND_PAGED)
               ? self->paging.first_axis + PAGING_PAGES + own
               : self->operands[operand].axes[own];
}

// ---- Reading the buffers ----

// One sequence of a call, with all that its buffers say brought into range.
typedef struct sequence_rows {
    int64_t index;
    int64_t batch, first, count; // its rows are [batch, first + r]
    int64_t earlier;             // positions before them
    bool is_idle;                // they touch no cache, and are all at position 0
    bool was_clamped;
} sequence_rows;

// With ends, the padding counts as one more, which is idle.
static inline int64_t count_sequences(const problem *problem) {
    return is_ragged(problem) ? paging_axis(problem, PAGING_SEQUENCES) + 1 : problem->axes[0];
}

// These two are for a call with lengths.
sequence_rows sequence_at(const index_reader *from, int64_t index);
sequence_rows sequence_of_row(const index_reader *from, int64_t batch, int64_t row);

static inline int64_t position_of_row(const sequence_rows *self, int64_t row) {
    return self->is_idle ? 0 : self->earlier + row - self->first;
}

// For a sequence whose length its pages cannot hold.
static inline void sequence_reject(sequence_rows *self) {
    self->is_idle = self->was_clamped = true;
    self->earlier = 0;
}

// Indices on a cache's first two axes.
typedef struct cache_slot {
    int64_t page, slot; // without pages, the sequence and its slot
    bool is_outside;    // the table names no page of the cache, and `page` is 0
} cache_slot;

cache_slot slot_of_position(const index_reader *from, int64_t sequence, int64_t position);

// ---- For the ops' descriptions ----

assay_status paging_validate(const problem *problem, int positions, double position,
                             assay_error *error);

// ---- For their cases: page_cases.c ----

// The sequences of a case on the inputs that are timed. The others have fewer rows and positions.
typedef struct case_sequences {
    int64_t first_rows; // of the first; 0 if it shares the rows evenly with the rest
    int64_t first_length, length;
} case_sequences;

// `axes` are the op's. The first derives `sequences`, and the second the axes of the pages.
assay_status paging_complete_rows(const op *op, int64_t *axes, const bool *present,
                                  case_sequences shape, assay_error *error);
assay_status paging_complete_pages(const op *op, int64_t *axes, const bool *present,
                                   case_sequences shape, assay_error *error);

// Needs no buffers, and no `lengths` either.
sequence_rows case_sequence_at(const op *op, const int64_t *axes, case_sequences shape,
                               int64_t index);
int64_t case_most_rows(const op *op, const int64_t *axes, case_sequences shape);

// Sets lengths and ends, and puts −1 all over the table.
void paging_draw_sequences(const problem *problem, case_sequences shape, pattern pattern,
                           uint64_t seed, float *const values[OP_MAX_OPERANDS]);

// Enters the pages of a sequence's positions [begin, end). They lie all over the cache.
void paging_give_pages(const problem *problem, case_sequences shape, int64_t sequence,
                       int64_t begin, int64_t end, float *const values[OP_MAX_OPERANDS]);

// The sequence that such a page is kept for; any, if it is spare.
int64_t paging_owner(const problem *problem, case_sequences shape, int64_t page);
