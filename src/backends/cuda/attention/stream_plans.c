// Plans for few rows of many sequences in pages: see stream.cu.
#include "backends/cuda/attention/plans.h"

typedef struct stream_shape {
    int keys, queries; // in a tile, and in a chunk
    int warps, stages; // in a block, and in a warp's ring
    int stage_bytes;
} stream_shape;

static int64_t row_bytes(const problem *problem, int cache) {
    return round_up(format_bytes(problem->views[cache].type, problem->views[cache].shape[3]), 128);
}

// Of the sequences that the stream takes.
static int64_t most_queries(const problem *problem) {
    return min_i64(problem->axes[ATTENTION_ROWS], ATTENTION_FEW_ROWS) *
           (problem->axes[ATTENTION_HEADS] / problem->axes[ATTENTION_KV_HEADS]);
}

// Most sequences of a ragged call that have few rows have one.
static int64_t usual_queries(const problem *problem) {
    return is_ragged(problem) ? problem->axes[ATTENTION_HEADS] / problem->axes[ATTENTION_KV_HEADS]
                              : most_queries(problem);
}

static stream_shape choose_shape(const problem *problem, const capabilities *device) {
    enum { COUNTING_BYTES = 2 * KIB };
    int64_t key_bytes =
        row_bytes(problem, ATTENTION_KEY_CACHE) + row_bytes(problem, ATTENTION_VALUE_CACHE);
    stream_shape shape = {
        .keys = key_bytes <= 256 ? 32 : 16,
        .queries = usual_queries(problem) > 8 && attention_widest_head(problem) <= 128 ? 16 : 8,
        .warps = 8,
        .stages = 2};
    shape.stage_bytes = shape.keys * (int)key_bytes;
    while (shape.warps > 1 &&
           shape.warps * shape.stages * shape.stage_bytes + COUNTING_BYTES > device->shared_bytes)
        shape.warps /= 2;
    return shape;
}

const char *cuda_refuse_stream(const problem *problem, const capabilities *device) {
    if (!is_paged(problem) || problem->invariant)
        return "needs a page_table, and is not invariant";
    if (cuda_suits_resident(problem, device))
        return "leaves a lone row to a kernel that can be resident";
    const char *refusal = cuda_refuse_halves(problem);
    if (refusal)
        return refusal;
    stream_shape shape = choose_shape(problem, device);
    int64_t runs = count_sequences(problem) * ceil_div(most_queries(problem), shape.queries);
    return saturating_mul(runs, problem->axes[ATTENTION_CAPACITY] / shape.keys + 2) > INT32_MAX
               ? "counts tiles of keys in 31 bits"
               : NULL;
}

static void add_arguments(dispatch *kernel, stream_shape shape, int64_t runs_at, int64_t results_at,
                          int64_t shares) {
    dispatch_define(kernel, "QUERIES", shape.queries);
    dispatch_scratch(kernel, runs_at);
    dispatch_scratch(kernel, results_at);
    dispatch_i32(kernel, shares);
}

void cuda_add_stream(const problem *problem, const capabilities *device, plan *plan) {
    enum { OPEN_RUN_BYTES = 16, JOINING_WARPS = 8 };
    stream_shape shape = choose_shape(problem, device);
    int64_t kv_heads = problem->axes[ATTENTION_KV_HEADS];
    int64_t shares = max_i64((int64_t)device->compute_units * shape.warps / kv_heads, 1);
    int64_t workers = shares * kv_heads;
    int64_t result_bytes = (problem->axes[ATTENTION_VALUE_DIM] + 4) * (int64_t)sizeof(float);
    int64_t runs_at = round_up(plan->scratch_bytes, SCRATCH_ALIGNMENT);
    int64_t results_at = runs_at + round_up(workers * OPEN_RUN_BYTES, SCRATCH_ALIGNMENT);
    plan->scratch_bytes = results_at + workers * 2 * shape.queries * result_bytes;

    dispatch *stream = cuda_plan_attention(problem, plan, "attention/stream.cu", "attention_stream",
                                           1, shape.warps * WARP);
    stream->groups = ceil_div(workers, shape.warps);
    stream->shared_bytes = shape.warps * shape.stages * shape.stage_bytes;
    dispatch_define(stream, "KEYS", shape.keys);
    dispatch_define(stream, "STAGES", shape.stages);
    add_arguments(stream, shape, runs_at, results_at, shares);
    dispatch_i32(stream, ATTENTION_FEW_ROWS);

    dispatch *join = cuda_plan_attention(problem, plan, "attention/join_streams.cu",
                                         "attention_join_streams", 1, JOINING_WARPS * WARP);
    int64_t joined = min_i64(usual_queries(problem), shape.queries);
    join->groups = ceil_div(round_up(shares, joined) * kv_heads, JOINING_WARPS);
    dispatch_define(join, "JOINED", joined);
    add_arguments(join, shape, runs_at, results_at, shares);
}

const char *cuda_plan_stream(const problem *problem, const capabilities *device, plan *plan) {
    const char *refusal = cuda_refuse_stream(problem, device);
    if (refusal)
        return refusal;
    if (problem->axes[ATTENTION_ROWS] > ATTENTION_FEW_ROWS)
        return "takes at most 8 rows";
    if (count_sequences(problem) == 1 && problem->views[ATTENTION_KEY_CACHE].type != ASSAY_F8_E4M3)
        return "takes more than one sequence, or a cache of f8_e4m3";
    cuda_add_stream(problem, device, plan);
    return NULL;
}
