#include "backends/cuda/resident/stages.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cuda/attention/plans.h"
#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/paging.h"
#include "base/hash.h"
#include "formats/fragments.h"
#include "ops/delta_net.h"
#include "ops/experts.h"
#include "ops/rope_store.h"
#include "ops/rows.h"

// NULL unless the step launches this kernel.
static const dispatch *launch_of(const step *self, const char *entry) {
    for (int i = 0; i < self->plan.dispatch_count && self->variant->form == VARIANT_PLANS; i++)
        if (strcmp(self->plan.dispatches[i].entry, entry) == 0)
            return &self->plan.dispatches[i];
    return NULL;
}

static stage_part part_of(const step *step, const char *entry, const char *source) {
    return (stage_part){source, step, launch_of(step, entry)};
}

// One of the launch's counts; 1 if it has no such define.
static int64_t defined(stage_part part, const char *name) {
    for (int i = 0; i < part.launch->define_count; i++)
        if (strcmp(part.launch->defines[i].name, name) == 0)
            return strtol(part.launch->defines[i].value, NULL, 10);
    return 1;
}

static void define_for(stage_plan *self, const char *name, int64_t value) {
    int i = 0;
    while (i < self->define_count && strcmp(self->defines[i].name, name) != 0)
        i++;
    self->defines[i] = (stage_define){name, value};
    self->define_count += i == self->define_count;
}

static bool has_operand_after(const problem *problem, int last) {
    FOR_EACH (i, problem->op->operands)
        if (i > last && problem->views[i].rank)
            return true;
    return false;
}

// ---- matmul ----

enum {
    MOST_TILES = 8,
    CHUNK_BYTES = 37 * KIB
}; // the tiles of a chunk that a warp has, and all of it

// At least what weight_chunk.cuh takes for so many steps of a tile.
static int64_t tile_bytes(const view *w, int64_t steps) {
    if (!w->packing)
        return FRAGMENT_ROWS * (format_bytes(w->type, FRAGMENT_COLUMNS * steps) + 64);
    const format *storage = format_of(w->type);
    bool straddles = storage->block_values > FRAGMENT_COLUMNS && steps % 4;
    return shape_staged_weight_bytes(w, (int)steps) +
           4 * straddles * fragments_scale_bytes(storage);
}

// The item that leaves the busiest block the least to do, where ending one costs a little too. So
// many tiles take as long `at_once` as one does.
static int64_t choose_tiles(int64_t all, int64_t most, int64_t at_once, int64_t blocks) {
    int64_t best = 1, least = INT64_MAX;
    for (int64_t tiles = 1; tiles <= most; tiles++) {
        int64_t cost = ceil_div(ceil_div(all, tiles), blocks) * (4 * ceil_div(tiles, at_once) + 1);
        if (cost < least) {
            least = cost;
            best = tiles;
        }
    }
    return best;
}

// What is the same for both orders of the sum. An item has `tiles`.
static bool begin_product(stage_part main, int64_t tiles, int64_t chunk_steps, stage_plan *result) {
    enum { MOST_VALUES = 1 << 24 };
    const problem *problem = &main.step->problem;
    const view *views = problem->views;
    *result = (stage_plan){
        .step_count = 1,
        .main = main,
        .inputs = {&views[MATMUL_X], &views[MATMUL_RESIDUAL]},
        .outputs = {&views[MATMUL_OUT]},
        .needs_mail = {false, true},
        .streams_weights = true,
        .items = ceil_div(problem->axes[MATMUL_N], tiles * FRAGMENT_ROWS),
        .chunk_bytes = tiles * tile_bytes(&views[MATMUL_W], chunk_steps),
    };
    define_for(result, "FOLLOWS_NORM", false);
    define_for(result, "LENGTH", problem->axes[MATMUL_K]);
    define_for(result, "TILES", tiles);
    define_for(result, "CHUNK_STEPS", chunk_steps);
    define_for(result, "CAPPED", problem->parameters[MATMUL_SOFTCAP] > 0);
    return problem->axes[MATMUL_BATCH] * problem->axes[MATMUL_M] == 1 &&
           problem->axes[MATMUL_N] <= MOST_VALUES && view_is_aligned(&views[MATMUL_X], 2, 16) &&
           !views[MATMUL_X_SCALES].rank && !scales_vary_along_rows(&views[MATMUL_W_SCALES]) &&
           !has_operand_after(problem, MATMUL_W_SCALES);
}

