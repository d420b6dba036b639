#pragma once

#include "backends/cpu/integers.h"
#include "ops/kv_store.h"

static inline int64_t store_slot(const host_task *task, int64_t batch, int64_t row) {
    const problem *problem = task->problem;
    int64_t position = (int64_t)problem->parameters[STORE_POSITION] +
                       integer_at(run_in_vector(&problem->views[STORE_POSITIONS], batch, 1));
    return (clamp_and_report(task, position, LAST_POSITION) + row) % problem->axes[STORE_CAPACITY];
}

host_kernel kv_store_plain;
