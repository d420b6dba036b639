#include "backends/cuda/matmul/cluster_plans.h"

#include "backends/cuda/matmul/tile_plans.h"

// TMA is slow to make up rows that do not exist, and what lies in their place reaches no output.
// Parts overlap where the rows do not divide evenly.
int cluster_add_map(dispatch *kernel, const problem *problem, const plan *plan, int operand,
                    int rows, int sharers) {
    bool is_copy = operand == MATMUL_X && plan->scratch_tensor.rank;
    bool along_k = is_copy || tiles_lie_along_k(&problem->views[operand]);
    int64_t present = problem->axes[operand == MATMUL_X ? MATMUL_M : MATMUL_N];
    int lines = (int)ceil_div(along_k ? min_i64(rows, present) : TILE_K, sharers);
    dispatch_tile_map(kernel, is_copy ? SCRATCH_OPERAND : operand, !along_k, lines);
    return along_k ? (rows - lines * sharers) * TILE_LINE_BYTES : 0;
}

// As in cluster_tiles.cuh.
typedef enum role { ROLE_ALONE, ROLE_LEADER, ROLE_FOLLOWER } role;

// Patches go so far down before they go across, which makes those of a round about a square.
static int band_of(matrix_shape shape, patch_rounds all) {
    return shape.patch_a ? 2048 / (shape.tile_a * shape.patch_a) : shape_band(shape, all.rounds);
}

static void define_tiles(dispatch *kernel, matrix_shape shape, patch_rounds all) {
    dispatch_define(kernel, "TILE_A", shape.tile_a);
    dispatch_define(kernel, "TILE_B", shape.tile_b);
    dispatch_define(kernel, "CLUSTER_A", shape.cluster_a);
    dispatch_define(kernel, "CLUSTER_B", shape.cluster_b);
    dispatch_define(kernel, "PATCH_A", all.along_a);
    dispatch_define(kernel, "PATCH_B", all.along_b);
    dispatch_define(kernel, "SPLIT", shape.split);
    dispatch_define(kernel, "SWAPPED", shape.swapped);
    dispatch_define(kernel, "TURNS_BACK", shape.turns_back);
    dispatch_define(kernel, "HEAD_START", 4);
    dispatch_define(kernel, "RESIDENT", 1);
    dispatch_define(kernel, "BOX_SLOTS", shape.boxes.slots);
    dispatch_define(kernel, "HELD_BOXES", shape.boxes.held);
}

static void add_tiles(dispatch *kernel, const problem *problem, const plan *plan,
                      matrix_shape shape, patch_rounds all, role role) {
    int a = shape.swapped ? MATMUL_W : MATMUL_X, b = shape.swapped ? MATMUL_X : MATMUL_W;
    bool follows = role == ROLE_FOLLOWER;
    int64_t taken = follows ? all.each - all.led : all.led;
    kernel->groups =
        shape.split * (shape.split > 1 ? all.patches : taken) * all.along_a * all.along_b;
    kernel->joins_previous = follows;
    define_tiles(kernel, shape, all);
    dispatch_define(kernel, "ROLE", role);
    int spare_bytes = cluster_add_map(kernel, problem, plan, a, shape.tile_a, shape.cluster_b);
    spare_bytes += cluster_add_map(kernel, problem, plan, b, shape.tile_b, shape.cluster_a);
    dispatch_i32(kernel, spare_bytes);
    dispatch_i32(kernel, band_of(shape, all));
    dispatch_i32(kernel, all.each);
    dispatch_i32(kernel, follows ? all.led : 0);
    dispatch_i32(kernel, taken);
    if (shape.boxes.count)
        dispatch_tile_map(kernel, MATMUL_OUT, false, BOX_ROWS);
}

const char *cluster_plan(const problem *problem, const capabilities *device, matrix_shape shape,
                         cluster_kernel *add_kernel, plan *plan) {
    patch_rounds all = shape_rounds(problem, device, shape);
    if (all.patches > LONGEST_AXIS / (all.along_a * all.along_b))
        return "takes up to 2^30 tiles";
    bool has_follower = all.led < all.each;
    matrix_shape first = shape;
    first.cluster_a = all.along_a;
    first.cluster_b = all.along_b;
    add_tiles(add_kernel(problem, device, first, plan), problem, plan, first, all,
              has_follower ? ROLE_LEADER : ROLE_ALONE);
    if (has_follower)
        add_tiles(add_kernel(problem, device, shape, plan), problem, plan, shape, all,
                  ROLE_FOLLOWER);
    return NULL;
}