// Attention has much to prepare, so a short product before it leaves it some blocks.
static int64_t blocks_for(const step *steps, int count, const capabilities *device) {
    enum { SHORT_STEPS = 32 }; // of all of a block's tiles
    const int64_t *axes = steps->problem.axes;
    int64_t tiles = ceil_div(axes[MATMUL_N], FRAGMENT_ROWS * device->compute_units);
    bool spares = count > 1 && launch_of(&steps[1], "rope_store") &&
                  tiles * ceil_div(axes[MATMUL_K], FRAGMENT_COLUMNS) <= SHORT_STEPS;
    return device->compute_units - (spares ? device->compute_units / 8 : 0);
}

static bool plan_product(const step *steps, int count, const capabilities *device,
                         stage_plan *result) {
    enum { MOST_HELD = 6, MOST_EARLY_CHUNKS = 3 };
    bool was_staged = launch_of(steps, "matmul_rows_staged");
    stage_part main = part_of(steps, was_staged ? "matmul_rows_staged" : "matmul_rows_mma",
                              "resident/matmul.cuh");
    if (!main.launch)
        return false;
    const int64_t *axes = steps->problem.axes;
    int64_t warps = defined(main, "MULTIPLYING_WARPS"), roles = ceil_div(warps, COMPUTING_WARPS);
    int64_t all_steps = ceil_div(axes[MATMUL_K], FRAGMENT_COLUMNS);
    int64_t all_turns = ceil_div(all_steps, warps);
    int64_t fit = clamp_i64(CHUNK_BYTES / tile_bytes(&steps->problem.views[MATMUL_W], warps), 1,
                            max_i64(MOST_TILES / roles, 1));
    int64_t tiles = choose_tiles(ceil_div(axes[MATMUL_N], FRAGMENT_ROWS), fit, 1,
                                 blocks_for(steps, count, device));
    int64_t chunks = ceil_div(all_turns, fit / tiles), turns = ceil_div(all_turns, chunks);
    if (roles > 2 || !begin_product(main, tiles, turns * warps, result))
        return false;
    // Unpacking ahead pays while the block waits for x, which a long stage does only at its start.
    bool is_short = chunks * ceil_div(result->items, device->compute_units) <= MOST_EARLY_CHUNKS;
    define_for(result, "HOLDS_WEIGHTS", is_short && turns * roles * tiles <= MOST_HELD);
    define_for(result, "WAS_STAGED", was_staged);
    define_for(result, "ROW_PADDING", 4);
    result->work_bytes = all_steps * defined(main, "X_TERMS") * 2 * FRAGMENT_COLUMNS;
    result->result_bytes = (warps * tiles * FRAGMENT_ROWS + 2 * COMPUTING_WARPS) * 4;
    return true;
}

static bool plan_ordered_product(const step *steps, int count, const capabilities *device,
                                 stage_plan *result) {
    enum { SCHEDULERS = 4, CHUNK_STEPS = 4, LONGEST = 32768, LONGEST_NORMED = 16384 };
    const problem *problem = &steps->problem;
    const view *w = &problem->views[MATMUL_W];
    stage_part main =
        part_of(steps, w->packing ? "matmul_warpgroup_packed" : "matmul_warpgroup_matrix",
                "resident/ordered_matmul.cuh");
    if (!main.launch)
        return false;
    int64_t k = problem->axes[MATMUL_K], split = defined(main, "SPLIT");
    if (k > (problem->views[MATMUL_NORM_WEIGHT].rank ? LONGEST_NORMED : LONGEST) ||
        (!w->packing && (w->type != ASSAY_BF16 || !view_is_aligned(w, W_AXIS_K, 16) ||
                         k % FRAGMENT_COLUMNS || split > 1)))
        return false;
    int64_t fit = min_i64(CHUNK_BYTES / tile_bytes(w, CHUNK_STEPS), COMPUTING_WARPS / split);
    int64_t tiles = choose_tiles(ceil_div(problem->axes[MATMUL_N], FRAGMENT_ROWS), fit,
                                 max_i64(SCHEDULERS / split, 1), blocks_for(steps, count, device));
    // A warp has the registers for twice as many steps, and so unpacks more of them ahead.
    bool is_doubled = k > split * CHUNK_STEPS * FRAGMENT_COLUMNS &&
                      tiles * tile_bytes(w, 2 * CHUNK_STEPS) <= CHUNK_BYTES;
    if (!begin_product(main, tiles, is_doubled ? 2 * CHUNK_STEPS : CHUNK_STEPS, result))
        return false;
    define_for(result, "IS_PACKED", w->packing != PACKING_NONE);
    define_for(result, "ROW_PADDING", 1);
    result->work_bytes = 2 * round_up(k, FRAGMENT_COLUMNS) + COMPUTING_WARPS * (4 + WARP * 8);
    result->result_bytes = split * tiles * FRAGMENT_ROWS * 4;
    return true;
}

