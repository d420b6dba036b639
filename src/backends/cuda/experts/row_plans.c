// Plans for rows that each read their own experts: row_gate.cu and row_down.cu.
#include "backends/cuda/experts/plans.h"
#include "formats/fragments.h"

// Two blocks of this many warps fit on a multiprocessor, one of each kernel.
enum { MOST_WARPS = 16 };

typedef struct row_shape {
    int64_t steps; // along k, of all experts that a sum runs through
    int64_t tiles; // of one matrix
    int64_t sums;  // matrices, for all rows
    int64_t outputs_of_tile;
} row_shape;

// That a lane needs for a tile of weights.
static int64_t registers_for_tile(const view *w) {
    if (!w->packing)
        return 16;
    const format *storage = format_of(w->type);
    return ceil_div(fragments_integer_bytes(storage), 4 * WARP) +
           ceil_div(fragments_scale_bytes(storage), WARP);
}

// How many tiles of weights a warp keeps on their way, and how many steps its loop unrolls.
static void define_rounds(dispatch *kernel, const view *w, int64_t tiles, int64_t turns) {
    enum { WEIGHT_REGISTERS = 24, LONGEST_ROUND = 12 };
    int64_t items = tiles * turns;
    int64_t depth = clamp_i64(WEIGHT_REGISTERS / registers_for_tile(w), 1, items);
    bool fits_tiles = items > LONGEST_ROUND && turns <= LONGEST_ROUND;
    int64_t fitting = depth;
    while (fits_tiles && fitting % turns && turns % fitting)
        fitting--;
    fits_tiles = fits_tiles && 2 * fitting > depth;
    dispatch_define(kernel, "DEPTH", fits_tiles ? fitting : depth);
    dispatch_define(kernel, "ROUND",
                    fits_tiles               ? max_i64(fitting, turns)
                    : items <= LONGEST_ROUND ? items
                                             : depth);
}

// One block for each multiprocessor, since a second wave would cost a second trip to memory. The
// warps set the order of the sums, so they follow from k alone.
static dispatch *plan_product(const problem *problem, const capabilities *device, int operand,
                              row_shape shape, int x_terms, plan *plan) {
    enum { MOST_TILES = 16, STEP_BYTES = 128 };
    bool is_down = operand == EXPERTS_DOWN;
    int64_t turns = ceil_div(shape.steps, MOST_WARPS), warps = ceil_div(shape.steps, turns);
    int64_t most_tiles = min_i64(MOST_TILES, warps * WARP / shape.outputs_of_tile);
    int64_t blocks = max_i64(device->compute_units / shape.sums, 1); // for each matrix
    int64_t tiles = min_i64(ceil_div(shape.tiles, blocks), most_tiles);
    dispatch *kernel =
        plan_gpu_kernel(plan, is_down ? "experts/row_down.cu" : "experts/row_gate.cu",
                        is_down ? "experts_row_down" : "experts_row_gate",
                        shape.sums * ceil_div(shape.tiles, tiles), (int)warps * WARP);
    kernel->shared_bytes =
        (int)(warps * (turns * x_terms * STEP_BYTES + (16 * tiles + 4) * (int64_t)sizeof(float)));
    dispatch_define(kernel, "DIM", problem->axes[EXPERTS_DIM]);
    dispatch_define(kernel, "FFN", problem->axes[EXPERTS_FFN]);
    dispatch_define(kernel, "USED", experts_used(problem));
    dispatch_define(kernel, "X_TERMS", x_terms);
    dispatch_define(kernel, "TILES", tiles);
    define_rounds(kernel, &problem->views[operand], tiles, turns);
    dispatch_define(kernel, "RESIDENT", 2);
    experts_pass_router(kernel, problem);
    return kernel;
}

static const char *plan_rows(const problem *problem, const capabilities *device, int x_terms,
                             plan *plan) {
    const char *refusal = experts_refuse_weights(problem);
    if (refusal)
        return refusal;
    int64_t dim = problem->axes[EXPERTS_DIM], ffn = problem->axes[EXPERTS_FFN];
    if (dim > 16 * KIB)
        return "takes a dim of up to 16,384";
    int64_t hidden = experts_take_scratch(plan, experts_routes(problem) * ffn, sizeof(float));

    row_shape shape = {.steps = ceil_div(dim, FRAGMENT_COLUMNS),
                       .tiles = ffn / ASSAY_GATE_ROWS,
                       .sums = experts_routes(problem),
                       .outputs_of_tile = ASSAY_GATE_ROWS};
    dispatch *gate = plan_product(problem, device, EXPERTS_W, shape, x_terms, plan);
    experts_pass_x(gate, problem);
    experts_pass_weights(gate, problem, EXPERTS_W, true);
    dispatch_scratch(gate, hidden);

    shape = (row_shape){.steps = experts_used(problem) * ceil_div(ffn, FRAGMENT_COLUMNS),
                        .tiles = ceil_div(dim, FRAGMENT_ROWS),
                        .sums = problem->axes[EXPERTS_ROWS],
                        .outputs_of_tile = FRAGMENT_ROWS};
    dispatch *down = plan_product(problem, device, EXPERTS_DOWN, shape, x_terms, plan);
    experts_pass_weights(down, problem, EXPERTS_DOWN, false);
    experts_pass_ending(down, problem);
    dispatch_scratch(down, hidden);
    return NULL;
}

const char *cuda_plan_experts_rows_bf16(const problem *problem, const capabilities *device,
                                        plan *plan) {
    return plan_rows(problem, device, 1, plan);
}

const char *cuda_plan_experts_rows(const problem *problem, const capabilities *device, plan *plan) {
    return plan_rows(problem, device, 3, plan);
}
