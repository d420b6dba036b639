// What stream.cu leaves for join_streams.cu. Worker w has KV head w mod KV_HEADS of share
// w / KV_HEADS.
#pragma once

#include "attention/sequence.cuh"

struct alignas(16) stream_result {
    float sums[VALUE_DIM];
    softmax_state state;
};

// A share can cut two runs of keys: its first may have begun before it, and its last may go on.
struct worker_results {
    stream_result continued[QUERIES], begun[QUERIES];
};

// The run that a worker began and did not end. The next `parts` − 1 shares continue it.
struct alignas(16) open_run {
    int batch, first_query, queries, parts; // `queries` is 0 if there is none
};

#define STREAM_PARAMETERS                                                                          \
    ATTENTION_PARAMETERS, open_run *open_runs, worker_results *results, int shares