static bool plan_few_outputs(const step *steps, int count, const capabilities *device,
                             stage_plan *result) {
    (void)count, (void)device;
    stage_part main = part_of(steps, "matmul_rows_fma", "resident/few_outputs.cuh");
    if (!main.launch)
        return false;
    const problem *problem = &steps->problem;
    const int64_t *axes = problem->axes;
    const view *views = problem->views;
    int64_t warps = defined(main, "SPLIT");
    *result = (stage_plan){
        .step_count = 1,
        .main = main,
        .inputs = {&views[MATMUL_X]},
        .outputs = {&views[MATMUL_OUT]},
        .streams_weights = true,
        .items = axes[MATMUL_N],
        .result_bytes = warps * 2 * (int64_t)sizeof(float),
    };
    define_for(result, "LENGTH", axes[MATMUL_K]);
    return axes[MATMUL_BATCH] * axes[MATMUL_M] == 1 && defined(main, "W_ROWS") == 1 &&
           axes[MATMUL_K] <= warps * defined(main, "DEPTH") * 4 * WARP &&
           !format_is_quantized(views[MATMUL_W].type) && problem->parameters[MATMUL_SOFTCAP] == 0 &&
           view_is_aligned(&views[MATMUL_X], 2, 16) && !has_operand_after(problem, MATMUL_RESIDUAL);
}

// ---- experts ----

// Makes room for one of its two products, and returns the bytes of its staged row.
static int64_t add_expert_product(stage_part part, stage_plan *result) {
    enum { STEP_BYTES = 128 };
    int64_t steps = defined(part, "SLOTS") * ceil_div(defined(part, "LENGTH"), FRAGMENT_COLUMNS);
    int64_t row_bytes = steps * defined(part, "X_TERMS") * STEP_BYTES;
    int64_t sums = part.launch->threads / WARP * (defined(part, "TILES") * FRAGMENT_ROWS + 4);
    result->items += part.launch->groups;
    result->work_bytes = max_i64(result->work_bytes, row_bytes);
    result->result_bytes = max_i64(result->result_bytes, sums * (int64_t)sizeof(float));
    return row_bytes;
}

static bool plan_experts(const step *steps, int count, const capabilities *device,
                         stage_plan *result) {
    enum { MOST_EXPERTS = 512, LONGEST = 8192 }; // for the registers that hold them
    (void)count, (void)device;
    if (!launch_of(steps, "experts_row_gate"))
        return false;
    const int64_t *axes = steps->problem.axes;
    const view *views = steps->problem.views;
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, "experts_row_gate", "resident/experts.cuh"),
        .helper = part_of(steps, "experts_row_down", "resident/experts_down.cuh"),
        .inputs = {&views[EXPERTS_X], &views[EXPERTS_LOGITS], &views[EXPERTS_RESIDUAL],
                   &views[EXPERTS_SHARED], &views[EXPERTS_SHARED_LOGITS]},
        .outputs = {&views[EXPERTS_OUT]},
        .needs_mail = {false, true, true, true, true},
        .streams_weights = true,
        .chunk_bytes = CHUNK_BYTES,
    };
    add_expert_product(result->main, result);
    result->passed_values = add_expert_product(result->helper, result) / (int64_t)sizeof(float);
    return axes[EXPERTS_ROWS] == 1 && axes[EXPERTS_COUNT] <= MOST_EXPERTS &&
           axes[EXPERTS_DIM] <= LONGEST && axes[EXPERTS_FFN] % (FRAGMENT_COLUMNS / 2) == 0 &&
           (views[EXPERTS_W].packing || axes[EXPERTS_DIM] % FRAGMENT_COLUMNS == 0) &&
           (views[EXPERTS_DOWN].packing || axes[EXPERTS_FFN] % FRAGMENT_COLUMNS == 0);
}

