// What the attention kernels share: where a key is, and whether a row sees it.
#pragma once

#include "backends/cpu/integers.h"
#include "ops/attention.h"

// The keys and values of one head of one sequence.
typedef struct memory {
    const problem *problem;
    int64_t batch, kv_head;
    int64_t earlier; // positions before the new rows
    const host_task *task;
} memory;

static inline int64_t heads_in_group(const problem *problem) {
    return problem->axes[ATTENTION_HEADS] / problem->axes[ATTENTION_KV_HEADS];
}

memory memory_of(const host_task *task, int64_t batch, int64_t kv_head);

// Columns [first, first + count) as the cache has them, or would have; `spare` is as for run_read.
const float *memory_key(const memory *self, int64_t position, int64_t first, int64_t count,
                        float *spare);
const float *memory_value(const memory *self, int64_t position, int64_t first, int64_t count,
                          float *spare);

static inline bool mask_hides(const memory *self, int64_t row, int64_t position) {
    const view *mask = &self->problem->views[ATTENTION_MASK];
    return mask->rank && position >= self->earlier &&
           integer_at(run_in_row(mask, self->batch, row, position - self->earlier, 1)) == 0;
}

// Ends a query's softmax, in which each key weighed exp(score − largest). Writes its log-sum-exp if
// that is wanted, and returns the total with its sink's weight, which may be infinite.
double softmax_close(const memory *self, int64_t row, int64_t head, double largest, double total);

host_kernel attention_plain;
