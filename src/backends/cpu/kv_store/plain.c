// Idea:   a copy of each head to its row's slot, which saturates on the way to fewer bits.
// Split:  a group is one row of one sequence, keys and values.
// Limits: none.
#include "backends/cpu/kv_store/kv_store.h"

enum { PIECE = 512 };

static void store_row(const host_task *task, const view *from, int cache, int64_t batch,
                      int64_t row, cache_slot at) {
    const view *to = &task->problem->views[cache];
    int64_t heads = from->shape[2], dim = from->shape[3];
    for (int64_t head = 0; head < heads; head++) {
        for (int64_t first = 0; first < dim; first += PIECE) {
            float values[PIECE];
            int64_t count = min_i64(PIECE, dim - first);
            run_decode(run_in_head(from, batch, row, head, first, count), values);
            fit_to_cache(task, cache, values, count);
            run_write(run_in_head(to, at.page, at.slot, head, first, count), values);
        }
    }
}

void kv_store_plain(const host_task *task, int64_t begin, int64_t end) {
    const problem *problem = task->problem;
    const view *views = problem->views;
    for (int64_t group = begin; group < end; group++) {
        int64_t batch = group / problem->axes[STORE_ROWS], row = group % problem->axes[STORE_ROWS];
        store_place place = find_store_place(task, batch, row);
        if (!place.is_kept)
            continue;
        store_row(task, &views[STORE_KEYS], STORE_KEY_CACHE, batch, row, place.at);
        store_row(task, &views[STORE_VALUES], STORE_VALUE_CACHE, batch, row, place.at);
    }
}
