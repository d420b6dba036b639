#include "backends/cpu/attention/attention.h"
#include "backends/cpu/kv_store/kv_store.h"

memory memory_of(const host_task *task, int64_t batch, int64_t kv_head) {
    const problem *problem = task->problem;
    int64_t earlier = (int64_t)problem->parameters[ATTENTION_POSITION] +
                      integer_at(run_in_vector(&problem->views[ATTENTION_POSITIONS], batch, 1));
    return (memory){
        .problem = problem,
        .batch = batch,
        .kv_head = kv_head,
        .earlier = clamp_and_report(task, earlier, attention_last_position(problem)),
        .task = task,
    };
}

static const float *recall(const memory *self, const view *cache, const view *beside,
                           int64_t position, int64_t first, int64_t count, float *spare) {
    if (!beside->rank || position < self->earlier) {
        int64_t slot = position % self->problem->axes[ATTENTION_CAPACITY];
        return run_read(run_in_head(cache, self->batch, slot, self->kv_head, first, count), spare);
    }
    int64_t row = position - self->earlier;
    run_decode(run_in_head(beside, self->batch, row, self->kv_head, first, count), spare);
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
