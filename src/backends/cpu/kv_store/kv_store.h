#pragma once

#include "backends/cpu/integers.h"
#include "ops/kv_store.h"

static inline int64_t store_slot(const host_task *task, int64_t batch, int64_t row) {
    const problem *problem = task->problem;
    int64_t position = (int64_t)problem->parameters[STORE_POSITION] +
                       integer_at(run_in_vector(&problem->views[STORE_POSITIONS], batch, 1));
    return (clamp_and_report(task, position, LAST_POSITION) + row) % problem->axes[STORE_CAPACITY];
}

// Brings values into the range of a cache's type, and tells the caller if that changed any.
static inline void saturate_for_cache(const host_task *task, assay_type type, float *values,
                                      int64_t count) {
    float largest = largest_cached(type);
    int overflows = 0;
    for (int64_t i = 0; i < count && type != ASSAY_F32; i++)
        overflows |= fabsf(values[i]) > largest;
    if (!overflows)
        return;
    report_clamping(task);
    for (int64_t i = 0; i < count; i++)
        if (fabsf(values[i]) > largest)
            values[i] = copysignf(largest, values[i]);
}

host_kernel kv_store_plain;
