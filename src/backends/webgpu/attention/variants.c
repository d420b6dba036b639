#include "backends/webgpu/webgpu.h"
#include "formats/half.h"
#include "ops/attention.h"

// A refusal changes the order of summation, so it must not wait until the cache has grown.
static int64_t most_keys_when_grown(const problem *call) {
    problem grown = attention_fully_grown(call);
    return attention_most_keys(&grown);
}

static int64_t query_count(const problem *problem) {
    return view_rows(&problem->views[ATTENTION_Q]);
}

// As tile_at in sequence.wgsl counts them.
static int64_t count_tiles(const problem *problem, int64_t each, int64_t size) {
    int64_t count = problem->axes[ATTENTION_ROWS] * each;
    return is_ragged(problem) ? count / size + count_sequences(problem)
                              : problem->axes[ATTENTION_BATCH] * ceil_div(count, size);
}

// Scratch, and so a refusal, would depend on the other sequences. One kernel has none.
static bool needs_fused(const problem *problem) {
    return is_paged(problem) && problem->invariant;
}

// A kernel built on sequence.wgsl.
static dispatch *plan_sequences(const problem *problem, plan *plan, const char *source,
                                const char *entry, int64_t groups, int threads) {
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    webgpu_tensor(kernel, problem, ATTENTION_POSITIONS, 1);
    webgpu_tensor(kernel, problem, ATTENTION_LENGTHS, 1);
    webgpu_tensor(kernel, problem, ATTENTION_ENDS, 1);
    webgpu_number(kernel, "last_position", attention_last_position(problem));
    return kernel;
}

// What keys.wgsl needs besides.
static void pass_keys(dispatch *kernel, const problem *problem, int run) {
    for (int i = ATTENTION_Q; i <= ATTENTION_NEW_VALUES; i++)
        webgpu_tensor(kernel, problem, i, i <= ATTENTION_VALUE_CACHE ? run : 4);
    webgpu_tensor(kernel, problem, ATTENTION_MASK, 1);
    webgpu_tensor(kernel, problem, ATTENTION_PAGE_TABLE, 1);
    webgpu_number(kernel, "scale_bits", float_bits(attention_scale(problem)));
    dispatch_define(kernel, "CAPPED", problem->parameters[ATTENTION_SOFTCAP] > 0);
}

static bool may_saturate(const problem *problem) {
    return problem->views[ATTENTION_NEW_KEYS].rank &&
           problem->views[ATTENTION_KEY_CACHE].type != ASSAY_F32;
}

static bool keys_may_clamp(const problem *problem) {
    return may_saturate(problem) || is_paged(problem);
}

// What ending.wgsl needs, and `out`.
static void pass_ending(dispatch *kernel, const problem *problem) {
    webgpu_tensor(kernel, problem, ATTENTION_OUT, 4);
    webgpu_tensor(kernel, problem, ATTENTION_SINKS, 1);
    webgpu_tensor(kernel, problem, ATTENTION_LSE, 1);
    dispatch_define(kernel, "SCALED", problem->views[ATTENTION_VALUE_CACHE].type == ASSAY_F8_E4M3);
}

static int count_bindings(const dispatch *kernel) {
    int count = 0;
    for (int i = 0; i < kernel->argument_count; i++)
        count += kernel->arguments[i].kind != ARGUMENT_I32;
    return count;
}

// For the kernel that reads the keys, once it has its operands. Those may already be the 8 that
// WebGPU promises.
static void pass_flag(dispatch *kernel, const problem *problem, const capabilities *device,
                      plan *plan) {
    enum { THREADS = 64 };
    if (count_bindings(kernel) >= device->storage_bindings) {
        int64_t threads = may_saturate(problem) ? view_rows(&problem->views[ATTENTION_NEW_KEYS])
                          : is_paged(problem)   ? view_count(&problem->views[ATTENTION_PAGE_TABLE])
                                                : problem->axes[ATTENTION_BATCH];
        kernel = plan_sequences(problem, plan, "attention/flag.wgsl", "attention_flag",
                                ceil_div(threads, THREADS), THREADS);
        for (int i = ATTENTION_KEY_CACHE; i <= ATTENTION_NEW_VALUES && may_saturate(problem); i++)
            webgpu_tensor(kernel, problem, i, 4);
        webgpu_tensor(kernel, problem, ATTENTION_PAGE_TABLE, 1);
    }
    webgpu_clamp_flag(kernel);
}

