// Plans for the products in tiles that any GPU can run.
#include "backends/cuda/matmul/tile_plans.h"

// ---- register_tiles ----

typedef struct register_shape {
    int tile_m, tile_n, own_m, own_n, depth, resident;
} register_shape;

static void plan_registers(const problem *problem, const capabilities *device, register_shape shape,
                           plan *plan) {
    dispatch *kernel = tiles_plan(
        problem, plan, "matmul/register_tiles.cu", "matmul_register_tiles",
        shape.tile_m / shape.own_m * (shape.tile_n / shape.own_n), shape.tile_m, shape.tile_n);
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "TILE_N", shape.tile_n);
    dispatch_define(kernel, "OWN_M", shape.own_m);
    dispatch_define(kernel, "OWN_N", shape.own_n);
    dispatch_define(kernel, "DEPTH", shape.depth);
    dispatch_define(kernel, "RESIDENT", shape.resident);

    dispatch_define(kernel, "WHOLE_ROUNDS", problem->axes[MATMUL_K] % shape.depth == 0);
    dispatch_define(kernel, "X_ALIGNED_ACROSS", view_is_aligned(&problem->views[MATMUL_X], 1, 16));
    dispatch_define(kernel, "W_ALIGNED_ACROSS", view_is_aligned(&problem->views[MATMUL_W], 1, 16));
    kernel->shared_bytes = 2 * shape.depth * (shape.tile_m + shape.tile_n + 8) * (int)sizeof(float);
    cuda_spread_evenly(kernel, device);
}

const char *cuda_plan_register_tiles(const problem *problem, const capabilities *device,
                                     plan *plan) {
    static const register_shape shapes[] = {
        {.tile_m = 128, .tile_n = 256, .own_m = 8, .own_n = 16, .depth = 16, .resident = 1},
        {.tile_m = 64, .tile_n = 128, .own_m = 4, .own_n = 8, .depth = 16, .resident = 1},
        {.tile_m = 32, .tile_n = 64, .own_m = 4, .own_n = 4, .depth = 32, .resident = 1},
        {.tile_m = 32, .tile_n = 32, .own_m = 4, .own_n = 4, .depth = 32, .resident = 1},
    };
    if (format_is_quantized(problem->views[MATMUL_W].type))
        return "needs weights of a float type";
    if (problem->invariant)
        return "is too slow on few rows to be invariant";
    const register_shape *shape = shapes;
    while (shape < shapes + COUNT_OF(shapes) - 1 &&
           tiles_are_too_large(problem, device, shape->tile_m, shape->tile_n))
        shape++;
    plan_registers(problem, device, *shape, plan);
    return tiles_refuse_sizes(problem);
}

// ---- warp_matrix and warp_packed ----

typedef struct warp_shape {
    int tile_m, tile_n, warp_m, warp_n, stages;
} warp_shape;

static warp_shape choose_warp_shape(const problem *problem, const capabilities *device,
                                    const plan *plan) {
    static const warp_shape shapes[] = {
        {.tile_m = 128, .tile_n = 128, .warp_m = 64, .warp_n = 32, .stages = 3},
        {.tile_m = 64, .tile_n = 64, .warp_m = 32, .warp_n = 16, .stages = 5},
        {.tile_m = 16, .tile_n = 32, .warp_m = 16, .warp_n = 16, .stages = 12},
    };
    bool along_k =
        tiles_lie_along_k(tiles_x(problem, plan)) && tiles_lie_along_k(&problem->views[MATMUL_W]);
    const warp_shape *shape = shapes;
    while (shape < shapes + (along_k ? 2 : 1) &&
           tiles_are_too_large(problem, device, shape->tile_m, shape->tile_n))
        shape++;
    return *shape;
}

static const char *plan_warps(const problem *problem, const capabilities *device, rounding rounded,
                              plan *plan) {
    const char *refusal = tiles_refuse_halves(problem, rounded);
    if (refusal)
        return refusal;
    tiles_prepare_x(problem, tiles_multiplied_type(problem, rounded), false, plan);
    warp_shape shape = choose_warp_shape(problem, device, plan);
    int warps = shape.tile_m / shape.warp_m * (shape.tile_n / shape.warp_n);
    dispatch *kernel = tiles_plan(problem, plan, "matmul/warp_matrix.cu", "matmul_warp_matrix",
                                  WARP * warps, shape.tile_m, shape.tile_n);
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "TILE_N", shape.tile_n);
    dispatch_define(kernel, "WARP_M", shape.warp_m);
    dispatch_define(kernel, "WARP_N", shape.warp_n);
    dispatch_define(kernel, "STAGES", shape.stages);
    kernel->shared_bytes = shape.stages * (shape.tile_m + shape.tile_n) * TILE_LINE_BYTES;
    cuda_spread_evenly(kernel, device);
    tiles_add_x(kernel, problem, plan);
    return NULL;
}

const char *cuda_plan_warp_matrix(const problem *problem, const capabilities *device, plan *plan) {
    return plan_warps(problem, device, ROUND_NOTHING, plan);
}

const char *cuda_plan_warp_bf16(const problem *problem, const capabilities *device, plan *plan) {
    return plan_warps(problem, device, ROUND_X, plan);
}

const char *cuda_plan_warp_recast(const problem *problem, const capabilities *device, plan *plan) {
    return plan_warps(problem, device, ROUND_X_AND_W, plan);
}

typedef struct packed_warp_shape {
    int tile_m, tiles, depth;
} packed_warp_shape;

static void plan_packed_warps(const problem *problem, const capabilities *device,
                              packed_warp_shape shape, plan *plan) {
    enum { WARPS = 4, STAGES = 4 };
    tiles_prepare_x(problem, ASSAY_BF16, true, plan);
    dispatch *kernel = tiles_plan(problem, plan, "matmul/warp_packed.cu", "matmul_warp_packed",
                                  WARPS * WARP, shape.tile_m, WARPS * shape.tiles * 16);
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "TILES", shape.tiles);
    dispatch_define(kernel, "DEPTH", shape.depth);
    dispatch_define(kernel, "STAGES", STAGES);
    kernel->shared_bytes = STAGES * shape.tile_m * TILE_LINE_BYTES;
    cuda_spread_evenly(kernel, device);
    tiles_add_x(kernel, problem, plan);
}

// The weights that are on their way get the registers that the sums leave.
const char *cuda_plan_warp_packed(const problem *problem, const capabilities *device, plan *plan) {
    static const packed_warp_shape shapes[] = {
        {.tile_m = 128, .tiles = 2, .depth = 1},
        {.tile_m = 64, .tiles = 2, .depth = 2},
        {.tile_m = 32, .tiles = 1, .depth = 4},
        {.tile_m = 16, .tiles = 1, .depth = 4},
    };
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    const packed_warp_shape *shape = shapes;
    while (shape < shapes + COUNT_OF(shapes) - 1 &&
           tiles_are_too_large(problem, device, shape->tile_m, 64 * shape->tiles))
        shape++;
    plan_packed_warps(problem, device, *shape, plan);
    return tiles_refuse_sizes(problem);
}
