// What the plans of attention share.
#pragma once

#include "backends/cuda/paging.h"
#include "ops/attention.h"

enum { WIDEST_TUNED_HEAD = 576 };
enum { WIDEST_IN_REGISTERS = 256 }; // the columns whose sums one warp can keep

enum { MOST_SPLITS = 64 };

// A kernel that takes ATTENTION_PARAMETERS.
dispatch *cuda_plan_attention(const problem *problem, plan *plan, const char *source,
                              const char *entry, int64_t groups_in_sequence, int threads);

// Why the tensor cores cannot take this cache; NULL if they can.
const char *cuda_refuse_halves(const problem *problem);

static inline int64_t queries_in_sequence(const problem *problem) {
    return problem->axes[ATTENTION_ROWS] * problem->axes[ATTENTION_HEADS];
}

// The (row, head) pairs that share a KV head.
static inline int64_t queries_in_group(const problem *problem) {
    return queries_in_sequence(problem) / problem->axes[ATTENTION_KV_HEADS];
}

// stream_plans.c
planner cuda_plan_stream;
const char *cuda_refuse_stream(const problem *problem, const capabilities *device);
// For those of a call's sequences that have few rows.
void cuda_add_stream(const problem *problem, const capabilities *device, plan *plan);

// By a lone row.
static inline int64_t cuda_most_keys_seen(const problem *problem) {
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    return min_i64(window ? window : INT64_MAX, problem->axes[ATTENTION_CAPACITY]);
}

// Whether those keys and their values, of 16 bits, take more than so many bytes.
static inline bool cuda_cache_exceeds(const problem *problem, int64_t bytes) {
    int64_t slot_bytes = 4 * problem->axes[ATTENTION_KV_HEADS] * problem->axes[ATTENTION_HEAD_DIM];
    return cuda_most_keys_seen(problem) > bytes / slot_bytes;
}

enum { SHORT_CACHE_BYTES = 8 * MIB };

// Whether a resident kernel can take the call, and whether that then pays.
bool cuda_suits_resident(const problem *problem, const capabilities *device);

// tile_plans.c
int64_t cuda_count_spans(const problem *problem); // the most that its rows can see between them
planner cuda_plan_warpgroup_tiles, cuda_plan_warp_tiles;
