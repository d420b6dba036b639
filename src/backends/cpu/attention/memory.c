#include "backends/cpu/attention/attention.h"
#include "backends/cpu/kv_store/kv_store.h"

memory memory_of(const host_task *task, int64_t sequence, int64_t kv_head) {
    index_reader from = indices_in_memory(task->problem);
    sequence_rows own = attention_sequence(&from, sequence);
    if (own.was_clamped)
        report_clamping(task);
    return (memory){.problem = task->problem, .own = own, .kv_head = kv_head, .task = task};
}

cache_slot memory_slot(const memory *self, int64_t position) {
    index_reader from = indices_in_memory(self->problem);
    cache_slot at = slot_of_position(&from, self->own.index, position);
    if (at.is_outside)
        report_clamping(self->task);
    return at;
}

static const float *recall(const memory *self, const view *cache, const view *beside,
                           int64_t position, int64_t first, int64_t count, float *spare) {
    if (!beside->rank || position < self->own.earlier) {
        cache_slot at = memory_slot(self, position);
        return run_read(run_in_head(cache, at.page, at.slot, self->kv_head, first, count), spare);
    }
    int64_t row = position - self->own.earlier;
    run_decode(run_in_head(beside, self->own.batch, row, self->kv_head, first, count), spare);
    saturate_for_cache(self->task, cache->type, spare, count);
    for (int64_t i = 0; i < count; i++)
        spare[i] = as_cached(cache->type, spare[i]);
    return spare;
}

const float *memory_key(const memory *self, int64_t position, int64_t first, int64_t count,
                        float *spare) {
    const view *views = self->problem->views;
    return recall(self, &views[ATTENTION_KEY_CACHE], &views[ATTENTION_NEW_KEYS], position, first,
                  count, spare);
}

const float *memory_value(const memory *self, int64_t position, int64_t first, int64_t count,
                          float *spare) {
    const view *views = self->problem->views;
    return recall(self, &views[ATTENTION_VALUE_CACHE], &views[ATTENTION_NEW_VALUES], position,
                  first, count, spare);
}