// ---- delta_net ----

static bool plan_delta_net(const step *steps, int count, const capabilities *device,
                           stage_plan *result) {
    enum { DIM = 128 };
    (void)count, (void)device;
    if (!launch_of(steps, "delta_steps"))
        return false;
    const int64_t *axes = steps->problem.axes;
    const view *views = steps->problem.views, *state = &views[DELTA_STATE];
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, "delta_steps", "resident/delta_net.cuh"),
        .inputs = {&views[DELTA_QKV], &views[DELTA_ALPHA], &views[DELTA_BETA], &views[DELTA_GATE]},
        .outputs = {&views[DELTA_OUT]},
        .items = axes[DELTA_HEADS],
        .work_bytes = (3 * DIM + WARP) * sizeof(float),
        .result_bytes = 2 * sizeof(void *),
        .chunk_bytes = 45 * KIB, // the ring must hold three of these, and two states of 66 KiB
        .scratch_values = round_up(axes[DELTA_HEADS], 4),
    };
    define_for(result, "HEADS", axes[DELTA_HEADS]);
    return axes[RECURRENT_ROWS] == 1 && axes[RECURRENT_SEQUENCES] == 1 &&
           axes[DELTA_KEY_DIM] == DIM && axes[DELTA_VALUE_DIM] == DIM && views[CONV_WEIGHT].rank &&
           views[DELTA_GATE].rank && !views[RECURRENT_ROW_SLOTS].rank &&
           view_is_aligned(state, 3, 16) && state->strides[2] == DIM;
}

// ---- rope_store, and the attention after it ----

// The store must put its row where attention looks for its last position.
static bool share_pages(const problem *store, const problem *attention) {
    const view *stored = store->views, *views = attention->views;
    if (!has_lengths(store) && !has_lengths(attention))
        return true;
    return is_paged(store) && is_paged(attention) && !is_ragged(store) &&
           views_coincide(&stored[STORE_LENGTHS], &views[ATTENTION_LENGTHS]) &&
           views_coincide(&stored[STORE_PAGE_TABLE], &views[ATTENTION_PAGE_TABLE]);
}

// The stage holds a value as it holds a key, which changes the order of a norm's sum unless the
// whole head turns, by halves.
static bool can_norm_values(stage_part store) {
    return !defined(store, "INTERLEAVED") && defined(store, "PAIRS") % WARP == 0 &&
           2 * defined(store, "PAIRS") == defined(store, "HEAD_DIM");
}

static bool begin_attention(const step *steps, int count, const char *entry, const char *source,
                            stage_plan *result) {
    if (count < 2 || !launch_of(&steps[0], "rope_store") || !launch_of(&steps[1], entry))
        return false;
    const problem *attention = &steps[1].problem;
    const view *stored = steps[0].problem.views, *views = attention->views;
    const view *keys = &views[ATTENTION_KEY_CACHE], *values = &views[ATTENTION_VALUE_CACHE];
    *result = (stage_plan){
        .step_count = 2,
        .main = part_of(&steps[1], entry, source),
        .helper = part_of(&steps[0], "rope_store", "resident/rotation.cuh"),
        .inputs = {&stored[STORE_Q], &stored[STORE_KEYS], &stored[STORE_VALUES]},
        .outputs = {&stored[STORE_OUT], &views[ATTENTION_OUT]},
        .inner = &views[ATTENTION_Q],
        .items = attention->axes[ATTENTION_KV_HEADS],
    };
    return cuda_suits_stage(attention) && share_pages(&steps[0].problem, attention) &&
           views_coincide(&stored[STORE_OUT], &views[ATTENTION_Q]) &&
           (!stored[STORE_KEYS].rank || (views_coincide(&stored[STORE_KEY_CACHE], keys) &&
                                         views_coincide(&stored[STORE_VALUE_CACHE], values))) &&
           (!stored[STORE_VALUE_NORM].rank || can_norm_values(result->helper)) &&
           !views[ATTENTION_NEW_KEYS].rank && !views[ATTENTION_MASK].rank &&
           !views[ATTENTION_LSE].rank;
}

