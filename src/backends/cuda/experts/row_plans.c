// Plans for rows that each read their own experts: row_gate.cu and row_down.cu.
#include "backends/cuda/experts/plans.h"
#include "backends/cuda/matmul/shapes.h"
#include "formats/fragments.h"

// Two blocks of this many warps fit on a multiprocessor, one of each kernel.
enum { MOST_WARPS = 16 };

typedef struct row_shape {
    int64_t length, slots; // k, and how many experts a sum runs through
    int64_t tiles;         // of one matrix
    int64_t sums;          // matrices, for all rows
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

// A ring takes longer to start than plain loads do. Both kernels have one, or neither.
static bool pays_to_stage(const problem *problem, const capabilities *device) {
    enum { LEAST_TILES = 384 }; // of gate and up, for each multiprocessor
    int64_t tiles = problem->axes[EXPERTS_FFN] / ASSAY_GATE_ROWS *
                    ceil_div(problem->axes[EXPERTS_DIM], FRAGMENT_COLUMNS);
    return device->architecture == 90 && problem->views[EXPERTS_W].packing &&
           problem->views[EXPERTS_DOWN].packing &&
           saturating_mul(experts_routes(problem), tiles) / device->compute_units >= LEAST_TILES;
}

// Returns how many stages the ring has, or 0 where registers must serve.
//
// A block of each kernel must fit on a multiprocessor. The driver gives one only the shared memory
// that blocks of the first kernel could use, so each asks for nearly half of all.
static int64_t plan_ring(dispatch *kernel, const view *w, row_shape shape, int64_t tiles) {
    enum { BARRIER_BYTES = 32, LEAST_BYTES = 100 * KIB, MOST_BYTES = 112 * KIB };
    int64_t steps = ceil_div(shape.length, FRAGMENT_COLUMNS), runs = tiles * shape.slots;
    int64_t stage_bytes = shape_staged_weight_bytes(w, (int)steps) + BARRIER_BYTES;
    int64_t stages =
        min_i64((MOST_BYTES - kernel->shared_bytes) / stage_bytes, min_i64(runs, WARP));
    if (stages < runs && (stages < 2 || steps * WARP < kernel->threads))
        return 0;
    kernel->shared_bytes = (int)max_i64(kernel->shared_bytes + stages * stage_bytes, LEAST_BYTES);
    return stages;
}

// One block for each multiprocessor, since a second wave would cost a second trip to memory. The
// warps set the order of the sums, so they follow from k alone.
static dispatch *plan_product(const problem *problem, const capabilities *device, int operand,
                              row_shape shape, int x_terms, plan *plan) {
    enum { MOST_TILES = 16, STEP_BYTES = 128 };
    bool is_down = operand == EXPERTS_DOWN;
    const view *w = &problem->views[operand];
    int64_t steps = shape.slots * ceil_div(shape.length, FRAGMENT_COLUMNS);
    int64_t turns = ceil_div(steps, MOST_WARPS), warps = ceil_div(steps, turns);
    int64_t most_tiles = min_i64(MOST_TILES, warps * WARP / shape.outputs_of_tile);
    int64_t blocks = max_i64(device->compute_units / shape.sums, 1); // for each matrix
    int64_t tiles = min_i64(ceil_div(shape.tiles, blocks), most_tiles);
    dispatch *kernel =
        plan_gpu_kernel(plan, is_down ? "experts/row_down.cu" : "experts/row_gate.cu",
                        is_down ? "experts_row_down" : "experts_row_gate",
                        shape.sums * ceil_div(shape.tiles, tiles), (int)warps * WARP);
    kernel->shared_bytes =
        (int)(warps * (turns * x_terms * STEP_BYTES + (16 * tiles + 4) * (int64_t)sizeof(float)));
    dispatch_define(kernel, is_down ? "DIM" : "FFN",
                    problem->axes[is_down ? EXPERTS_DIM : EXPERTS_FFN]);
    dispatch_define(kernel, "LENGTH", shape.length);
    dispatch_define(kernel, "SLOTS", shape.slots);
    dispatch_define(kernel, "USED", experts_used(problem));
    dispatch_define(kernel, "X_TERMS", x_terms);
    dispatch_define(kernel, "TILES", tiles);
    int64_t stages = pays_to_stage(problem, device) ? plan_ring(kernel, w, shape, tiles) : 0;
    dispatch_define(kernel, "STAGES", stages);
    if (stages == 0)
        define_rounds(kernel, w, tiles, turns);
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

    row_shape shape = {.length = dim,
                       .slots = 1,
                       .tiles = ffn / ASSAY_GATE_ROWS,
                       .sums = experts_routes(problem),
                       .outputs_of_tile = ASSAY_GATE_ROWS};
    dispatch *gate = plan_product(problem, device, EXPERTS_W, shape, x_terms, plan);
    experts_pass_x(gate, problem);
    experts_pass_weights(gate, problem, EXPERTS_W, true);
    dispatch_scratch(gate, hidden);

    shape = (row_shape){.length = ffn,
                        .slots = experts_used(problem),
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
