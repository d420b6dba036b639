// Ids, positions and masks. They come from buffers, so validation has never seen their values.
#pragma once

#include "backends/cpu/runs.h"
#include "ops/index_reader.h"

// The first value of a run of i32; 0 if the tensor was left out.
static inline int64_t integer_at(run self) {
    return self.tensor->rank ? ((const int32_t *)host_pointer(self.tensor->address))[self.first]
                             : 0;
}

static inline int64_t read_from_memory(const index_reader *self, int operand, int64_t index) {
    const view *tensor = &self->problem->views[operand];
    return integer_at(tensor->rank == 1 ? run_in_vector(tensor, index, 1)
                                        : run_in_matrix(tensor, index / tensor->shape[1],
                                                        index % tensor->shape[1], 1));
}

// For operands of one axis or two.
static inline index_reader indices_in_memory(const problem *problem) {
    return (index_reader){.problem = problem, .read = read_from_memory};
}

static inline void report_clamping(const host_task *task) {
    atomic_store_explicit(task->clamped, 1, memory_order_relaxed);
}

// Clamps to [0, last], and tells the caller if that changed the value.
static inline int64_t clamp_and_report(const host_task *task, int64_t value, int64_t last) {
    if (value < 0 || value > last)
        report_clamping(task);
    return clamp_i64(value, 0, last);
}
