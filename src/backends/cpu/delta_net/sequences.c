#include "backends/cpu/delta_net/delta_net.h"

static int64_t read_memory(const index_reader *self, int operand, int64_t index) {
    const view *indices = &self->problem->views[operand];
    return ((const int32_t *)host_pointer(indices->address))[index * indices->strides[0]];
}

sequence_span task_span(const host_task *task, int64_t sequence) {
    sequence_span span = recurrent_span(&(index_reader){task->problem, read_memory}, sequence);
    if (span.was_clamped)
        *task->clamped = 1;
    return span;
}

int64_t task_row_slot(const host_task *task, int64_t row) {
    bool was_clamped = false;
    int64_t slot =
        recurrent_row_slot(&(index_reader){task->problem, read_memory}, row, &was_clamped);
    if (was_clamped)
        *task->clamped = 1;
    return slot;
}
