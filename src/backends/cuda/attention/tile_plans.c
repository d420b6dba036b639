// Plans for attention in tiles on tensor cores: see tiles.cuh and spans.cuh.
#include "backends/cuda/attention/plans.h"

// Shorter spans would speed up an invariant decode step, and slow down its prefill.
enum { SPAN = 1024 };

#define MOST_SCRATCH_BYTES (256 * MIB)

typedef struct tile_shape {
    const char *source, *entry;
    int queries, keys, threads;
} tile_shape;

int64_t cuda_count_spans(const problem *problem) {
    int64_t rows = problem->axes[ATTENTION_ROWS],
            window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t keys =
        problem->axes[ATTENTION_CAPACITY] + (problem->views[ATTENTION_NEW_KEYS].rank ? rows : 0);
    return window ? ceil_div(min_i64(keys, window - 1 + rows), SPAN) + 1 : ceil_div(keys, SPAN);
}

static int count_slices(const problem *problem) {
    return (int)ceil_div(problem->axes[ATTENTION_VALUE_DIM], WIDEST_IN_REGISTERS);
}

static int slice_width(const problem *problem) {
    return (int)round_up(ceil_div(problem->axes[ATTENTION_VALUE_DIM], count_slices(problem)), 16);
}

static void add_spans(dispatch *kernel, int span, int64_t kept) {
    dispatch_define(kernel, "SPAN", span);
    dispatch_scratch(kernel, 0);
    dispatch_i32(kernel, kept);
}

// Leaves a group for each item. Spans are spread if the tiles of queries alone would leave most of
// the device idle; otherwise only an invariant call pays for having them.
static dispatch *plan_tiles(const problem *problem, const capabilities *device, tile_shape shape,
                            plan *plan) {
    const int64_t *axes = problem->axes;
    int64_t tiles = ceil_div(queries_in_group(problem), shape.queries) * axes[ATTENTION_KV_HEADS] *
                    count_slices(problem);
    struct problem grown = attention_fully_grown(problem);
    int64_t kept = cuda_count_spans(problem), most_kept = cuda_count_spans(&grown);
    int64_t result_bytes = (axes[ATTENTION_VALUE_DIM] + 4) * (int64_t)sizeof(float);
    int64_t span_bytes =
        saturating_mul(axes[ATTENTION_BATCH] * queries_in_sequence(problem), result_bytes);
    int64_t spread = min_i64(device->compute_units / (axes[ATTENTION_BATCH] * tiles), most_kept);
    // Scratch is taken only for the spans that the cache has now, which are few if it stays short.
    bool has_room = problem->parameters[ATTENTION_MOSTLY_SHORT] != 0 ||
                    saturating_mul(span_bytes, most_kept) <= MOST_SCRATCH_BYTES;
    bool spreads = spread > 1 && has_room;
    spread = min_i64(spread, max_i64(kept, 2));

    dispatch *kernel = cuda_plan_attention(problem, plan, shape.source, shape.entry,
                                           spreads ? tiles * spread : tiles, shape.threads);
    dispatch_define(kernel, "QUERIES", shape.queries);
    dispatch_define(kernel, "KEYS", shape.keys);
    dispatch_define(kernel, "SLICE", slice_width(problem));
    dispatch_define(kernel, "SPREAD", spreads);
    add_spans(kernel, spreads || problem->invariant ? SPAN : 0, kept);
    dispatch_i32(kernel, spread);
    dispatch_i32(kernel, kernel->groups);
    plan->scratch_bytes = spreads ? span_bytes * kept : 16;
    if (spreads)
        add_spans(cuda_plan_attention(problem, plan, "attention/join_spans.cu",
                                      "attention_join_spans", queries_in_sequence(problem),
                                      (int)axes[ATTENTION_VALUE_DIM] / 4),
                  SPAN, kept);
    return kernel;
}

static const char *refuse_tiles(const problem *problem) {
    if (problem->axes[ATTENTION_ROWS] <= ATTENTION_FEW_ROWS && !problem->invariant)
        return "takes more than 8 rows, or any number if invariant";
    if (problem->axes[ATTENTION_BATCH] * queries_in_sequence(problem) > INT32_MAX / 2)
        return "takes up to 2^30 batch × rows × heads";
    return cuda_refuse_halves(problem);
}

// Of the queries, and of so many tiles each of keys and of values.
static int staged_bytes(const problem *problem, tile_shape shape, int stages) {
    int head_bytes = 2 * (int)round_up(problem->axes[ATTENTION_HEAD_DIM], 64);
    int slice_bytes = 2 * (int)round_up(slice_width(problem), 64);
    return shape.queries * head_bytes + stages * shape.keys * (head_bytes + slice_bytes);
}

const char *cuda_plan_warp_tiles(const problem *problem, const capabilities *device, plan *plan) {
    const char *refusal = refuse_tiles(problem);
    if (refusal)
        return refusal;
    tile_shape shape = {"attention/warp_tiles.cu", "attention_warp_tiles", 64, 64, 4 * WARP};
    while (shape.keys > 16 && staged_bytes(problem, shape, 1) > device->shared_bytes)
        shape.keys /= 2;
    plan_tiles(problem, device, shape, plan)->shared_bytes = staged_bytes(problem, shape, 1);
    return NULL;
}

// Narrow heads have the most softmax to hide, and the registers for a third warpgroup to hide it.
static int choose_warpgroups(const problem *problem, const capabilities *device) {
    int64_t queries =
        problem->axes[ATTENTION_BATCH] * queries_in_sequence(problem) * count_slices(problem);
    if (problem->axes[ATTENTION_HEAD_DIM] > 512) // shared memory has no room for more
        return 1;
    if (attention_widest_head(problem) <= 64 && queries >= 2L * 192 * device->compute_units)
        return queries_in_group(problem) > 128 ? 3 : 1;
    return queries_in_group(problem) > 64 && queries > 64L * device->compute_units ? 2 : 1;
}

const char *cuda_plan_warpgroup_tiles(const problem *problem, const capabilities *device,
                                      plan *plan) {
    enum { STAGES = 2, BARRIER_BYTES = 1024 };
    const char *refusal = device->architecture == 90 ? refuse_tiles(problem) : NEEDS_HOPPER;
    if (refusal)
        return refusal;
    int warpgroups = choose_warpgroups(problem, device);
    int keys = problem->axes[ATTENTION_HEAD_DIM] > 256 ? 32
               : attention_widest_head(problem) > 128  ? 64
                                                       : 128;
    tile_shape shape = {"attention/warpgroup_tiles.cu", "attention_warpgroup_tiles",
                        64 * warpgroups, keys, (warpgroups + 1) * 4 * WARP};
    dispatch *kernel = plan_tiles(problem, device, shape, plan);
    kernel->groups = min_i64(kernel->groups, device->compute_units);
    kernel->shared_bytes = staged_bytes(problem, shape, STAGES) + 2 * BARRIER_BYTES;
    dispatch_define(kernel, "STAGES", STAGES);
    dispatch_tile_map(kernel, ATTENTION_KEY_CACHE, false, shape.keys);
    dispatch_tile_map(kernel, ATTENTION_VALUE_CACHE, false, shape.keys);
    return NULL;
}
