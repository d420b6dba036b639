// Plans for attention in tiles on tensor cores: see tiles.cuh and spans.cuh.
#include "backends/cuda/attention/plans.h"

// Of an invariant call. Shorter spans would speed up its decode steps, and slow down its prefill.
enum { SPAN = 1024 };

#define MOST_SCRATCH_BYTES (256 * MIB)

typedef struct tile_shape {
    const char *source, *entry;
    int queries, keys, threads;
} tile_shape;

static int64_t count_spans(const problem *problem, int span) {
    int64_t rows = problem->axes[ATTENTION_ROWS],
            window = (int64_t)problem->parameters[ATTENTION_WINDOW];
    int64_t keys =
        problem->axes[ATTENTION_CAPACITY] + (problem->views[ATTENTION_NEW_KEYS].rank ? rows : 0);
    return window ? ceil_div(min_i64(keys, window - 1 + rows), span) + 1 : ceil_div(keys, span);
}

int64_t cuda_count_spans(const problem *problem) {
    return count_spans(problem, SPAN);
}

static int64_t result_bytes(const problem *problem) {
    return (problem->axes[ATTENTION_VALUE_DIM] + 4) * (int64_t)sizeof(float);
}

static int count_slices(const problem *problem) {
    return (int)ceil_div(problem->axes[ATTENTION_VALUE_DIM], WIDEST_IN_REGISTERS);
}

static int slice_width(const problem *problem) {
    return (int)round_up(ceil_div(problem->axes[ATTENTION_VALUE_DIM], count_slices(problem)), 16);
}

static void add_spans(dispatch *kernel, int span, int64_t kept, bool scheduled) {
    dispatch_define(kernel, "SPAN", span);
    dispatch_define(kernel, "SCHEDULED", scheduled);
    dispatch_scratch(kernel, 0);
    dispatch_i32(kernel, kept);
}

static void define_tiles(dispatch *kernel, const problem *problem, tile_shape shape, bool spreads) {
    dispatch_define(kernel, "QUERIES", shape.queries);
    dispatch_define(kernel, "KEYS", shape.keys);
    dispatch_define(kernel, "SLICE", slice_width(problem));
    dispatch_define(kernel, "SPREAD", spreads);
    dispatch_define(kernel, "NEGATES", attention_scale(problem) < 0);
}

static dispatch *plan_join(const problem *problem, plan *plan) {
    return cuda_plan_attention(problem, plan, "attention/join_spans.cu", "attention_join_spans",
                               queries_in_sequence(problem),
                               (int)problem->axes[ATTENTION_VALUE_DIM] / 4);
}

// ---- With a schedule: see schedule.cu ----

static bool is_scheduled(const problem *problem) {
    return is_paged(problem) && count_sequences(problem) > 1;
}

typedef struct schedule_layout {
    int span;
    int64_t results, tasks, cuts;         // the most of each
    int64_t counts_at, tasks_at, cuts_at; // in scratch, after the results
} schedule_layout;

static void add_schedule(dispatch *kernel, const schedule_layout *layout) {
    add_spans(kernel, layout->span, layout->results, true);
    dispatch_scratch(kernel, layout->counts_at);
    dispatch_scratch(kernel, layout->tasks_at);
    dispatch_scratch(kernel, layout->cuts_at);
}

