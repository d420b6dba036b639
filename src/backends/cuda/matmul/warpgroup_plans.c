// Plans for the products in tiles on Hopper.
#include "backends/cuda/matmul/cluster_plans.h"
#include "backends/cuda/matmul/tile_plans.h"

static void add_shared(dispatch *kernel, shared_layout layout) {
    int stages = shape_ring_stages(layout);
    kernel->shared_bytes = stages * layout.stage_bytes + shape_fixed_bytes(layout);
    dispatch_define(kernel, "STAGES", stages);
}

// ---- warpgroup_matrix ----

// Where the sums leave too few registers for a residual or for boxes, spare warps give up theirs.
static int matrix_threads(matrix_shape shape) {
    int multiplying = shape.take_turns ? 8 : shape.tile_a / 16;
    int sums = shape.tile_a * shape.tile_b * (shape.own_shares > 1 ? 2 : 1);
    bool is_crowded = shape.take_turns || shape.boxes.held || (multiplying > 4 && sums > 128 * 192);
    return WARP * (multiplying + (is_crowded ? FETCHING_WARPS : 1));
}

static dispatch *add_matrix(const problem *problem, const capabilities *device, matrix_shape shape,
                            plan *plan) {
    dispatch *kernel = tiles_plan(problem, plan, "matmul/warpgroup_matrix.cu",
                                  "matmul_warpgroup_matrix", matrix_threads(shape), 1, 1);
    dispatch_define(kernel, "TAKE_TURNS", shape.take_turns);
    dispatch_define(kernel, "OWN_SHARES", shape.own_shares);
    dispatch_define(kernel, "IS_ORDERED", problem->invariant && shape.split > 1);
    add_shared(kernel, shape_matrix_layout(device, shape));
    return kernel;
}

static const char *plan_halves(const problem *problem, const capabilities *device, rounding rounded,
                               plan *plan) {
    const char *refusal =
        device->architecture == 90 ? tiles_refuse_halves(problem, rounded) : NEEDS_HOPPER;
    if (refusal)
        return refusal;
    tiles_prepare_x(problem, tiles_multiplied_type(problem, rounded), false, plan);
    matrix_shape shape = shape_for_warpgroup_matrix(problem, tiles_x(problem, plan), device);
    return cluster_plan(problem, device, shape, add_matrix, plan);
}

const char *cuda_plan_warpgroup_matrix(const problem *problem, const capabilities *device,
                                       plan *plan) {
    return plan_halves(problem, device, ROUND_NOTHING, plan);
}

const char *cuda_plan_warpgroup_bf16(const problem *problem, const capabilities *device,
                                     plan *plan) {
    return plan_halves(problem, device, ROUND_X, plan);
}

const char *cuda_plan_warpgroup_recast(const problem *problem, const capabilities *device,
                                       plan *plan) {
    return plan_halves(problem, device, ROUND_X_AND_W, plan);
}

// ---- warpgroup_packed ----

static void plan_packed(const problem *problem, const capabilities *device, packed_shape shape,
                        plan *plan) {
    enum { DRIVER_BYTES = 1024, STAGE_ALIGNMENT = 1024 };
    int warps = 4 * shape.warpgroups, resident = shape.warpgroups == 1 ? 2 : 1;
    int steps =
        (int)clamp_i64(256 / next_power_of_two(shape.tile_m) / resident, 1, 4); // of a stage
    int unrolled = (int)max_i64(steps, 2);
    tiles_prepare_x(problem, ASSAY_BF16, true, plan);
    dispatch *kernel =
        tiles_plan(problem, plan, "matmul/warpgroup_packed.cu", "matmul_warpgroup_packed",
                   WARP * (warps + FETCHING_WARPS), shape.tile_m, 16 * warps);
    kernel->groups *= shape.split;
    dispatch_define(kernel, "SPLIT", shape.split);
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "STEPS", steps);
    dispatch_define(kernel, "UNROLLED", unrolled);
    dispatch_define(kernel, "RESIDENT", resident);
    dispatch_define(kernel, "WHOLE_ROUNDS",
                    ceil_div(problem->axes[MATMUL_K], TILE_K) % unrolled == 0);
    dispatch_define(kernel, "HEAD_START", 8 / steps);
    dispatch_define(kernel, "OWN_SHARES", shape.own_shares);
    int weight_bytes = warps * shape_staged_weight_bytes(&problem->views[MATMUL_W], steps);
    add_shared(kernel,
               (shared_layout){.room_bytes =
                                   (device->shared_bytes + DRIVER_BYTES) / resident - DRIVER_BYTES,
                               .stage_bytes = steps * shape.tile_m * TILE_LINE_BYTES +
                                              (int)round_up(weight_bytes, STAGE_ALIGNMENT),
                               .most_stages = 12 / steps,
                               .outputs = shape.tile_m * 16 * warps,
                               .split = shape.split});
    cuda_spread_evenly(kernel, device);
    dispatch_i32(kernel, cluster_add_map(kernel, problem, plan, MATMUL_X, shape.tile_m, 1));
}

const char *cuda_plan_warpgroup_packed(const problem *problem, const capabilities *device,
                                       plan *plan) {
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    const char *refusal = device->architecture == 90 ? tiles_refuse_sizes(problem) : NEEDS_HOPPER;
    if (!refusal)
        plan_packed(problem, device, shape_for_warpgroup_packed(problem, device), plan);
    return refusal;
}
