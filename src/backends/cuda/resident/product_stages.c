// The stages of matmul.
#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/matmul/sum_order.h"
#include "backends/cuda/matmul/tile_plans.h"
#include "backends/cuda/resident/planners.h"
#include "base/hash.h"
#include "formats/fragments.h"
#include "ops/scales.h"

static bool has_operand_after(const problem *problem, int last) {
    FOR_EACH (i, problem->op->operands)
        if (i > last && problem->views[i].rank)
            return true;
    return false;
}

enum { MOST_TILES = 8 }; // of a chunk, that a warp has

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
           !views[MATMUL_X_SCALES].rank && !has_operand_after(problem, MATMUL_W_SCALES);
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

bool stage_plan_product(const step *steps, int count, const capabilities *device,
                        stage_plan *result) {
    enum { MOST_HELD = 6, MOST_EARLY_CHUNKS = 3, MOST_PREFETCHED_BYTES = 16 * KIB * KIB };
    bool was_staged = launch_of(steps, "matmul_rows_staged");
    stage_part main = part_of(steps, was_staged ? "matmul_rows_staged" : "matmul_rows_mma",
                              "resident/matmul.cuh");
    if (!main.launch)
        return false;
    const int64_t *axes = steps->problem.axes;
    int64_t warps = defined(main, "MULTIPLYING_WARPS"), roles = ceil_div(warps, COMPUTING_WARPS);
    int64_t all_steps = ceil_div(axes[MATMUL_K], FRAGMENT_COLUMNS);
    int64_t all_turns = ceil_div(all_steps, warps);
    const view *w = &steps->problem.views[MATMUL_W];
    int64_t fit = clamp_i64(CHUNK_BYTES / tile_bytes(w, warps), 1, max_i64(MOST_TILES / roles, 1));
    // Each plain row of a chunk is a copy, and on an H200 those of 1 KiB are 8% slower than of 2.
    int64_t most = w->packing ? fit : max_i64(fit / all_turns, 1);
    int64_t tiles = choose_tiles(ceil_div(axes[MATMUL_N], FRAGMENT_ROWS), most, 1,
                                 blocks_for(steps, count, device));
    int64_t chunks = ceil_div(all_turns, fit / tiles), turns = ceil_div(all_turns, chunks);
    if (roles > 2 || !begin_product(main, tiles, turns * warps, result))
        return false;
    // Unpacking ahead pays while the block waits for x, which a long stage does only at its start.
    bool is_short = chunks * ceil_div(result->items, device->compute_units) <= MOST_EARLY_CHUNKS;
    define_for(result, "HOLDS_WEIGHTS", is_short && turns * roles * tiles <= MOST_HELD);
    define_for(result, "WAS_STAGED", was_staged);
    const view *scales = &steps->problem.views[MATMUL_W_SCALES];
    bool prefetches = scales_vary_along_rows(scales) && scales->bytes <= MOST_PREFETCHED_BYTES;
    define_for(result, "PREFETCHED_SCALES",
               prefetches ? scales->bytes / (int64_t)sizeof(float) : 0);
    define_for(result, "ROW_PADDING", 4);
    result->work_bytes = all_steps * defined(main, "X_TERMS") * 2 * FRAGMENT_COLUMNS;
    result->result_bytes = (warps * tiles * FRAGMENT_ROWS + 2 * COMPUTING_WARPS) * 4;
    return true;
}

// Of all that the `take_input` of ordered_matmul.cuh depends on, but for a norm before it.
static uint64_t ordered_input_key(const problem *problem) {
    const view *norm = &problem->views[MATMUL_NORM_WEIGHT];
    const int64_t facts[] = {problem->views[MATMUL_X].type, norm->rank ? norm->type : 0,
                             norm->rank && view_is_aligned(norm, norm->rank - 1, 16),
                             norm->rank ? problem->axes[MATMUL_K] : 0};
    uint64_t key = HASH_START;
    for (int i = 0; i < COUNT_OF(facts); i++)
        key = random_at(key, (uint64_t)facts[i]);
    return key;
}

enum { FEWEST_STEPS = 4, MOST_STEPS = 8 }; // of a piece, which a warp holds in its registers

typedef struct ordered_cuts {
    int64_t tiles, piece_steps, chunk_pieces;
} ordered_cuts;

