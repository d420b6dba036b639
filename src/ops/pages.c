#include "ops/pages.h"

#include <inttypes.h>

#include "base/sizes.h"

static int64_t read_paging(const index_reader *from, int operand, int64_t index) {
    return from->read(from, from->problem->op->paging.first_operand + operand, index);
}

sequence_rows sequence_at(const index_reader *from, int64_t index) {
    const problem *problem = from->problem;
    int64_t rows = problem->axes[1];
    bool is_padding = index == paging_axis(problem, PAGING_SEQUENCES);
    sequence_rows self = {.index = index, .batch = index, .count = rows};
    if (is_ragged(problem)) {
        int64_t end = is_padding ? rows : read_paging(from, PAGING_ENDS, index);
        self.batch = 0;
        self.first = index ? clamp_i64(read_paging(from, PAGING_ENDS, index - 1), 0, rows) : 0;
        self.count = clamp_i64(end, self.first, rows) - self.first;
        self.was_clamped = self.count > 0 && end > rows;
    }
    int64_t length = is_padding || self.count == 0 ? 0 : read_paging(from, PAGING_LENGTHS, index);
    self.is_idle = length == 0;
    self.earlier = self.is_idle ? 0 : length - self.count;
    if (self.earlier < 0 || self.earlier > LAST_POSITION)
        sequence_reject(&self);
    return self;
}

sequence_rows sequence_of_row(const index_reader *from, int64_t batch, int64_t row) {
    if (!is_ragged(from->problem))
        return sequence_at(from, batch);
    int64_t low = 0, high = paging_axis(from->problem, PAGING_SEQUENCES);
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (read_paging(from, PAGING_ENDS, middle) > row)
            high = middle;
        else
            low = middle + 1;
    }
    return sequence_at(from, low);
}

cache_slot slot_of_position(const index_reader *from, int64_t sequence, int64_t position) {
    const problem *problem = from->problem;
    int64_t slot = position % problem->axes[problem->op->paging.capacity_axis];
    if (!is_paged(problem))
        return (cache_slot){.page = sequence, .slot = slot};
    int64_t size = paging_axis(problem, PAGING_PAGE);
    int64_t page = read_paging(from, PAGING_TABLE,
                               sequence * paging_axis(problem, PAGING_MOST_PAGES) + slot / size);
    bool is_outside = page < 0 || page >= paging_axis(problem, PAGING_PAGES);
    return (cache_slot){is_outside ? 0 : page, slot % size, is_outside};
}

assay_status paging_validate(const problem *problem, int positions, double position,
                             assay_error *error) {
    const op *op = problem->op;
    if (!has_lengths(problem))
        return is_ragged(problem) || is_paged(problem)
                   ? REFUSE(error, "%s needs lengths", is_paged(problem) ? "page_table" : "ends")
                   : ASSAY_OK;
    FOR_EACH (i, op->operands)
        if (operand_is(op, i, OPERAND_PAGED) && problem->views[i].rank && !is_paged(problem))
            return REFUSE(error, "with lengths, %s needs a page_table", op->operands[i].name);
    if (problem->views[positions].rank || position != 0)
        return REFUSE(error, "with lengths there can be no position or positions");
    int64_t batch = problem->axes[0], sequences = paging_axis(problem, PAGING_SEQUENCES);
    if (is_ragged(problem) && batch > 1)
        return REFUSE(error, "with ends the batch must be 1, not %" PRId64, batch);
    if (!is_ragged(problem) && batch != sequences)
        return REFUSE(error,
                      "without ends, lengths must have one value for each of a batch of %" PRId64
                      ", not %" PRId64,
                      batch, sequences);
    bool is_vast =
        max_i64(sequences, batch * problem->axes[1]) > LAST_POSITION / 2 ||
        (is_paged(problem) && max_i64(problem->axes[op->paging.capacity_axis],
                                      paging_axis(problem, PAGING_PAGES)) > LAST_POSITION / 2);
    return is_vast ? REFUSE(error, "rows, sequences, pages and most_pages × page may each be at "
                                   "most 2^29")
                   : ASSAY_OK;
}