// Sequences of few rows are left to the stream, if it takes the call.
static dispatch *plan_scheduled(const problem *problem, const capabilities *device,
                                tile_shape shape, plan *plan) {
    enum { THREADS = 512, TASK_BYTES = 32, CUT_BYTES = 16, JOINS_FOR_EACH_UNIT = 16 };
    const int64_t *axes = problem->axes;
    int64_t units = device->compute_units, items = axes[ATTENTION_KV_HEADS] * count_slices(problem);
    int64_t tiles =
        axes[ATTENTION_BATCH] * ceil_div(queries_in_group(problem), shape.queries) +
        (is_ragged(problem) ? min_i64(count_sequences(problem), axes[ATTENTION_ROWS]) : 0);
    int64_t queries = axes[ATTENTION_BATCH] * queries_in_sequence(problem);
    // A sequence that fills the device by itself gains nothing from cuts.
    bool may_cut = is_ragged(problem) || tiles / axes[ATTENTION_BATCH] * items < units;
    schedule_layout layout = {
        .span = problem->invariant ? SPAN : 0,
        .results =
            min_i64(4 * units * shape.queries,
                    queries * (count_spans(problem, problem->invariant ? SPAN : shape.keys) + 1)),
        .cuts = 4 * units};
    layout.results *= may_cut;
    layout.tasks = tiles + layout.results / axes[ATTENTION_KV_HEADS];
    layout.counts_at = round_up(layout.results * result_bytes(problem), SCRATCH_ALIGNMENT);
    layout.tasks_at = layout.counts_at + SCRATCH_ALIGNMENT;
    layout.cuts_at = layout.tasks_at + layout.tasks * TASK_BYTES;
    plan->scratch_bytes = layout.cuts_at + layout.cuts * CUT_BYTES;
    bool streams = is_ragged(problem) && !cuda_refuse_stream(problem, device);

    dispatch *scheduler = cuda_plan_attention(problem, plan, "attention/schedule.cu",
                                              "attention_schedule", 1, THREADS);
    scheduler->groups = 1;
    define_tiles(scheduler, problem, shape, false);
    add_schedule(scheduler, &layout);
    dispatch_i32(scheduler, layout.tasks);
    dispatch_i32(scheduler, layout.cuts);
    dispatch_i32(scheduler, streams ? ATTENTION_FEW_ROWS : 0);
    dispatch_f32(scheduler, (double)units / (double)items);

    dispatch *kernel =
        cuda_plan_attention(problem, plan, shape.source, shape.entry, 1, shape.threads);
    kernel->groups = max_i64(tiles * items, units);
    define_tiles(kernel, problem, shape, false);
    add_schedule(kernel, &layout);

    if (may_cut) {
        dispatch *join = plan_join(problem, plan);
        join->groups = min_i64(join->groups, JOINS_FOR_EACH_UNIT * units);
        add_schedule(join, &layout);
    }
    if (streams)
        cuda_add_stream(problem, device, plan);
    return kernel;
}

// ---- Without one ----

// Unless the call is invariant, few tiles of queries get spans so short that they fill the device.
static int choose_span(const problem *problem, int64_t most_spread, int64_t span_bytes) {
    enum { SHORTEST_SPAN = 128, FEWEST_SPANS = 4, SHORT_TEXT = 2048 };
    struct problem grown = attention_fully_grown(problem), usual = grown;
    if (problem->parameters[ATTENTION_MOSTLY_SHORT] != 0)
        usual.axes[ATTENTION_CAPACITY] = min_i64(usual.axes[ATTENTION_CAPACITY], SHORT_TEXT);
    int span = SPAN;
    while (!problem->invariant && span > SHORTEST_SPAN && most_spread >= FEWEST_SPANS &&
           count_spans(&usual, span / 2) <= most_spread &&
           saturating_mul(span_bytes, count_spans(&grown, span / 2)) <= MOST_SCRATCH_BYTES)
        span /= 2;
    return span;
}

// Leaves a group for each item. Spans are spread if the tiles of queries alone would leave most of
// the device idle; otherwise only an invariant call pays for having them.
static dispatch *plan_tiles(const problem *problem, const capabilities *device, tile_shape shape,
                            plan *plan) {
    if (is_scheduled(problem))
        return plan_scheduled(problem, device, shape, plan);
    const int64_t *axes = problem->axes;
    int64_t tiles = ceil_div(queries_in_group(problem), shape.queries) * axes[ATTENTION_KV_HEADS] *
                    count_slices(problem);
    int64_t span_bytes =
        saturating_mul(axes[ATTENTION_BATCH] * queries_in_sequence(problem), result_bytes(problem));
    int64_t spread = device->compute_units / (axes[ATTENTION_BATCH] * tiles);
    int span = choose_span(problem, spread, span_bytes);
    struct problem grown = attention_fully_grown(problem);
    int64_t kept = count_spans(problem, span), most_kept = count_spans(&grown, span);
    // Scratch is taken only for the spans that the cache has now, which are few if it stays short.
    bool has_room = problem->parameters[ATTENTION_MOSTLY_SHORT] != 0 ||
                    saturating_mul(span_bytes, most_kept) <= MOST_SCRATCH_BYTES;
    bool spreads = min_i64(spread, most_kept) > 1 && has_room;
    spread = min_i64(spread, min_i64(most_kept, max_i64(kept, 2)));

    dispatch *kernel = cuda_plan_attention(problem, plan, shape.source, shape.entry,
                                           spreads ? tiles * spread : tiles, shape.threads);
    define_tiles(kernel, problem, shape, spreads);
    add_spans(kernel, spreads || problem->invariant ? span : 0, kept, false);
    dispatch_i32(kernel, spread);
    dispatch_i32(kernel, kernel->groups);
    plan->scratch_bytes = spreads ? span_bytes * kept : 16;
    if (spreads)
        add_spans(plan_join(problem, plan), span, kept, false);
    return kernel;
}

