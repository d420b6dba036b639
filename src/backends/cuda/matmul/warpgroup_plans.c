// Plans for the products in tiles on Hopper.
#include "backends/cuda/matmul/shapes.h"
#include "backends/cuda/matmul/tile_plans.h"

// For tiles of `rows` rows, of which each of `sharers` blocks fetches a part. Returns how many
// bytes fewer than a whole tile's arrive: TMA is slow to make up rows that do not exist, and what
// lies in their place reaches no output. Parts overlap where the rows do not divide evenly.
static int add_map(dispatch *kernel, const problem *problem, const plan *plan, int operand,
                   int rows, int sharers) {
    bool is_copy = operand == MATMUL_X && plan->scratch_tensor.rank;
    bool along_k = is_copy || tiles_lie_along_k(&problem->views[operand]);
    int64_t present = problem->axes[operand == MATMUL_X ? MATMUL_M : MATMUL_N];
    int lines = (int)ceil_div(along_k ? min_i64(rows, present) : TILE_K, sharers);
    dispatch_tile_map(kernel, is_copy ? SCRATCH_OPERAND : operand, !along_k, lines);
    return along_k ? (rows - lines * sharers) * TILE_LINE_BYTES : 0;
}

static void add_shared(dispatch *kernel, shared_layout layout) {
    int stages = shape_ring_stages(layout);
    kernel->shared_bytes = stages * layout.stage_bytes + shape_fixed_bytes(layout);
    dispatch_define(kernel, "STAGES", stages);
    dispatch_define(kernel, "SPLIT", layout.split);
}

// ---- warpgroup_matrix ----

// Where the sums leave too few registers for a residual, spare warps give up theirs.
static int matrix_threads(matrix_shape shape) {
    int multiplying = shape.take_turns ? 8 : shape.tile_a / 16;
    int sums = shape.tile_a * shape.tile_b * (shape.own_shares > 1 ? 2 : 1);
    bool is_crowded = shape.take_turns || (multiplying > 4 && sums > 128 * 192);
    return WARP * (multiplying + (is_crowded ? FETCHING_WARPS : 1));
}

static const char *plan_matrix(const problem *problem, const capabilities *device,
                               matrix_shape shape, plan *plan) {
    int cluster = shape.cluster_a * shape.cluster_b * shape.split;
    int down = shape.tile_a * shape.cluster_a, across = shape.tile_b * shape.cluster_b;
    dispatch *kernel = tiles_plan(problem, plan, "matmul/warpgroup_matrix.cu",
                                  "matmul_warpgroup_matrix", matrix_threads(shape),
                                  shape.swapped ? across : down, shape.swapped ? down : across);
    if (kernel->groups > LONGEST_AXIS)
        return "takes up to 2^30 tiles";
    // No more clusters than its rounds need: those of a round then share more of their operands.
    int64_t rounds = ceil_div(kernel->groups, shape_clusters_at_once(device, cluster));
    if (shape.split == 1)
        kernel->groups = ceil_div(kernel->groups, rounds);
    kernel->groups *= cluster;
    dispatch_define(kernel, "TILE_A", shape.tile_a);
    dispatch_define(kernel, "TILE_B", shape.tile_b);
    dispatch_define(kernel, "CLUSTER_A", shape.cluster_a);
    dispatch_define(kernel, "CLUSTER_B", shape.cluster_b);
    dispatch_define(kernel, "HEAD_START", 4);
    dispatch_define(kernel, "SWAPPED", shape.swapped);
    dispatch_define(kernel, "RESIDENT", 1);
    dispatch_define(kernel, "TAKE_TURNS", shape.take_turns);
    dispatch_define(kernel, "OWN_SHARES", shape.own_shares);
    dispatch_define(kernel, "IS_ORDERED", problem->invariant && shape.split > 1);
    add_shared(kernel, shape_matrix_layout(device, shape));
    int a = shape.swapped ? MATMUL_W : MATMUL_X, b = shape.swapped ? MATMUL_X : MATMUL_W;
    int spare_bytes = add_map(kernel, problem, plan, a, shape.tile_a, shape.cluster_b);
    spare_bytes += add_map(kernel, problem, plan, b, shape.tile_b, shape.cluster_a);
    dispatch_i32(kernel, spare_bytes);
    dispatch_i32(kernel, shape_band(shape, rounds));
    return NULL;
}

static const char *plan_halves(const problem *problem, const capabilities *device, rounding rounded,
                               plan *plan) {
    const char *refusal =
        device->architecture == 90 ? tiles_refuse_halves(problem, rounded) : NEEDS_HOPPER;
    if (refusal)
        return refusal;
    tiles_prepare_x(problem, tiles_multiplied_type(problem, rounded), false, plan);
    return plan_matrix(problem, device,
                       shape_for_warpgroup_matrix(problem, tiles_x(problem, plan), device), plan);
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
    dispatch_i32(kernel, add_map(kernel, problem, plan, MATMUL_X, shape.tile_m, 1));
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
