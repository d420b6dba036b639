#include "backends/cpu/delta_net/delta_net.h"
#include "backends/cpu/integers.h"

sequence_span task_span(const host_task *task, int64_t sequence) {
    sequence_span span = recurrent_span(&(index_reader){task->problem, read_from_memory}, sequence);
    if (span.was_clamped)
        *task->clamped = 1;
    return span;
}

int64_t task_row_slot(const host_task *task, int64_t row) {
    bool was_clamped = false;
    int64_t slot =
        recurrent_row_slot(&(index_reader){task->problem, read_from_memory}, row, &was_clamped);
    if (was_clamped)
        *task->clamped = 1;
    return slot;
}
