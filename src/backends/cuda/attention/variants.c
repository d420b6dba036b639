#include "backends/cuda/attention/plans.h"

// For many sequences: a turn of more keys, or fewer splits, would leave a long sequence among short
// ones to too few blocks.
enum { LONGEST_TURN = 512, FEWEST_SPLITS = 8, BLOCKS_FOR_EACH_UNIT = 16 };

dispatch *cuda_plan_attention(const problem *problem, plan *plan, const char *source,
                              const char *entry, int64_t groups_in_sequence, int threads) {
    const int64_t *axes = problem->axes;
    const double *parameters = problem->parameters;
    dispatch *kernel =
        plan_gpu_kernel(plan, source, entry, axes[ATTENTION_BATCH] * groups_in_sequence, threads);
    dispatch_define(kernel, "HEADS", axes[ATTENTION_HEADS]);
    dispatch_define(kernel, "KV_HEADS", axes[ATTENTION_KV_HEADS]);
    dispatch_define(kernel, "HEAD_DIM", axes[ATTENTION_HEAD_DIM]);
    dispatch_define(kernel, "VALUE_DIM", axes[ATTENTION_VALUE_DIM]);
    dispatch_define(kernel, "CAPPED", parameters[ATTENTION_SOFTCAP] > 0);
    cuda_dispatch_paged_operands(kernel, problem);
    dispatch_i32(kernel, axes[ATTENTION_ROWS]);
    dispatch_i32(kernel, axes[ATTENTION_CAPACITY]);
    dispatch_i32(kernel, (int64_t)parameters[ATTENTION_POSITION]);
    dispatch_i32(kernel, attention_last_position(problem));
    dispatch_i32(kernel, (int64_t)parameters[ATTENTION_WINDOW]);
    dispatch_i32(kernel, parameters[ATTENTION_CAUSAL] != 0);
    dispatch_f32(kernel, attention_scale(problem));
    dispatch_f32(kernel, parameters[ATTENTION_SOFTCAP]);
    dispatch_f32(kernel, parameters[ATTENTION_VALUE_SCALE]);
    dispatch_i32(kernel, cuda_indices_are_settled(problem));
    dispatch_clamp_flag(kernel);
    return kernel;
}

// Kernels with no schedule take each row of a ragged call as a sequence of its own.
static problem with_rows_apart(const problem *call) {
    problem apart = *call;
    if (is_ragged(call)) {
        apart.axes[ATTENTION_BATCH] = call->axes[ATTENTION_ROWS];
        apart.axes[ATTENTION_ROWS] = 1;
    }
    return apart;
}

static int padded_dim(int64_t dim) {
    return (int)(dim > WIDEST_IN_REGISTERS ? round_up(dim, 128)
                                           : max_i64(next_power_of_two(dim), 64));
}

const char *cuda_refuse_halves(const problem *problem) {
    const view *keys = &problem->views[ATTENTION_KEY_CACHE],
               *values = &problem->views[ATTENTION_VALUE_CACHE];
    if (keys->type == ASSAY_F32 || !view_is_aligned(keys, 3, 16) || !view_is_aligned(values, 3, 16))
        return "needs an aligned 16-bit or f8 cache";
    bool are_whole = keys->shape[3] % 16 == 0 && values->shape[3] % 16 == 0;
    return are_whole && attention_widest_head(problem) <= WIDEST_TUNED_HEAD
               ? NULL
               : "takes heads of a multiple of 16 values, up to 576";
}

// A resident block keeps up with a long cache only if it has as many loads in flight as the blocks
// of a launch. For other heads a launch has two blocks on each multiprocessor, and for an invariant
// call it fetches tiles ahead.
bool cuda_suits_resident(const problem *problem, const capabilities *device) {
    const int64_t *axes = problem->axes;
    int64_t dim = axes[ATTENTION_HEAD_DIM];
    bool keeps_up = !problem->invariant && round_up(dim, 64) % 128 == 0;
    return device->architecture == 90 && axes[ATTENTION_BATCH] * axes[ATTENTION_ROWS] == 1 &&
           !is_ragged(problem) && format_bytes(problem->views[ATTENTION_KEY_CACHE].type, 1) == 2 &&
           dim == axes[ATTENTION_VALUE_DIM] &&
           (dim <= WIDEST_IN_REGISTERS || dim == 2L * WIDEST_IN_REGISTERS) &&
           (keeps_up ||
            !cuda_cache_exceeds(problem, (problem->invariant ? 4L : 1L) * SHORT_CACHE_BYTES));
}