// For a kernel that does it all.
static void pass_everything(dispatch *kernel, const problem *problem, const capabilities *device,
                            plan *plan) {
    pass_keys(kernel, problem, 4);
    pass_ending(kernel, problem);
    if (problem->views[ATTENTION_POSITIONS].rank || keys_may_clamp(problem))
        pass_flag(kernel, problem, device, plan);
}

// Where the keys are cut: see chunks.wgsl. It sets the order of the sums, so it follows from the
// cache's limit alone.
typedef struct key_cuts {
    int64_t chunk, longest_chunk;
    int per_doubling; // chunks; 0 if all have one length
    bool has_window;
} key_cuts;

enum { SHORTEST_CHUNK = 64, EVEN_CHUNKS = 64 };

// An invariant call has scratch for each chunk of a whole prefill, so its chunks lengthen sooner:
// there are then about EVEN_CHUNKS in a cache of 128K.
static key_cuts choose_cuts(const problem *problem, int64_t max_capacity) {
    int64_t whole = next_power_of_two(max_capacity);
    int64_t even = max_i64(whole / EVEN_CHUNKS, SHORTEST_CHUNK);
    bool has_window = problem->parameters[ATTENTION_WINDOW] > 0;
    if (problem->parameters[ATTENTION_MOSTLY_SHORT] == 0 || has_window || even == SHORTEST_CHUNK)
        return (key_cuts){.chunk = even, .longest_chunk = even, .has_window = has_window};
    int per_doubling = problem->invariant ? 8 : EVEN_CHUNKS / 2;
    return (key_cuts){.chunk = SHORTEST_CHUNK,
                      .longest_chunk = whole / 2 / per_doubling,
                      .per_doubling = per_doubling};
}

static int64_t count_chunks(key_cuts cuts, int64_t keys) {
    int64_t doublings = 0;
    while (cuts.per_doubling && keys > (2 * cuts.chunk * cuts.per_doubling) << doublings)
        doublings++;
    return ceil_div(keys, cuts.chunk << doublings) + doublings * cuts.per_doubling +
           cuts.has_window;
}

static void pass_chunks(dispatch *kernel, key_cuts cuts, int64_t chunks, int lanes) {
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "PER_DOUBLING", cuts.per_doubling);
    webgpu_scratch(kernel, "partial", 0, 4);
    webgpu_number(kernel, "chunk", cuts.chunk);
    webgpu_number(kernel, "chunks", chunks);
}

// Returns the scratch that one chunk of every query takes.
static int64_t plan_merge(const problem *problem, key_cuts cuts, int64_t chunks, int lanes,
                          plan *plan) {
    enum { THREADS = 128 };
    int64_t runs = ceil_div(problem->axes[ATTENTION_VALUE_DIM], 4);
    dispatch *merge =
        plan_sequences(problem, plan, "attention/merge_chunks.wgsl", "attention_merge_chunks",
                       ceil_div(query_count(problem) * runs, THREADS / lanes), THREADS);
    pass_chunks(merge, cuts, chunks, lanes);
    pass_ending(merge, problem);
    webgpu_clamp_flag(merge);
    return saturating_mul(query_count(problem), 16 * (1 + runs));
}

// With so few, tiles leave most of the GPU idle while each walks all the keys. Wide heads count for
// more, to keep the scratch small.
static bool has_few_queries(const problem *problem, const capabilities *device) {
    return query_count(problem) <=
           10L * device->compute_units / ceil_div(attention_widest_head(problem), 128);
}

