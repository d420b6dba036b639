#include "backends/metal/paging.h"
#include "ops/attention.h"

enum { THREADS = 4 * SIMD_WIDTH, WIDEST_HEAD = 512, WIDEST_SLICE = 256 };
enum { SHORTEST_CHUNK = 64, MOST_CHUNKS = 64 }; // as in chunks.mh

static int64_t query_count(const problem *problem) {
    return view_rows(&problem->views[ATTENTION_Q]);
}

static int64_t most_chunks(const problem *problem) {
    return min_i64(ceil_div(attention_most_keys(problem), SHORTEST_CHUNK), MOST_CHUNKS);
}

// A kernel that takes ATTENTION_PARAMETERS.
static dispatch *plan_attention(const problem *problem, plan *plan, const char *source,
                                const char *entry, int64_t groups, int threads) {
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    metal_dispatch_paged_operands(kernel, problem);
    for (int axis = 0; axis <= ATTENTION_VALUE_DIM; axis++)
        if (axis != ATTENTION_CTX && axis != ATTENTION_BATCH)
            dispatch_i32(kernel, problem->axes[axis]);
    dispatch_i32(kernel, (int64_t)problem->parameters[ATTENTION_POSITION]);
    dispatch_i32(kernel, attention_last_position(problem));
    dispatch_i32(kernel, (int64_t)problem->parameters[ATTENTION_WINDOW]);
    dispatch_i32(kernel, problem->parameters[ATTENTION_CAUSAL] != 0);
    dispatch_f32(kernel, attention_scale(problem));
    dispatch_f32(kernel, problem->parameters[ATTENTION_SOFTCAP]);
    dispatch_f32(kernel, problem->parameters[ATTENTION_VALUE_SCALE]);
    dispatch_i32(kernel, most_chunks(problem));
    int64_t lanes = next_power_of_two(ceil_div(attention_widest_head(problem), 8));
    dispatch_i32(kernel, clamp_i64(lanes, 8, SIMD_WIDTH));
    dispatch_clamp_flag(kernel);
    return kernel;
}

// For keys.mh.
static const char *define_cache(dispatch *kernel, const problem *problem) {
    const view *views = problem->views;
    dispatch_define(kernel, "CACHE_STORAGE", views[ATTENTION_KEY_CACHE].type);
    dispatch_define(kernel, "CACHE_IS_ALIGNED",
                    view_is_aligned(&views[ATTENTION_KEY_CACHE], 3, 16) &&
                        view_is_aligned(&views[ATTENTION_VALUE_CACHE], 3, 16));
    dispatch_define(kernel, "IS_PAGED", is_paged(problem));
    dispatch_define(kernel, "HAS_NEW_ROWS", views[ATTENTION_NEW_KEYS].rank > 0);
    return attention_widest_head(problem) > WIDEST_HEAD ? "takes heads of at most 512 values"
                                                        : NULL;
}

static bool goes_row_by_row(const problem *problem) {
    return problem->axes[ATTENTION_ROWS] <= ATTENTION_FEW_ROWS || problem->invariant;
}

static const char *plan_split_keys(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    const int64_t *axes = problem->axes;
    if (!goes_row_by_row(problem))
        return "takes at most 8 rows, unless invariant";
    int64_t sharing = axes[ATTENTION_HEADS] / axes[ATTENTION_KV_HEADS];
    int runs = attention_widest_head(problem) > 8 * SIMD_WIDTH ? 4 : 2; // of a head, in a lane
    int heads = sharing > 2 && runs == 2 ? 4 : 2;
    int64_t results = saturating_mul(query_count(problem), most_chunks(problem));
    int64_t result_bytes = 16 * (1 + ceil_div(axes[ATTENTION_VALUE_DIM], 4));
    plan->scratch_bytes = min_i64(saturating_mul(results, result_bytes), SIZE_LIMIT);

    dispatch *split =
        plan_attention(problem, plan, "attention/split_keys.metal", "attention_split_keys",
                       results / sharing * ceil_div(sharing, heads), THREADS);
    dispatch_define(split, "OWN_HEADS", heads);
    dispatch_define(split, "RUNS", runs);
    dispatch_scratch(split, 0);
    dispatch_scratch(plan_attention(problem, plan, "attention/merge_chunks.metal",
                                    "attention_merge_chunks", query_count(problem),
                                    runs * SIMD_WIDTH),
                     0);
    return define_cache(split, problem);
}

static int64_t padded_width(int64_t dim) {
    return round_up(dim, dim > 64 && dim <= 128 ? 32 : 64);
}

static const char *plan_fused(const problem *problem, const capabilities *device, plan *plan) {
    enum { ROWS = 32 };
    (void)device;
    const int64_t *axes = problem->axes;
    if (goes_row_by_row(problem))
        return "takes more than 8 rows, and is not invariant";
    int64_t slice = min_i64(padded_width(axes[ATTENTION_VALUE_DIM]), WIDEST_SLICE);
    int64_t row_tiles = is_ragged(problem)
                            ? axes[ATTENTION_ROWS] / ROWS + count_sequences(problem)
                            : axes[ATTENTION_BATCH] * ceil_div(axes[ATTENTION_ROWS], ROWS);
    int64_t tiles = row_tiles * axes[ATTENTION_HEADS] * ceil_div(axes[ATTENTION_VALUE_DIM], slice);
    dispatch *kernel =
        plan_attention(problem, plan, "attention/fused.metal", "attention_fused", tiles, THREADS);
    dispatch_define(kernel, "WIDTH", max_i64(padded_width(axes[ATTENTION_HEAD_DIM]), slice));
    dispatch_define(kernel, "SLICE", slice);
    return define_cache(kernel, problem);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    int64_t parts = ceil_div(problem->axes[ATTENTION_VALUE_DIM], 4 * SIMD_WIDTH);
    plan_attention(problem, plan, "attention/plain.metal", "attention_plain",
                   query_count(problem) * parts, SIMD_WIDTH);
    return NULL;
}

enum { ORDER_CHUNKS_BY_COUNT = ORDER_LOCAL, ORDER_TILES_ON_MATRICES, ORDER_TILES_OF_32 };

const variant metal_attention_variants[] = {
    {
        .name = "split_keys",
        .summary = "up to 8 rows, with the keys split across the GPU",
        .order = ORDER_CHUNKS_BY_COUNT,
        .plan = plan_split_keys,
    },
    {
        .name = "fused",
        .summary = "tiles of 32 rows on simdgroup_matrix, with no scores in memory",
        .order = ORDER_TILES_ON_MATRICES,
        .arithmetic = {.tensor_cores = true},
        .plan = plan_fused,
    },
    {
        .name = "plain",
        .summary = "one pass over the keys for each head",
        .order = ORDER_TILES_OF_32,
        .plan = plan_plain,
    },
    {0},
};
