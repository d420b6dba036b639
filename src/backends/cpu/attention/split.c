// Idea:   a few rows make fewer blocks than there are threads, so the spans of one block go to
//         different threads. A second dispatch merges them just as `fused` does, to the same bits.
// Split:  a piece is one span of one block, and heads that are neighbours in the cache follow one
//         another. There are groups for a full cache, and the pieces in use are spread evenly over
//         them. Then a group is one block.
// Limits: up to 8 rows, with no ends; heads are multiples of 16 values, up to 576.
#include "backends/cpu/attention/spans.h"

// Spans are counted from the block's first. Those past its last are neither written nor read.
static partial *in_scratch(const host_task *task, int64_t block_index, int64_t span,
                           int64_t query) {
    const problem *problem = task->problem;
    return partial_at(problem, task->scratch,
                      (block_index * split_spans(problem) + span) * split_queries(problem) + query);
}

// No block of the sequence has more.
static int64_t spans_in_use(const host_task *task, int64_t batch) {
    const problem *problem = task->problem;
    sequence_rows own = memory_of(task, batch, 0).own;
    int64_t begin = attention_keys(problem, &own, 0).begin / SPAN_KEYS;
    return ceil_div(own.earlier + own.count, SPAN_KEYS) - begin;
}

void attention_split(const host_task *task, int64_t begin, int64_t end,
                     const tile_kernels *kernels) {
    const problem *problem = task->problem;
    int64_t blocks = problem->axes[ATTENTION_KV_HEADS] * blocks_in_memory(problem);
    int64_t most_spans = split_spans(problem), groups = blocks * most_spans; // of a sequence
    for (int64_t batch = begin / groups; batch * groups < end; batch++) {
        int64_t spans = spans_in_use(task, batch);
        int64_t first = max_i64(begin - batch * groups, 0) * spans / most_spans;
        int64_t last = min_i64(end - batch * groups, groups) * spans / most_spans;
        for (int64_t piece = first; piece < last; piece++) {
            int64_t index = batch * blocks + piece % blocks, span = piece / blocks;
            query_block queries = query_block_at(task, index);
            key_range own = query_block_spans(&queries);
            if (own.begin + span >= own.end)
                continue;
            query_block_read(&queries, task->workspace);
            query_block_attend(&queries, own.begin + span, kernels, task->workspace,
                               in_scratch(task, index, span, 0));
        }
    }
}

void attention_split_merge(const host_task *task, int64_t begin, int64_t end) {
    int64_t dim = task->problem->axes[ATTENTION_VALUE_DIM];
    partial *merged = task->workspace;
    for (int64_t index = begin; index < end; index++) {
        query_block queries = query_block_at(task, index);
        key_range spans = query_block_spans(&queries);
        for (int64_t query = 0; query < queries.count; query++) {
            partial_clear(merged, dim);
            for (int64_t span = 0; span < spans.end - spans.begin; span++)
                partial_merge(merged, in_scratch(task, index, span, query), dim);
            query_block_finish(&queries, query, merged);
        }
    }
}
