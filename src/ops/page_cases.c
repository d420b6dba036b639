// The sequences and pages of a case.
#include <inttypes.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "ops/pages.h"

enum { USUAL_PAGE = 16 };

// ---- Rows ----

static int64_t usual_end(const op *op, const int64_t *axes, case_sequences shape, int64_t index) {
    int64_t sequences = axes[op->paging.first_axis], first = shape.first_rows;
    if (index < 0)
        return 0;
    return first ? first + ceil_div((axes[1] - first) * index, max_i64(sequences - 1, 1))
                 : ceil_div(axes[1] * (index + 1), sequences);
}

sequence_rows case_sequence_at(const op *op, const int64_t *axes, case_sequences shape,
                               int64_t index) {
    sequence_rows self = {.index = index, .batch = index, .count = axes[1]};
    if (axes[0] == 1 && axes[op->paging.first_axis] > 1) {
        self.batch = 0;
        self.first = usual_end(op, axes, shape, index - 1);
        self.count = usual_end(op, axes, shape, index) - self.first;
    }
    self.earlier = (index ? shape.length : shape.first_length) - self.count;
    self.is_idle = self.count == 0;
    return self;
}

// No sequence after the second has more than both.
int64_t case_most_rows(const op *op, const int64_t *axes, case_sequences shape) {
    return max_i64(case_sequence_at(op, axes, shape, 0).count,
                   case_sequence_at(op, axes, shape, 1).count);
}

assay_status paging_complete_rows(const op *op, int64_t *axes, const bool *present,
                                  case_sequences shape, assay_error *error) {
    int64_t *sequences = &axes[op->paging.first_axis];
    present += op->paging.first_operand;
    if (*sequences && !present[PAGING_LENGTHS])
        return REFUSE(error, "sequences needs lengths");
    if (*sequences == 0 && present[PAGING_LENGTHS])
        *sequences = axes[0];
    if (max_i64(*sequences, axes[1]) > 1 << 24 && present[PAGING_LENGTHS])
        return REFUSE(error, "a case with lengths has at most 2^24 rows and sequences");
    if (shape.first_rows && (!present[PAGING_ENDS] || *sequences < 2 || shape.first_rows > axes[1]))
        return REFUSE(error, "first_rows needs 2 or more sequences, and is a part of rows");
    return ASSAY_OK;
}

// Normal inputs are the ones that are timed. In the others the lengths differ, and after the first
// a sequence may give up some or all of its rows to the padding, or have a length of 0.
void paging_draw_sequences(const problem *problem, case_sequences shape, pattern pattern,
                           uint64_t seed, float *const values[OP_MAX_OPERANDS]) {
    float *const *own = values + problem->op->paging.first_operand;
    for (int64_t i = 0, end = 0; i < paging_axis(problem, PAGING_SEQUENCES); i++) {
        sequence_rows next = case_sequence_at(problem->op, problem->axes, shape, i);
        uint64_t bits = random_at(seed, (uint64_t)i);
        bool varies = pattern != PATTERN_NORMAL && i > 0;
        if (varies && own[PAGING_ENDS] && bits % 3 == 0)
            next.count = (int64_t)(bits >> 8 & 0xffffff) % (next.count + 1);
        if (varies)
            next.earlier = (int64_t)(bits >> 32) % (next.earlier + 1);
        end += next.count;
        own[PAGING_LENGTHS][i] = varies && bits % 7 == 0 ? 0 : (float)(next.earlier + next.count);
        if (own[PAGING_ENDS])
            own[PAGING_ENDS][i] = (float)end;
    }
    for (int64_t i = 0; is_paged(problem) && i < view_count(paging_view(problem, PAGING_TABLE));
         i++)
        own[PAGING_TABLE][i] = -1;
}

// ---- Pages ----

// Those that are kept for a sequence, which are numbered on from the last one's before shuffling.
static int64_t pages_for(const int64_t *own_axes, int64_t length) {
    return min_i64(ceil_div(length, own_axes[PAGING_PAGE]), own_axes[PAGING_MOST_PAGES]);
}

static int64_t pages_before(const int64_t *own_axes, case_sequences shape, int64_t sequence) {
    return sequence == 0 ? 0
                         : pages_for(own_axes, shape.first_length) +
                               saturating_mul(sequence - 1, pages_for(own_axes, shape.length));
}

assay_status paging_complete_pages(const op *op, int64_t *axes, const bool *present,
                                   case_sequences shape, assay_error *error) {
    int64_t *own = axes + op->paging.first_axis, capacity = axes[op->paging.capacity_axis];
    if (!present[op->paging.first_operand + PAGING_TABLE])
        return own[PAGING_PAGES] || own[PAGING_PAGE] || own[PAGING_MOST_PAGES]
                   ? REFUSE(error, "pages and most_pages need a size of page, such as page=16")
                   : ASSAY_OK;
    if (!present[op->paging.first_operand + PAGING_LENGTHS])
        return REFUSE(error, "page_table needs lengths");
    if (own[PAGING_PAGE] == 0)
        own[PAGING_PAGE] = USUAL_PAGE;
    if (own[PAGING_MOST_PAGES] == 0)
        own[PAGING_MOST_PAGES] = ceil_div(capacity, own[PAGING_PAGE]);
    int64_t needed = pages_before(own, shape, own[PAGING_SEQUENCES]);
    if (own[PAGING_PAGES] == 0)
        own[PAGING_PAGES] = needed + 1;
    if (own[PAGING_PAGES] < needed || own[PAGING_PAGES] > 1 << 24)
        return REFUSE(error, "pages must be from %" PRId64 " to 2^24", needed);
    return ASSAY_OK;
}

// A Feistel network, repeated until its result is below `count`. It takes no seed, since a page's
// contents are drawn by the pattern of its owner before there is a table.
static int64_t shuffle(int64_t index, int64_t count, bool backward) {
    enum { ROUNDS = 4 };
    int bits = 1;
    while ((int64_t)1 << 2 * bits < count)
        bits++;
    uint64_t mask = ((uint64_t)1 << bits) - 1;
    do {
        uint64_t halves[] = {(uint64_t)index & mask, (uint64_t)index >> bits};
        for (int i = 0; i < ROUNDS; i++) {
            int round = backward ? ROUNDS - 1 - i : i;
            halves[round % 2] ^= random_at((uint64_t)round, halves[1 - round % 2]) & mask;
        }
        index = (int64_t)(halves[0] | halves[1] << bits);
    } while (index >= count);
    return index;
}

void paging_give_pages(const problem *problem, case_sequences shape, int64_t sequence,
                       int64_t begin, int64_t end, float *const values[OP_MAX_OPERANDS]) {
    const int64_t *own = problem->axes + problem->op->paging.first_axis;
    float *row = values[problem->op->paging.first_operand + PAGING_TABLE] +
                 sequence * own[PAGING_MOST_PAGES];
    for (int64_t i = begin / own[PAGING_PAGE]; i * own[PAGING_PAGE] < end; i++) {
        int64_t column = i % own[PAGING_MOST_PAGES];
        row[column] =
            (float)shuffle(pages_before(own, shape, sequence) + column, own[PAGING_PAGES], false);
    }
}

int64_t paging_owner(const problem *problem, case_sequences shape, int64_t page) {
    const int64_t *own = problem->axes + problem->op->paging.first_axis;
    int64_t after_first = shuffle(page, own[PAGING_PAGES], true) - pages_before(own, shape, 1);
    return after_first < 0
               ? 0
               : min_i64(1 + after_first / pages_for(own, shape.length), own[PAGING_SEQUENCES] - 1);
}