// ---- The two kernels ----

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
    dispatch *kernel = plan_tiles(problem, device, shape, plan);
    dispatch_define(kernel, "PAIRED", false);
    kernel->shared_bytes = staged_bytes(problem, shape, 1);
    return NULL;
}

static bool is_f8(const problem *problem) {
    return problem->views[ATTENTION_KEY_CACHE].type == ASSAY_F8_E4M3;
}

// The rows that TMA copies at once. 0 if the pages must go row by row.
static int choose_box(const problem *problem, int keys) {
    if (!is_paged(problem))
        return keys;
    int64_t page = paging_axis(problem, PAGING_PAGE);
    bool has_slots = problem->views[ATTENTION_KEY_CACHE].strides[1] &&
                     problem->views[ATTENTION_VALUE_CACHE].strides[1];
    return page % 8 || !has_slots ? 0 : (int)min_i64(page & -page, keys);
}

// Narrow heads have the most softmax to hide, and the registers for a third warpgroup to hide it.
static int choose_warpgroups(const problem *problem, const capabilities *device) {
    int64_t queries =
        problem->axes[ATTENTION_BATCH] * queries_in_sequence(problem) * count_slices(problem);
    if (problem->axes[ATTENTION_HEAD_DIM] > (is_f8(problem) ? 256 : 512)) // there is no room
        return 1;
    if (attention_widest_head(problem) <= 64 && !is_f8(problem) &&
        queries >= 2L * 192 * device->compute_units)
        return queries_in_group(problem) > 128 ? 3 : 1;
    return queries_in_group(problem) > 64 && queries > 64L * device->compute_units ? 2 : 1;
}

// Of several causal sequences, the items get shorter and start again, which may keep step with any
// way of dealing them singly. A long one and a short one are the same work wherever they are,
// so they go in pairs, unless the last round of those would leave too many blocks idle.
static bool takes_pairs(const problem *problem, const capabilities *device, int64_t items) {
    return !is_scheduled(problem) && problem->axes[ATTENTION_BATCH] > 1 &&
           problem->parameters[ATTENTION_CAUSAL] != 0 &&
           (double)items >= 0.8 * (double)round_up(items, 2L * device->compute_units);
}

const char *cuda_plan_warpgroup_tiles(const problem *problem, const capabilities *device,
                                      plan *plan) {
    enum { BARRIER_BYTES = 1024, DEALER_BYTES = 128 };
    const char *refusal = device->architecture == 90 ? refuse_tiles(problem) : NEEDS_HOPPER;
    if (refusal)
        return refusal;
    int warpgroups = choose_warpgroups(problem, device);
    int keys = problem->axes[ATTENTION_HEAD_DIM] > 256 ? 32
               : attention_widest_head(problem) > 128  ? 64
                                                       : 128;
    tile_shape shape = {"attention/warpgroup_tiles.cu", "attention_warpgroup_tiles",
                        64 * warpgroups, keys, (warpgroups + 1) * 4 * WARP};
    // A third stage covers the look-ups between one short item and the next.
    enum { SPARE_BYTES = 2 * BARRIER_BYTES + DEALER_BYTES };
    bool has_third = is_scheduled(problem) && !is_f8(problem) &&
                     staged_bytes(problem, shape, 3) + SPARE_BYTES <= device->shared_bytes;
    int stages = has_third ? 3 : 2;
    dispatch *kernel = plan_tiles(problem, device, shape, plan);
    dispatch_define(kernel, "PAIRED", takes_pairs(problem, device, kernel->groups));
    kernel->groups = min_i64(kernel->groups, device->compute_units);
    kernel->shared_bytes = staged_bytes(problem, shape, stages) + SPARE_BYTES;
    if (is_f8(problem)) // a tile of each as it comes, at half the size
        kernel->shared_bytes +=
            (staged_bytes(problem, shape, 1) - staged_bytes(problem, shape, 0)) / 2;
    dispatch_define(kernel, "STAGES", stages);
    dispatch_define(kernel, "WIDENS", is_f8(problem));
    int box = is_f8(problem) ? 0 : choose_box(problem, shape.keys);
    dispatch_define(kernel, "BOX", box);
    bool has_many_boxes = box && shape.keys / box >= 4;
    dispatch_define(kernel, "FILLERS", is_f8(problem) || has_many_boxes ? 2 : 1);
    if (box) {
        dispatch_tile_map(kernel, ATTENTION_KEY_CACHE, false, box);
        dispatch_tile_map(kernel, ATTENTION_VALUE_CACHE, false, box);
    }
    return NULL;
}
