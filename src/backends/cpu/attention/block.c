#include "backends/cpu/attention/spans.h"

query_block query_block_at(const host_task *task, int64_t index) {
    const problem *problem = task->problem;
    int64_t blocks = blocks_in_memory(problem), kv_heads = problem->axes[ATTENTION_KV_HEADS];
    int64_t first = index % blocks * BLOCK_QUERIES;
    int64_t queries = problem->axes[ATTENTION_ROWS] * heads_in_group(problem);
    return (query_block){memory_of(task, index / blocks / kv_heads, index / blocks % kv_heads),
                         first, min_i64(BLOCK_QUERIES, queries - first)};
}

static int64_t head_of(const query_block *self, int64_t query) {
    int64_t group = heads_in_group(self->keys.problem);
    return self->keys.kv_head * group + (self->first + query) % group;
}

run query_block_head(const query_block *self, int operand, int64_t query) {
    const problem *problem = self->keys.problem;
    const view *heads = &problem->views[operand];
    return run_in_head(heads, self->keys.batch, query_block_row(self, query), head_of(self, query),
                       0, heads->shape[3]);
}

void query_block_finish(const query_block *self, int64_t query, partial *merged) {
    merged->total = (float)softmax_close(&self->keys, query_block_row(self, query),
                                         head_of(self, query), merged->largest, merged->total);
    partial_finish(merged, query_block_head(self, ATTENTION_OUT, query));
}

key_range query_block_keys(const query_block *self) {
    const memory *keys = &self->keys;
    key_range first = attention_keys(keys->problem, keys->earlier, query_block_row(self, 0));
    key_range last =
        attention_keys(keys->problem, keys->earlier, query_block_row(self, self->count - 1));
    return (key_range){first.begin, last.end};
}

key_range query_block_spans(const query_block *self) {
    key_range keys = query_block_keys(self);
    return (key_range){keys.begin / SPAN_KEYS, ceil_div(keys.end, SPAN_KEYS)};
}

void query_block_read(const query_block *self, span_workspace *workspace) {
    for (int64_t query = 0; query < self->count; query++) {
        run q = query_block_head(self, ATTENTION_Q, query);
        run_decode(q, workspace->queries + query * q.count);
    }
}