static bool plan_splits(const step *steps, int count, const char *source, stage_plan *result) {
    if (!begin_attention(steps, count, "attention_split_mma", source, result))
        return false;
    stage_part main = result->main;
    int64_t dim = defined(main, "DIM"), splits = defined(main, "SPLITS");
    int64_t query_bytes = defined(main, "QUERIES") * (2 * dim + 68), fresh_bytes = 4 * dim;
    int64_t product_bytes = 32L * main.launch->threads;
    result->work_bytes = main.launch->shared_bytes + product_bytes + query_bytes + fresh_bytes;
    result->items = main.launch->groups;
    define_for(result, "SPLITS", MOST_SPLITS);
    result->number = (uint16_t)splits;
    result->scratch_values = splits > 1 ? defined(main, "HEADS") * splits * (dim + 4) : 0;
    return defined(main, "TURN") == 1 && main.launch->threads <= COMPUTING_WARPS * WARP;
}

static bool plan_attention(const step *steps, int count, const capabilities *device,
                           stage_plan *result) {
    if (!plan_splits(steps, count, "resident/attention.cuh", result))
        return false;
    // The blocks of further splits, and those that join them, would be late for the next stage.
    result->items =
        min_i64(result->items + defined(result->main, "HEADS"), device->compute_units * 3 / 8);
    return cuda_suits_resident(&steps[1].problem, device);
}

bool stage_plan_alone(const step *steps, int count, stage_plan *result) {
    if (!plan_splits(steps, count, "resident/lone_attention.cuh", result))
        return false;
    const problem *store = &steps[0].problem, *attention = &steps[1].problem;
    const view *sinks = &attention->views[ATTENTION_SINKS];
    bool is_settled = cuda_indices_are_settled(attention) && (!sinks->rank || sinks->settled);
    FOR_EACH (i, store->op->operands) {
        bool is_activation = i == STORE_Q || i == STORE_KEYS || i == STORE_VALUES || i == STORE_OUT;
        is_settled &= is_activation || !store->views[i].rank || store->views[i].settled;
    }
    define_for(result, "SETTLED", is_settled);
    result->steps = steps;
    result->row_values = defined(result->main, "QUERIES") * defined(result->main, "HEAD_DIM");
    return result->items / result->number <= LONE_TICKETS && store->views[STORE_KEYS].rank;
}

static bool plan_ordered_attention(const step *steps, int count, const capabilities *device,
                                   stage_plan *result) {
    if (!begin_attention(steps, count, "attention_warpgroup_tiles",
                         "resident/ordered_attention.cuh", result) ||
        !cuda_suits_resident(&steps[1].problem, device))
        return false;
    stage_part main = result->main;
    const problem *problem = &steps[1].problem;
    int64_t dim = defined(main, "HEAD_DIM"), heads = defined(main, "HEADS");
    int64_t keys = defined(main, "KEYS"), span = defined(main, "SPAN");
    int64_t line_bytes = 2 * round_up(dim, 64), spans = cuda_count_spans(problem);
    int64_t tiles = ceil_div(cuda_most_keys_seen(problem), keys) + 1;
    int64_t query_bytes = 2 * span + 4 * keys + 512; // its weights, its scores and the rest
    result->work_bytes = round_up(keys * line_bytes + 32 * span + 8 * line_bytes + KIB +
                                      min_i64(queries_in_group(problem), 8) * query_bytes,
                                  KIB);
    result->items = min_i64(result->items * (tiles + dim / 16), device->compute_units * 3 / 8);
    result->number = (uint16_t)tiles;
    result->passed_values = heads * (4 + tiles * keys);
    result->scratch_values = spans > 1 ? heads * spans * (dim + 4) : 0;
    return span > 0 && keys % 64 == 0 && dim <= 256 && steps->problem.views[STORE_KEYS].rank &&
           !problem->views[ATTENTION_SINKS].rank;
}

// ---- Replicated stages ----

enum { LONGEST_ROW = 8192 };

