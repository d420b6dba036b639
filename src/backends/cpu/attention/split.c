// Idea:   a few rows make fewer blocks than there are threads, so the spans of one block go to
//         different threads. A second dispatch merges them just as `fused` does, to the same bits.
// Split:  a group is one span of one block; then one block.
// Limits: up to 8 rows; head_dim is a multiple of 16, up to 512.
#include "backends/cpu/attention/spans.h"

// Spans are counted from the block's first. Those past its last are neither written nor read.
static partial *in_scratch(const host_task *task, int64_t block_index, int64_t span,
                           int64_t query) {
    const problem *problem = task->problem;
    return partial_at(problem, task->scratch,
                      (block_index * split_spans(problem) + span) * split_queries(problem) + query);
}

void attention_split(const host_task *task, int64_t begin, int64_t end) {
    int64_t most_spans = split_spans(task->problem);
    for (int64_t group = begin; group < end; group++) {
        int64_t index = group / most_spans, span = group % most_spans;
        query_block queries = query_block_at(task, index);
        key_range spans = query_block_spans(&queries);
        if (spans.begin + span >= spans.end)
            continue;
        query_block_read(&queries, task->workspace);
        query_block_attend(&queries, spans.begin + span, task->workspace,
                           in_scratch(task, index, span, 0));
    }
}

void attention_split_merge(const host_task *task, int64_t begin, int64_t end) {
    int64_t dim = task->problem->axes[ATTENTION_HEAD_DIM];
    partial *merged = task->workspace;
    for (int64_t index = begin; index < end; index++) {
        query_block queries = query_block_at(task, index);
        key_range spans = query_block_spans(&queries);
        for (int64_t query = 0; query < queries.count; query++) {
            partial_clear(merged, dim);
            for (int64_t span = 0; span < spans.end - spans.begin; span++)
                partial_merge(merged, in_scratch(task, index, span, query), dim);
            partial_finish(merged, query_block_head(&queries, ATTENTION_OUT, query));
        }
    }
}