static const char *plan_split_keys(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 128 };
    const int64_t *axes = problem->axes;
    int64_t dim = attention_widest_head(problem);
    int64_t max_capacity = attention_fully_grown(problem).axes[ATTENTION_CAPACITY];
    if (axes[ATTENTION_HEAD_DIM] % 8 || axes[ATTENTION_VALUE_DIM] % 8 || dim > 4 * THREADS)
        return "takes heads of a multiple of 8 values, up to 512";
    if (axes[ATTENTION_ROWS] > ATTENTION_FEW_ROWS && !problem->invariant &&
        !has_few_queries(problem, device))
        return "takes at most 8 rows, unless invariant or too few for tiles to fill the GPU";
    if (needs_fused(problem))
        return "is not invariant with a page_table";
    key_cuts cuts = choose_cuts(problem, max_capacity);
    int lanes = (int)max_i64(next_power_of_two(dim / 8), 8);

    int64_t chunks = count_chunks(cuts, attention_most_keys(problem));
    int64_t most_chunks = count_chunks(cuts, most_keys_when_grown(problem));
    int64_t sharing = axes[ATTENTION_HEADS] / axes[ATTENTION_KV_HEADS];
    // Heads that share a workgroup share its loads, but lengthen it. That pays once the GPU is
    // full.
    bool is_full = saturating_mul(query_count(problem), attention_most_keys(problem)) >
                   640L * device->compute_units;
    int64_t parts = ceil_div(sharing, is_full ? 4 : 1), heads = ceil_div(sharing, parts);
    int64_t results = saturating_mul(query_count(problem), chunks);
    dispatch *split = plan_sequences(problem, plan, "attention/split_keys.wgsl",
                                     "attention_split_keys", results / sharing * parts, THREADS);
    pass_keys(split, problem, 8);
    pass_chunks(split, cuts, chunks, lanes);
    dispatch_define(split, "HEADS", heads);
    dispatch_define(split, "KEYS", 4);
    if (keys_may_clamp(problem))
        pass_flag(split, problem, device, plan);

    int64_t chunk_bytes = plan_merge(problem, cuts, chunks, max_capacity > 512 ? 32 : 4, plan);
    plan->scratch_bytes = min_i64(saturating_mul(chunk_bytes, most_chunks), SIZE_LIMIT);
    const char *refusal =
        webgpu_refusal(problem, device, plan, max_i64(cuts.longest_chunk, most_chunks) / 4 + 256);
    plan->scratch_bytes = min_i64(saturating_mul(chunk_bytes, chunks), SIZE_LIMIT);
    return refusal;
}

static const char *plan_register_tiles(const problem *problem, const capabilities *device,
                                       plan *plan) {
    enum { QUERIES = 64, KEYS = 128, STEPS = 16 };
    const int64_t *axes = problem->axes;
    int64_t dim = axes[ATTENTION_HEAD_DIM], value_dim = axes[ATTENTION_VALUE_DIM];
    int64_t queries = axes[ATTENTION_ROWS] * (axes[ATTENTION_HEADS] / axes[ATTENTION_KV_HEADS]);
    if (!device->many_registers)
        return "needs a GPU that is known to have registers for 128 sums";
    if (dim % STEPS || value_dim % STEPS)
        return "takes heads of a multiple of 16 values";
    if (queries < QUERIES || axes[ATTENTION_ROWS] <= ATTENTION_FEW_ROWS || problem->invariant)
        return "takes more than 8 rows and 64 queries for each KV head, and is not invariant";
    int runs = value_dim > 64 ? 2 : 1;
    int64_t tiles = count_tiles(problem, queries / axes[ATTENTION_ROWS], QUERIES) *
                    axes[ATTENTION_KV_HEADS] * ceil_div(value_dim, 64 * runs);
    dispatch *kernel = plan_sequences(problem, plan, "attention/register_tiles.wgsl",
                                      "attention_register_tiles", tiles, 128);
    dispatch_define(kernel, "RUNS", runs);
    pass_everything(kernel, problem, device, plan);
    return webgpu_refusal(problem, device, plan,
                          (most_keys_when_grown(problem) / KEYS + 2) * (dim + KEYS) * 9 / 8 + 256);
}

