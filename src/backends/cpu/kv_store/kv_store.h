#pragma once

#include "backends/cpu/integers.h"
#include "ops/kv_store.h"

static inline store_place find_store_place(const host_task *task, int64_t batch, int64_t row) {
    index_reader from = indices_in_memory(task->problem);
    store_place place = store_place_of(&from, batch, row);
    if (place.was_clamped)
        report_clamping(task);
    return place;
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

// The same for STORE_KEY_CACHE or STORE_VALUE_CACHE, after undoing its scale.
static inline void fit_to_cache(const host_task *task, int cache, float *values, int64_t count) {
    float factor = store_factor(task->problem, cache);
    for (int64_t i = 0; i < count && factor != 1; i++)
        values[i] *= factor;
    saturate_for_cache(task, task->problem->views[cache].type, values, count);
}

host_kernel kv_store_plain;