// ---- Keys split across the device ----

typedef struct split_shape {
    const char *source, *entry;
    int dim; // of a head, with padding
    int threads, workers;
    int tile;     // keys that a block takes at a time
    int queries;  // in a block
    int per_unit; // blocks that a multiprocessor should get
} split_shape;

typedef struct split_cuts {
    int splits, turn;
} split_cuts;

// Among up to 8 rows, and in an invariant call, a sequence has the bits that it would have alone.
static bool has_many_sequences(const problem *problem) {
    return problem->axes[ATTENTION_BATCH] > ATTENTION_FEW_ROWS && !problem->invariant;
}

// The cuts set the order of the sum, so they follow from the cache, never from the rows.
static split_cuts choose_cuts(const problem *problem, const capabilities *device,
                              const split_shape *shape) {
    enum { INVARIANT_SPLITS = 4, ROWS_THAT_FILL = 256 };
    if (is_paged(problem) && problem->invariant) // whatever the width of the page table
        return (split_cuts){.splits = INVARIANT_SPLITS, .turn = 1};
    if (is_ragged(problem) && problem->axes[ATTENTION_BATCH] > ROWS_THAT_FILL)
        return (split_cuts){.splits = 1, .turn = 1};
    int64_t window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t keys = attention_fully_grown(problem).axes[ATTENTION_CAPACITY], turn = 1;
    if (window > 0)
        keys = min_i64(keys, window);
    int64_t wanted = shape->per_unit * device->compute_units / problem->axes[ATTENTION_KV_HEADS];
    if (has_many_sequences(problem)) {
        int64_t heads = problem->axes[ATTENTION_BATCH] * problem->axes[ATTENTION_KV_HEADS];
        turn = ceil_div(min_i64(next_power_of_two(heads + 1), LONGEST_TURN), shape->tile);
        wanted = max_i64(BLOCKS_FOR_EACH_UNIT * device->compute_units / heads, FEWEST_SPLITS);
    }
    return (split_cuts){.splits = (int)clamp_i64(
                            min_i64(wanted, ceil_div(keys, turn * shape->tile)), 1, MOST_SPLITS),
                        .turn = (int)turn};
}

static const char *plan_split(const problem *problem, const capabilities *device, split_shape shape,
                              plan *plan) {
    const int64_t *axes = problem->axes;
    if (axes[ATTENTION_ROWS] > ATTENTION_FEW_ROWS && !problem->invariant)
        return "takes at most 8 rows, unless invariant";
    if (queries_in_sequence(problem) > INT32_MAX / 2)
        return "takes up to 2^30 rows × heads";
    split_cuts cuts = choose_cuts(problem, device, &shape);
    int dim = shape.dim, splits = cuts.splits;
    int64_t chunks = ceil_div(queries_in_group(problem), shape.queries);
    dispatch *split =
        cuda_plan_attention(problem, plan, shape.source, shape.entry,
                            chunks * splits * axes[ATTENTION_KV_HEADS], shape.threads);
    dispatch_define(split, "DIM", dim);
    dispatch_define(split, "KEYS", shape.tile / shape.workers);
    dispatch_define(split, "PARTS", max_i64(shape.threads / shape.workers / WARP, 1));
    dispatch_define(split, "QUERIES", shape.queries);
    dispatch_define(split, "RESIDENT", shape.per_unit);
    split->shared_bytes = shape.workers * shape.queries * (dim + 2) * (int)sizeof(float);
    if (splits > 1)
        cuda_plan_attention(problem, plan, "attention/combine.cu", "attention_combine",
                            queries_in_sequence(problem), dim);

    int64_t results =
        splits > 1 ? axes[ATTENTION_BATCH] * queries_in_sequence(problem) * splits : 0;
    plan->scratch_bytes = max_i64(results * (dim + 2) * (int64_t)sizeof(float), 16);
    for (int i = 0; i < plan->dispatch_count; i++) {
        dispatch_define(&plan->dispatches[i], "SPLITS", splits);
        dispatch_define(&plan->dispatches[i], "TURN", cuts.turn);
        dispatch_scratch(&plan->dispatches[i], 0);
        dispatch_scratch(&plan->dispatches[i], results * dim * (int64_t)sizeof(float));
    }
    return NULL;
}

