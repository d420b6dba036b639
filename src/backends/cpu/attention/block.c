#include "backends/cpu/attention/spans.h"

// A sequence's first block is the one that has its first query, plus one for each sequence before.
static int64_t first_block_of(const index_reader *from, int64_t sequence) {
    return sequence_at(from, sequence).first * heads_in_group(from->problem) / BLOCK_QUERIES +
           sequence;
}

static int64_t sequence_of_block(const index_reader *from, int64_t block) {
    int64_t low = 0, high = count_sequences(from->problem) - 1;
    while (low < high) {
        int64_t middle = (low + high + 1) / 2;
        if (first_block_of(from, middle) <= block)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

query_block query_block_at(const host_task *task, int64_t index) {
    const problem *problem = task->problem;
    int64_t blocks = blocks_in_memory(problem), kv_heads = problem->axes[ATTENTION_KV_HEADS];
    int64_t sequence = index / blocks / kv_heads, kv_head = index / blocks % kv_heads;
    int64_t block = index % blocks;
    if (is_ragged(problem)) {
        index_reader from = indices_in_memory(problem);
        blocks += count_sequences(problem);
        kv_head = index / blocks;
        sequence = sequence_of_block(&from, index % blocks);
        block = index % blocks - first_block_of(&from, sequence);
    }
    query_block self = {memory_of(task, sequence, kv_head), block * BLOCK_QUERIES};
    self.count =
        clamp_i64(self.keys.own.count * heads_in_group(problem) - self.first, 0, BLOCK_QUERIES);
    return self;
}

static int64_t head_of(const query_block *self, int64_t query) {
    int64_t group = heads_in_group(self->keys.problem);
    return self->keys.kv_head * group + (self->first + query) % group;
}

run query_block_head(const query_block *self, int operand, int64_t query) {
    return memory_head(&self->keys, operand, query_block_row(self, query), head_of(self, query), 0,
                       self->keys.problem->views[operand].shape[3]);
}

void query_block_finish(const query_block *self, int64_t query, partial *merged) {
    merged->total = (float)softmax_close(&self->keys, query_block_row(self, query),
                                         head_of(self, query), merged->largest, merged->total);
    partial_finish(merged, query_block_head(self, ATTENTION_OUT, query));
}

key_range query_block_keys(const query_block *self) {
    const memory *keys = &self->keys;
    key_range first = attention_keys(keys->problem, &keys->own, query_block_row(self, 0));
    key_range last =
        attention_keys(keys->problem, &keys->own, query_block_row(self, self->count - 1));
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
