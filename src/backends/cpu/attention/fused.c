// Idea:   a block of queries goes through its keys a tile at a time, while the tile is in the
//         cache. No score outlives its tile.
// Split:  a group is one block: up to 48 queries that share a key head.
// Limits: heads are multiples of 16 values, up to 576.
#include "backends/cpu/attention/spans.h"

void attention_fused(const host_task *task, int64_t begin, int64_t end,
                     const tile_kernels *kernels) {
    const problem *problem = task->problem;
    span_workspace *workspace = task->workspace;
    int64_t dim = problem->axes[ATTENTION_VALUE_DIM];
    for (int64_t group = begin; group < end; group++) {
        query_block queries = query_block_at(task, group);
        if (queries.count == 0)
            continue;
        query_block_read(&queries, workspace);
        for (int64_t i = 0; i < queries.count; i++)
            partial_clear(partial_at(problem, workspace->merged, i), dim);
        key_range spans = query_block_spans(&queries);
        for (int64_t span = spans.begin; span < spans.end; span++) {
            query_block_attend(&queries, span, kernels, workspace, workspace->of_span);
            for (int64_t i = 0; i < queries.count; i++)
                partial_merge(partial_at(problem, workspace->merged, i),
                              partial_at(problem, workspace->of_span, i), dim);
        }
        for (int64_t i = 0; i < queries.count; i++)
            query_block_finish(&queries, i, partial_at(problem, workspace->merged, i));
    }
}
