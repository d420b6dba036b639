// Plans for products of many rows of bf16 or f16 on tensor cores.
#include "backends/cuda/matmul/plans.h"

enum { TILE_K = 64 };

static bool is_along_k(const view *operand) {
    return view_is_contiguous(operand, 2) && (operand->shape[2] > 1 || operand->strides[1] != 1);
}

// Whether the operand is lines that are contiguous, distinct, and start on 16 bytes.
static bool has_aligned_lines(const view *operand) {
    int inner = is_along_k(operand) ? 2 : 1, outer = 3 - inner;
    return view_is_contiguous(operand, inner) && operand->address % 16 == 0 &&
           operand->strides[0] % 8 == 0 && operand->strides[outer] % 8 == 0 &&
           (operand->strides[outer] > 0 || operand->shape[outer] == 1) &&
           operand->bytes < 1024 * GIB;
}

static const char *refuse(const problem *problem) {
    const view *x = &problem->views[MATMUL_X], *w = &problem->views[MATMUL_W];
    if (x->type != w->type || (w->type != ASSAY_BF16 && w->type != ASSAY_F16))
        return "needs x and w both bf16 or both f16";
    if (!has_aligned_lines(x) || !has_aligned_lines(w))
        return "needs rows that start on 16 bytes";
    for (int axis = MATMUL_BATCH; axis <= MATMUL_K; axis++)
        if (problem->axes[axis] > LONGEST_AXIS)
            return "takes sizes up to 2^30";
    if (problem->axes[MATMUL_M] <= MATMUL_FEW_ROWS || problem->invariant)
        return "takes more than 8 rows, and is not invariant";
    return NULL;
}

static dispatch *plan_tiles(const problem *problem, plan *plan, const char *source,
                            const char *entry, int threads, int rows, int columns) {
    dispatch *kernel = cuda_plan_product(problem, plan, source, entry, threads, rows, columns);
    dispatch_define(kernel, "X_ALONG_K", is_along_k(&problem->views[MATMUL_X]));
    dispatch_define(kernel, "W_ALONG_K", is_along_k(&problem->views[MATMUL_W]));
    dispatch_define(kernel, "CAPPED", problem->parameters[MATMUL_SOFTCAP] > 0);
    return kernel;
}

const char *cuda_plan_warp_matrix(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    enum { TILE = 128, STAGES = 3 };
    dispatch *kernel =
        plan_tiles(problem, plan, "matmul/warp_matrix.cu", "matmul_warp_matrix", 256, TILE, TILE);
    kernel->shared_bytes = STAGES * 2 * TILE * TILE_K * 2;
    return refuse(problem);
}

typedef struct warpgroup_shape {
    int tile_m, tile_n, cluster_m, cluster_n, stages;
} warpgroup_shape;

static void add_tile_map(dispatch *kernel, const problem *problem, int operand, int rows,
                         int sharers) {
    bool along_k = is_along_k(&problem->views[operand]);
    dispatch_tile_map(kernel, operand, !along_k, (along_k ? rows : TILE_K) / sharers);
}

static const char *plan_warpgroups(const problem *problem, const capabilities *device,
                                   warpgroup_shape shape, plan *plan) {
    int cluster = shape.cluster_m * shape.cluster_n,
        stage_bytes = (shape.tile_m + shape.tile_n) * TILE_K * 2;
    dispatch *kernel = plan_tiles(problem, plan, "matmul/warpgroup_matrix.cu",
                                  "matmul_warpgroup_matrix", 2 * shape.tile_m + WARP,
                                  shape.tile_m * shape.cluster_m, shape.tile_n * shape.cluster_n);
    if (kernel->groups > INT32_MAX / 2)
        return "takes up to 2^30 tiles";
    int stages = (int)min_i64(shape.stages, device->shared_bytes / (stage_bytes + 16));
    kernel->groups = cluster * min_i64(kernel->groups, device->compute_units / cluster);
    kernel->shared_bytes = stages * (stage_bytes + 16); // each has two barriers
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "TILE_N", shape.tile_n);
    dispatch_define(kernel, "CLUSTER_M", shape.cluster_m);
    dispatch_define(kernel, "CLUSTER_N", shape.cluster_n);
    dispatch_define(kernel, "STAGES", stages);
    add_tile_map(kernel, problem, MATMUL_X, shape.tile_m, shape.cluster_n);
    add_tile_map(kernel, problem, MATMUL_W, shape.tile_n, shape.cluster_m);
    return NULL;
}

// The shape that takes the fewest cycles: its rounds of tiles, each at the pace of the tensor cores
// or of the copies that feed them.
static warpgroup_shape choose_shape(const problem *problem, const capabilities *device) {
    static const warpgroup_shape shapes[] = {
        {128, 256, 2, 1, 4}, {128, 256, 1, 1, 4}, {128, 192, 1, 2, 5}, {128, 128, 1, 2, 6},
        {128, 64, 1, 2, 8},  {64, 128, 1, 1, 8},  {64, 64, 1, 1, 8},   {64, 32, 1, 1, 8},
    };
    const int64_t *axes = problem->axes;
    warpgroup_shape best = shapes[0];
    double fewest = 1e300;
    for (const warpgroup_shape *next = shapes; next < shapes + COUNT_OF(shapes); next++) {
        if (next->tile_n % 64 && !is_along_k(&problem->views[MATMUL_W]))
            continue;
        int64_t clusters = axes[MATMUL_BATCH] *
                           ceil_div(axes[MATMUL_M], next->tile_m * next->cluster_m) *
                           ceil_div(axes[MATMUL_N], next->tile_n * next->cluster_n);
        int64_t rounds =
            ceil_div(clusters, device->compute_units / (next->cluster_m * next->cluster_n));
        int64_t multiplying = next->tile_m * next->tile_n / 64,
                copying = 2 * (next->tile_m + next->tile_n);
        double cycles = (double)rounds * (double)max_i64(multiplying, copying);
        if (cycles < fewest) {
            fewest = cycles;
            best = *next;
        }
    }
    return best;
}

const char *cuda_plan_warpgroup_matrix(const problem *problem, const capabilities *device,
                                       plan *plan) {
    const char *refusal = device->architecture == 90 ? refuse(problem) : "needs Hopper (sm_90)";
    return refusal ? refusal
                   : plan_warpgroups(problem, device, choose_shape(problem, device), plan);
}
