// What the `fused` and `split` kernels share. Keys are taken in spans, and within those in tiles,
// both at fixed positions. Each span is summed by itself, and the spans are merged in order. So a
// row's bits depend neither on the rows beside it, nor on which thread took which span.
#pragma once

#include "backends/cpu/attention/attention.h"

enum { SPAN_KEYS = 256, TILE_KEYS = 32, BLOCK_QUERIES = 48, HEAD_STEP = 16, LONGEST_HEAD = 576 };

// Queries that have the same keys, so that a tile is decoded once for all of them. A sequence's
// queries of one key head are counted row by row.
typedef struct query_block {
    memory keys;
    int64_t first, count;
} query_block;

static inline int64_t blocks_in_memory(const problem *problem) {
    return ceil_div(problem->axes[ATTENTION_ROWS] * heads_in_group(problem), BLOCK_QUERIES);
}

// With ends each sequence may begin a block, so some have no queries.
static inline int64_t blocks_in_all(const problem *problem) {
    if (is_ragged(problem))
        return problem->axes[ATTENTION_KV_HEADS] *
               (blocks_in_memory(problem) + count_sequences(problem));
    return problem->axes[ATTENTION_BATCH] * problem->axes[ATTENTION_KV_HEADS] *
           blocks_in_memory(problem);
}

static inline int64_t query_block_row(const query_block *self, int64_t query) {
    return (self->first + query) / heads_in_group(self->keys.problem);
}

query_block query_block_at(const host_task *task, int64_t index);

// The head of q or out that belongs to one of the block's queries.
run query_block_head(const query_block *self, int operand, int64_t query);

// Every key that the block sees, and the spans that have them.
key_range query_block_keys(const query_block *self);
key_range query_block_spans(const query_block *self);

// Attention over some of a query's keys. Each weighs exp(score − largest).
typedef struct partial {
    float largest, total;
    float sums[]; // [value_dim]: of weight × value
} partial;

static inline int64_t partial_bytes(const problem *problem) {
    return (int64_t)sizeof(partial) + problem->axes[ATTENTION_VALUE_DIM] * (int64_t)sizeof(float);
}

static inline partial *partial_among(void *partials, int64_t dim, int64_t index) {
    return (partial *)((char *)partials +
                       index * (int64_t)(sizeof(partial) + (size_t)dim * sizeof(float)));
}

static inline partial *partial_at(const problem *problem, void *partials, int64_t index) {
    return partial_among(partials, problem->axes[ATTENTION_VALUE_DIM], index);
}

void partial_clear(partial *self, int64_t dim);
void partial_merge(partial *self, const partial *later, int64_t dim);
void partial_finish(partial *self, run out);

// Writes a query's results, from its partial over all its keys.
void query_block_finish(const query_block *self, int64_t query, partial *merged);

enum { PARTIAL_MOST_FLOATS = sizeof(partial) / sizeof(float) + LONGEST_HEAD };

typedef struct span_workspace {
    float queries[BLOCK_QUERIES * LONGEST_HEAD];
    float tile[TILE_KEYS * LONGEST_HEAD]; // of keys, then of values
    float of_span[BLOCK_QUERIES * PARTIAL_MOST_FLOATS], merged[BLOCK_QUERIES * PARTIAL_MOST_FLOATS];
} span_workspace;

void query_block_read(const query_block *self, span_workspace *workspace);

typedef struct tile_kernels tile_kernels; // see tile.h

// Gives each query of the block, once those have been read, its partial over one span.
void query_block_attend(const query_block *self, int64_t span, const tile_kernels *kernels,
                        span_workspace *workspace, void *partials);

// The most spans that a block can see, wherever a buffer says that its rows are.
static inline int64_t split_spans(const problem *problem) {
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t latest = problem->views[ATTENTION_POSITIONS].rank || is_paged(problem)
                         ? attention_last_position(problem)
                         : (int64_t)problem->parameters[ATTENTION_POSITION];
    int64_t keys = (window ? min_i64(latest, window - 1) : latest) + problem->axes[ATTENTION_ROWS];
    return ceil_div(keys, SPAN_KEYS) + (window > 0); // a window may begin inside a span
}

// How many partials the scratch has for each span of each block.
static inline int64_t split_queries(const problem *problem) {
    return min_i64(problem->axes[ATTENTION_ROWS] * heads_in_group(problem), BLOCK_QUERIES);
}

void attention_fused(const host_task *task, int64_t begin, int64_t end,
                     const tile_kernels *kernels);
void attention_split(const host_task *task, int64_t begin, int64_t end,
                     const tile_kernels *kernels);

host_kernel attention_split_merge;
host_kernel attention_fused_portable, attention_split_portable;
host_kernel attention_fused_simd, attention_split_simd;