// A round is one chunk.
static ordered_cuts cut_packed(const problem *problem, int64_t shares, int64_t blocks) {
    enum { SCHEDULERS = 4 };
    const view *w = &problem->views[MATMUL_W];
    int64_t fit = min_i64(CHUNK_BYTES / tile_bytes(w, FEWEST_STEPS), COMPUTING_WARPS) / shares;
    int64_t tiles = choose_tiles(ceil_div(problem->axes[MATMUL_N], FRAGMENT_ROWS), fit,
                                 max_i64(SCHEDULERS / shares, 1), blocks);
    // As many tiles as a block can hold whole take no longer than one, and leave other blocks free
    // to get ready for the next stage, which is worth leaving a few steps to a second round.
    int64_t share_steps = ceil_div(problem->axes[MATMUL_K], shares * FRAGMENT_COLUMNS);
    int64_t held = min_i64(CHUNK_BYTES / tile_bytes(w, MOST_STEPS), COMPUTING_WARPS);
    if (share_steps <= MOST_STEPS + FEWEST_STEPS)
        tiles = max_i64(tiles, held / shares);
    return (ordered_cuts){tiles, tiles * shares <= held ? MOST_STEPS : FEWEST_STEPS,
                          COMPUTING_WARPS};
}

// Each row of a piece is a copy, and short ones are slow. So a round takes several chunks.
static ordered_cuts cut_floats(const problem *problem, int64_t shares, int64_t blocks) {
    int64_t all_tiles = ceil_div(problem->axes[MATMUL_N], FRAGMENT_ROWS);
    return (ordered_cuts){choose_tiles(all_tiles, COMPUTING_WARPS / shares, 1, blocks), MOST_STEPS,
                          CHUNK_BYTES / tile_bytes(&problem->views[MATMUL_W], MOST_STEPS)};
}

bool stage_plan_ordered_product(const step *steps, int count, const capabilities *device,
                                stage_plan *result) {
    enum { LONGEST = 32768, LONGEST_NORMED = 16384 };
    const problem *problem = &steps->problem;
    const view *w = &problem->views[MATMUL_W];
    stage_part main =
        part_of(steps, w->packing ? "matmul_warpgroup_packed" : "matmul_warpgroup_matrix",
                "resident/ordered_matmul.cuh");
    if (!main.launch)
        return false;
    int64_t k = problem->axes[MATMUL_K];
    if (k > (problem->views[MATMUL_NORM_WEIGHT].rank ? LONGEST_NORMED : LONGEST) ||
        (!w->packing && (tiles_x(problem, &steps->plan)->type != ASSAY_BF16 ||
                         !view_is_aligned(w, W_AXIS_K, 16) || k % FRAGMENT_COLUMNS)))
        return false;
    sum_order order = sum_order_of(problem, device);
    int64_t shares = sum_order_shares(order), blocks = blocks_for(steps, count, device);
    ordered_cuts cuts = (w->packing ? cut_packed : cut_floats)(problem, shares, blocks);
    int64_t chains = cuts.tiles * shares, piece_bytes = tile_bytes(w, cuts.piece_steps);
    if ((w->packing && chains * piece_bytes > CHUNK_BYTES) ||
        !begin_product(main, cuts.tiles, cuts.piece_steps, result))
        return false;
    define_for(result, "IS_PACKED", w->packing != PACKING_NONE);
    define_for(result, "ROW_PADDING", 1);
    define_for(result, "SHARES", shares);
    define_for(result, "SHARE_GROUPS", order.groups);
    define_for(result, "CHUNK_PIECES", cuts.chunk_pieces);
    result->number = (uint16_t)(cuts.tiles | __builtin_ctzll((uint64_t)shares) << 4);
    result->running_key = random_at(random_at(HASH_START, w->type), (uint64_t)cuts.piece_steps);
    result->input_key = ordered_input_key(problem);
    result->chunk_bytes = min_i64(chains, cuts.chunk_pieces) * piece_bytes;
    result->work_bytes = 2 * round_up(k, FEWEST_STEPS * FRAGMENT_COLUMNS) + COMPUTING_WARPS * 4;
    result->result_bytes = COMPUTING_WARPS * FRAGMENT_ROWS * 4;
    return true;
}

bool stage_plan_few_outputs(const step *steps, int count, const capabilities *device,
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