static const char *plan_fused(const problem *problem, const capabilities *device, plan *plan) {
    const int64_t *axes = problem->axes;
    int64_t dim = axes[ATTENTION_HEAD_DIM], value_dim = axes[ATTENTION_VALUE_DIM];
    if (dim < 16)
        return "would leave its tiles all but empty";
    if (needs_fused(problem) && problem->views[ATTENTION_SINKS].rank &&
        problem->views[ATTENTION_LSE].rank && device->storage_bindings <= 8)
        return "would have no binding left for ends";
    int runs = value_dim > 64 ? 4 : 2;
    int64_t tiles =
        count_tiles(problem, 1, 32) * axes[ATTENTION_HEADS] * ceil_div(value_dim, 32 * runs);
    dispatch *kernel =
        plan_sequences(problem, plan, "attention/fused.wgsl", "attention_fused", tiles, 64);
    dispatch_define(kernel, "RUNS", runs);
    dispatch_define(kernel, "KEYS", 4);
    pass_everything(kernel, problem, device, plan);
    return webgpu_refusal(problem, device, plan,
                          (most_keys_when_grown(problem) / 32 + 4) * (36 + 10 * ceil_div(dim, 32)));
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    int64_t dim = problem->axes[ATTENTION_HEAD_DIM];
    int threads = dim > 16 ? 64 : 8;
    dispatch *kernel = plan_sequences(
        problem, plan, "attention/plain.wgsl", "attention_plain",
        query_count(problem) * ceil_div(problem->axes[ATTENTION_VALUE_DIM], 4 * threads), threads);
    int operands = 0;
    FOR_EACH (i, problem->op->operands)
        operands += problem->views[i].rank > 0;
    operands += needs_fused(problem) && !is_ragged(problem); // the same kernel with ends or without
    dispatch_define(kernel, "ONE_CHUNK", operands > device->storage_bindings);
    if (operands > device->storage_bindings) {
        const key_cuts uncut = {.chunk = INT32_MAX};
        pass_keys(kernel, problem, 4);
        pass_chunks(kernel, uncut, 1, threads);
        if (keys_may_clamp(problem))
            pass_flag(kernel, problem, device, plan);
        plan->scratch_bytes = min_i64(plan_merge(problem, uncut, 1, 4, plan), SIZE_LIMIT);
    } else {
        pass_everything(kernel, problem, device, plan);
    }
    return webgpu_refusal(problem, device, plan,
                          (attention_most_keys(problem) / threads + 2) * (threads + dim / 4 + 4));
}

enum {
    ORDER_CHUNKS_INTERLEAVED_TEAMS = ORDER_LOCAL,
    ORDER_TILES_OF_128,
    ORDER_TILES_OF_32,
};

const variant webgpu_attention_variants[] = {
    {
        .name = "split_keys",
        .summary = "a few rows, with the keys split across the GPU",
        .order = ORDER_CHUNKS_INTERLEAVED_TEAMS,
        .plan = plan_split_keys,
    },
    {
        .name = "register_tiles",
        .summary = "tiles of 64 queries by 128 keys, 8 by 8 in each thread's registers",
        .order = ORDER_TILES_OF_128,
        .plan = plan_register_tiles,
    },
    {
        .name = "fused",
        .summary = "tiles of 32 rows by 32 keys, with no scores in memory",
        .order = ORDER_TILES_OF_32,
        .plan = plan_fused,
    },
    {
        .name = "plain",
        .summary = "one pass over the keys for each head",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
    },
    {0},
};