static const char *plan_split_mma(const problem *call, const capabilities *device, plan *plan) {
    const struct problem apart = with_rows_apart(call), *problem = &apart;
    const char *refusal = cuda_refuse_halves(problem);
    if (refusal)
        return refusal;
    int dim = (int)round_up(attention_widest_head(problem), 64);
    if (dim > WIDEST_IN_REGISTERS) // two workers, with a warp for each 128 columns
        return plan_split(problem, device,
                          (split_shape){"attention/split_mma.cu", "attention_split_mma",
                                        padded_dim(dim),
                                        .threads = 2 * padded_dim(dim) / 128 * WARP, .workers = 2,
                                        .tile = 32, .queries = 8, .per_unit = 1},
                          plan);
    // A multiprocessor gets enough warps to have 64 KiB of loads in flight.
    int warps = dim > 128 ? 4 : 8, per_unit = dim == 128 ? 1 : 2;
    int queries = queries_in_group(problem) > 8 && dim <= 128 ? 16 : 8;
    if (has_many_sequences(problem) && dim <= 128) { // smaller blocks hide each other's ends
        warps = 4;
        per_unit = (dim == 64 ? 4 : 3) - (queries > 8);
    }
    int parts = 1; // warps to a worker
    if (dim == 256 && !has_many_sequences(problem)) {
        parts = 2;
        per_unit = 1;
    }
    return plan_split(problem, device,
                      (split_shape){"attention/split_mma.cu", "attention_split_mma", dim,
                                    parts * warps * WARP, warps, 16 * warps, queries, per_unit},
                      plan);
}

static const char *plan_split_fma(const problem *call, const capabilities *device, plan *plan) {
    const struct problem apart = with_rows_apart(call), *problem = &apart;
    if (attention_widest_head(problem) > WIDEST_TUNED_HEAD)
        return "takes heads of up to 576 values";
    enum { THREADS = 128 };
    int dim = padded_dim(attention_widest_head(problem));
    int workers = THREADS / (int)min_i64(dim / 8, WARP);
    int held = dim > WIDEST_IN_REGISTERS ? 2 : 4; // keys, and queries, in a worker's registers
    int queries = (int)min_i64(next_power_of_two(queries_in_group(problem)), held);
    return plan_split(problem, device,
                      (split_shape){"attention/split_fma.cu", "attention_split_fma", dim, THREADS,
                                    workers, held * workers, queries, 3},
                      plan);
}

// ---- The others ----

enum { FUSED_TILE = 64 };

static int fused_shared_bytes(int dim, int slice) {
    return FUSED_TILE * ((dim + 4) + (slice + 4) + (FUSED_TILE + 4)) * (int)sizeof(float);
}

static const char *plan_fused(const problem *problem, const capabilities *device, plan *plan) {
    if (attention_widest_head(problem) > WIDEST_TUNED_HEAD)
        return "takes heads of up to 576 values";
    if (problem->axes[ATTENTION_ROWS] <= ATTENTION_FEW_ROWS || problem->invariant)
        return "takes more than 8 rows, and is not invariant";
    if (is_ragged(problem))
        return "takes no ends";
    int dim = padded_dim(problem->axes[ATTENTION_HEAD_DIM]);
    int value_dim = padded_dim(problem->axes[ATTENTION_VALUE_DIM]), slice = WIDEST_IN_REGISTERS;
    while (slice > 64 && (dim % slice || value_dim % slice ||
                          fused_shared_bytes(dim, slice) > device->shared_bytes))
        slice /= 2;
    int query_width = fused_shared_bytes(dim, slice) > device->shared_bytes ? slice : dim;
    dispatch *kernel = cuda_plan_attention(
        problem, plan, "attention/fused.cu", "attention_fused",
        ceil_div(problem->axes[ATTENTION_ROWS], FUSED_TILE) * problem->axes[ATTENTION_HEADS], 256);
    dispatch_define(kernel, "KEY_WIDTH", dim);
    dispatch_define(kernel, "VALUE_WIDTH", value_dim);
    dispatch_define(kernel, "SLICE", slice);
    dispatch_define(kernel, "QUERY_WIDTH", query_width);
    kernel->shared_bytes = fused_shared_bytes(query_width, slice);
    return NULL;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    struct problem apart = with_rows_apart(problem);
    cuda_plan_attention(&apart, plan, "attention/plain.cu", "attention_plain",
                        queries_in_sequence(&apart), 64);
    return NULL;
}

