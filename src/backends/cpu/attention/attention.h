// What the attention kernels share: where a key is, and whether a row sees it.
#pragma once

#include "backends/cpu/integers.h"
#include "ops/attention.h"

// The keys and values of one head of one sequence.
typedef struct memory {
    const problem *problem;
    sequence_rows own; // the rows below count from its first
    int64_t kv_head;
    const host_task *task;
} memory;

static inline int64_t heads_in_group(const problem *problem) {
    return problem->axes[ATTENTION_HEADS] / problem->axes[ATTENTION_KV_HEADS];
}

memory memory_of(const host_task *task, int64_t sequence, int64_t kv_head);

// Where the cache has a position that some row sees.
cache_slot memory_slot(const memory *self, int64_t position);

// Columns of a head of q or out.
static inline run memory_head(const memory *self, int operand, int64_t row, int64_t head,
                              int64_t first, int64_t count) {
    return run_in_head(&self->problem->views[operand], self->own.batch, self->own.first + row, head,
                       first, count);
}

// Columns [first, first + count) as the cache has them, or would have; `spare` is as for run_read.
const float *memory_key(const memory *self, int64_t position, int64_t first, int64_t count,
                        float *spare);
const float *memory_value(const memory *self, int64_t position, int64_t first, int64_t count,
                          float *spare);

static inline bool mask_hides(const memory *self, int64_t row, int64_t position) {
    const view *mask = &self->problem->views[ATTENTION_MASK];
    return mask->rank && position >= self->own.earlier &&
           integer_at(run_in_row(mask, self->own.batch, row, position - self->own.earlier, 1)) == 0;
}

// Ends a query's softmax, in which each key weighed exp(score − largest). Writes its log-sum-exp if
// that is wanted, and returns what its sums must be divided by: the total with its sink's weight,
// which may be infinite, over the values' scale.
double softmax_close(const memory *self, int64_t row, int64_t head, double largest, double total);

host_kernel attention_plain;