static bool plan_norm(const step *steps, int count, const capabilities *device,
                      stage_plan *result) {
    (void)count, (void)device;
    const problem *problem = &steps->problem;
    if (problem->op != &op_rms_norm || !launch_of(steps, "norm_registers") ||
        rows_count(problem) != 1 || !view_is_aligned(&problem->views[NORM_X], 2, 16))
        return false;
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, "norm_registers", "resident/norm.cuh"),
        .inputs = {&problem->views[NORM_X], &problem->views[NORM_RESIDUAL]},
        .outputs = {&problem->views[NORM_OUT]},
        .row_values = problem->axes[ROWS_DIM],
        .is_replicated = true,
        .work_bytes = WARP * sizeof(float),
    };
    define_for(result, "LENGTH", problem->axes[ROWS_DIM]);
    return problem->axes[ROWS_DIM] <= LONGEST_ROW;
}

// A norm, and a product of its result.
static bool plan_normed_product(const step *steps, int count, const capabilities *device,
                                stage_plan *result) {
    stage_plan norm;
    if (count < 2 || !plan_norm(steps, count, device, &norm) ||
        !(plan_product(steps + 1, count - 1, device, result) ||
          plan_ordered_product(steps + 1, count - 1, device, result)))
        return false;
    const view *views = steps[1].problem.views;
    result->step_count = 2;
    result->helper = norm.main;
    result->helper.takes_defines = true;
    memcpy(result->inputs, norm.inputs, sizeof norm.inputs);
    memcpy(result->needs_mail, norm.needs_mail, sizeof norm.needs_mail);
    result->outputs[0] = norm.outputs[0];
    result->outputs[1] = &views[MATMUL_OUT];
    result->inner = &views[MATMUL_X];
    result->row_values = norm.row_values;
    define_for(result, "FOLLOWS_NORM", true);
    return views_coincide(norm.outputs[0], result->inner) && !views[MATMUL_RESIDUAL].rank;
}

static bool plan_pairs(const step *steps, int count, const capabilities *device,
                       stage_plan *result) {
    (void)count, (void)device;
    const problem *problem = &steps->problem;
    bool is_gated = problem->op == &op_gated_activation;
    if (!is_gated && problem->op != &op_add)
        return false;
    const view *views = problem->views;
    *result = (stage_plan){
        .step_count = 1,
        .main = part_of(steps, problem->op->name, "resident/pairs.cuh"),
        .inputs = {&views[is_gated ? GATED_GATE : ADD_A], &views[is_gated ? GATED_UP : ADD_B]},
        .outputs = {&views[is_gated ? GATED_OUT : ADD_OUT]},
        .row_values = problem->axes[ROWS_DIM],
        .is_replicated = true,
    };
    define_for(result, "LENGTH", problem->axes[ROWS_DIM]);
    define_for(result, "IS_GATED", is_gated);
    define_for(result, "ACTIVATION", is_gated ? (int64_t)problem->parameters[GATED_ACTIVATION] : 0);
    return result->main.launch && rows_count(problem) == 1 &&
           problem->axes[ROWS_DIM] <= LONGEST_ROW && view_is_aligned(result->inputs[0], 2, 16) &&
           view_is_aligned(result->inputs[1], 2, 16);
}

bool stage_plan_for(const step *steps, int count, const capabilities *device, stage_plan *result) {
    static bool (*const planners[])(const step *, int, const capabilities *, stage_plan *) = {
        plan_product,   plan_ordered_product,   plan_few_outputs,    plan_experts, plan_delta_net,
        plan_attention, plan_ordered_attention, plan_normed_product, plan_norm,    plan_pairs};
    for (int i = 0; i < COUNT_OF(planners); i++) {
        if (planners[i](steps, count, device, result)) {
            result->steps = steps;
            return true;
        }
    }
    return false;
}

uint64_t stage_kind_key(const stage_plan *self) {
    uint64_t key = self->helper.source ? dispatch_kernel_key(self->helper.launch) : HASH_START;
    key = hash_string(key, self->main.source);
    for (int i = 0; i < self->define_count; i++)
        key = hash_bytes(key, &self->defines[i].value, sizeof self->defines[i].value);
    for (int i = 0; i < self->main.launch->define_count; i++) {
        const define *next = &self->main.launch->defines[i];
        bool is_replaced = false;
        for (int j = 0; j < self->define_count; j++)
            is_replaced |= strcmp(self->defines[j].name, next->name) == 0;
        if (!is_replaced)
            key = hash_string(hash_string(key, next->name), next->value);
    }
    return key;
}