// The tensor cores take q and the softmax's weights in the cache's type, or in f16 if that is f8.
// So each of their kernels is two variants, with an error bound each.
#define PLANNER_FOR(cache, is_bf16, types, name, general)                                          \
    static const char *plan_##name##_##cache(const problem *problem, const capabilities *device,   \
                                             plan *plan) {                                         \
        return (problem->views[ATTENTION_KEY_CACHE].type == ASSAY_BF16) == (is_bf16)               \
                   ? general(problem, device, plan)                                                \
                   : "needs a cache of " types;                                                    \
    }
#define PLANNERS(name, general)                                                                    \
    PLANNER_FOR(f16, false, "f16 or f8_e4m3", name, general)                                       \
    PLANNER_FOR(bf16, true, "bf16", name, general)

PLANNERS(warpgroup_tiles, cuda_plan_warpgroup_tiles)
PLANNERS(warp_tiles, cuda_plan_warp_tiles)
PLANNERS(stream, cuda_plan_stream)
PLANNERS(split_mma, plan_split_mma)

#define ROUNDS_TO_F16                                                                              \
    { .activation_roundoff = 0x1p-11, .tensor_cores = true }
#define ROUNDS_TO_BF16                                                                             \
    { .activation_roundoff = 0x1p-8, .tensor_cores = true }

enum {
    ORDER_WGMMA_SPANS = ORDER_LOCAL,
    ORDER_MMA_SPANS,
    ORDER_MMA_SHARES,
    ORDER_MMA_INTERLEAVED_TILES,
    ORDER_INTERLEAVED_TILES,
    ORDER_SEQUENTIAL_TILES,
};

// The tiles come first so that an invariant call gets them however few its rows.
const variant cuda_attention_variants[] = {
    {
        .name = "warpgroup_tiles",
        .summary = "many rows over f16 or f8, on Hopper's wgmma and TMA",
        .order = ORDER_WGMMA_SPANS,
        .arithmetic = ROUNDS_TO_F16,
        .plan = plan_warpgroup_tiles_f16,
    },
    {
        .name = "warpgroup_tiles_bf16",
        .summary = "warpgroup_tiles over a bf16 cache",
        .order = ORDER_WGMMA_SPANS,
        .arithmetic = ROUNDS_TO_BF16,
        .plan = plan_warpgroup_tiles_bf16,
    },
    {
        .name = "warp_tiles",
        .summary = "many rows over f16 or f8, on mma.sync and cp.async",
        .order = ORDER_MMA_SPANS,
        .arithmetic = ROUNDS_TO_F16,
        .plan = plan_warp_tiles_f16,
    },
    {
        .name = "warp_tiles_bf16",
        .summary = "warp_tiles over a bf16 cache",
        .order = ORDER_MMA_SPANS,
        .arithmetic = ROUNDS_TO_BF16,
        .plan = plan_warp_tiles_bf16,
    },
    {
        .name = "stream",
        .summary = "up to 8 rows of each sequence, over pages of f16 or f8, cut into equal shares",
        .order = ORDER_MMA_SHARES,
        .arithmetic = ROUNDS_TO_F16,
        .plan = plan_stream_f16,
    },
    {
        .name = "stream_bf16",
        .summary = "stream over a bf16 cache",
        .order = ORDER_MMA_SHARES,
        .arithmetic = ROUNDS_TO_BF16,
        .plan = plan_stream_bf16,
    },
    {
        .name = "split_mma",
        .summary = "up to 8 rows over f16 or f8, keys split across the device, on tensor cores",
        .order = ORDER_MMA_INTERLEAVED_TILES,
        .arithmetic = ROUNDS_TO_F16,
        .plan = plan_split_mma_f16,
    },
    {
        .name = "split_mma_bf16",
        .summary = "split_mma over a bf16 cache",
        .order = ORDER_MMA_INTERLEAVED_TILES,
        .arithmetic = ROUNDS_TO_BF16,
        .plan = plan_split_mma_bf16,
    },
    {
        .name = "split_fma",
        .summary = "up to 8 rows, keys split across the device",
        .order = ORDER_INTERLEAVED_TILES,
        .plan = plan_split_fma,
    },
    {
        .name = "fused",
        .summary = "many rows, in tiles of 64 rows by 64 keys",
        .order = ORDER_SEQUENTIAL_TILES,
        .plan = plan_fused,
    },
    {
        .name = "plain",
        .summary = "one pass for each head of each row",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
    },
    {0},
};
