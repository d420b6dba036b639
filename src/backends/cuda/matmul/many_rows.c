// Plans for products of many rows: in register tiles, and on tensor cores.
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

static const char *refuse_sizes(const problem *problem) {
    for (int axis = MATMUL_BATCH; axis <= MATMUL_K; axis++)
        if (problem->axes[axis] > LONGEST_AXIS)
            return "takes sizes up to 2^30";
    if (problem->axes[MATMUL_M] <= MATMUL_FEW_ROWS || problem->invariant)
        return "takes more than 8 rows, and is not invariant";
    return NULL;
}

static const char *refuse_halves(const view *x, const view *w) {
    if (x->type != w->type || (w->type != ASSAY_BF16 && w->type != ASSAY_F16))
        return "needs x and w both bf16 or both f16";
    return has_aligned_lines(x) && has_aligned_lines(w) ? NULL
                                                        : "needs rows that start on 16 bytes";
}

static int64_t tile_count(const problem *problem, int rows, int columns) {
    const int64_t *axes = problem->axes;
    return axes[MATMUL_BATCH] * ceil_div(axes[MATMUL_M], rows) * ceil_div(axes[MATMUL_N], columns);
}

// The x that the product reads: the caller's, or its rounded copy if the plan has made one.
static const view *activations(const problem *problem, const plan *plan) {
    return plan->scratch_tensor.rank ? &plan->scratch_tensor : &problem->views[MATMUL_X];
}

static dispatch *plan_tiles(const problem *problem, plan *plan, const char *source,
                            const char *entry, int threads, int rows, int columns) {
    dispatch *kernel = cuda_plan_product(problem, plan, source, entry, threads, rows, columns);
    dispatch_define(kernel, "X_ALONG_K", is_along_k(activations(problem, plan)));
    dispatch_define(kernel, "W_ALONG_K", is_along_k(&problem->views[MATMUL_W]));
    dispatch_define(kernel, "CAPPED", problem->parameters[MATMUL_SOFTCAP] > 0);
    return kernel;
}

// ---- register_tiles and warp_matrix ----

typedef struct register_shape {
    int tile, own, depth, resident;
} register_shape;

static const char *plan_registers(const problem *problem, register_shape shape, plan *plan) {
    if (format_is_quantized(problem->views[MATMUL_W].type))
        return "needs weights of a float type";
    int side = shape.tile / shape.own;
    dispatch *kernel = plan_tiles(problem, plan, "matmul/register_tiles.cu",
                                  "matmul_register_tiles", side * side, shape.tile, shape.tile);
    dispatch_define(kernel, "TILE", shape.tile);
    dispatch_define(kernel, "OWN", shape.own);
    dispatch_define(kernel, "DEPTH", shape.depth);
    dispatch_define(kernel, "RESIDENT", shape.resident);
    dispatch_define(kernel, "WHOLE_ROUNDS", problem->axes[MATMUL_K] % shape.depth == 0);
    dispatch_define(kernel, "X_ALIGNED_ACROSS", view_is_aligned(&problem->views[MATMUL_X], 1, 16));
    dispatch_define(kernel, "W_ALIGNED_ACROSS", view_is_aligned(&problem->views[MATMUL_W], 1, 16));
    return refuse_sizes(problem);
}

// The largest tile that still gives every multiprocessor work.
const char *cuda_plan_register_tiles(const problem *problem, const capabilities *device,
                                     plan *plan) {
    static const register_shape shapes[] = {{128, 8, 16, 2}, {64, 4, 32, 2}, {32, 4, 16, 1}};
    const register_shape *shape = shapes;
    while (shape < shapes + 2 &&
           4 * tile_count(problem, shape->tile, shape->tile) < 3L * device->compute_units)
        shape++;
    return plan_registers(problem, *shape, plan);
}

const char *cuda_plan_warp_matrix(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    enum { TILE = 128, STAGES = 3 };
    dispatch *kernel =
        plan_tiles(problem, plan, "matmul/warp_matrix.cu", "matmul_warp_matrix", 256, TILE, TILE);
    kernel->shared_bytes = STAGES * 2 * TILE * TILE_K * 2;
    const char *refusal = refuse_halves(&problem->views[MATMUL_X], &problem->views[MATMUL_W]);
    return refusal ? refusal : refuse_sizes(problem);
}

// ---- Hopper ----

static const char *refuse_hopper(const problem *problem, const capabilities *device) {
    return device->architecture == 90 ? refuse_sizes(problem) : "needs Hopper (sm_90)";
}

// Rounds x to bf16 in a dispatch of its own, unless the copy engine can take it as it is.
static void plan_rounding(const problem *problem, plan *plan) {
    enum { THREADS = 256, RUNS = 2 };
    const view *x = &problem->views[MATMUL_X];
    if (x->type == ASSAY_BF16 && is_along_k(x) && has_aligned_lines(x))
        return;
    int64_t pitch = round_up(x->shape[2], 8), matrices = x->strides[0] ? x->shape[0] : 1;
    plan->scratch_bytes = 2 * matrices * x->shape[1] * pitch;
    plan->scratch_tensor = (view){3, ASSAY_BF16, .shape = {matrices, x->shape[1], x->shape[2]},
                                  .strides = {matrices > 1 ? x->shape[1] * pitch : 0, pitch, 1},
                                  .bytes = plan->scratch_bytes};
    int64_t runs = matrices * x->shape[1] * ceil_div(x->shape[2], 4);
    dispatch *kernel = plan_gpu_kernel(plan, "matmul/round_rows.cu", "matmul_round_rows",
                                       min_i64(ceil_div(runs, RUNS * THREADS), INT32_MAX), THREADS);
    dispatch_define(kernel, "RUNS", RUNS);
    dispatch_tensor(kernel, problem, MATMUL_X);
    dispatch_scratch_tensor(kernel);
    for (int axis = 0; axis < 3; axis++)
        dispatch_i64(kernel, plan->scratch_tensor.shape[axis]);
}

static void add_x_map(dispatch *kernel, const problem *problem, const plan *plan, int rows,
                      int sharers) {
    bool along_k = is_along_k(activations(problem, plan));
    dispatch_tile_map(kernel, plan->scratch_tensor.rank ? SCRATCH_OPERAND : MATMUL_X, !along_k,
                      (along_k ? rows : TILE_K) / sharers);
}

// Sets the size of the ring: as many stages as fit, up to 8, each with its two barriers.
static void add_ring(dispatch *kernel, const capabilities *device, int rows) {
    int stage_bytes = rows * TILE_K * 2 + 16,
        stages = (int)min_i64(device->shared_bytes / stage_bytes, 8);
    kernel->shared_bytes = stages * stage_bytes;
    dispatch_define(kernel, "STAGES", stages);
}

typedef struct warpgroup_shape {
    int tile_m, tile_n, cluster_m, cluster_n;
} warpgroup_shape;

static const char *plan_warpgroups(const problem *problem, const capabilities *device,
                                   warpgroup_shape shape, plan *plan) {
    const view *w = &problem->views[MATMUL_W];
    int cluster = shape.cluster_m * shape.cluster_n;
    dispatch *kernel = plan_tiles(problem, plan, "matmul/warpgroup_matrix.cu",
                                  "matmul_warpgroup_matrix", 2 * shape.tile_m + WARP,
                                  shape.tile_m * shape.cluster_m, shape.tile_n * shape.cluster_n);
    if (kernel->groups > LONGEST_AXIS)
        return "takes up to 2^30 tiles";
    kernel->groups = cluster * min_i64(kernel->groups, device->compute_units / cluster);
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "TILE_N", shape.tile_n);
    dispatch_define(kernel, "CLUSTER_M", shape.cluster_m);
    dispatch_define(kernel, "CLUSTER_N", shape.cluster_n);
    add_ring(kernel, device, shape.tile_m + shape.tile_n);
    add_x_map(kernel, problem, plan, shape.tile_m, shape.cluster_n);
    dispatch_tile_map(kernel, MATMUL_W, !is_along_k(w),
                      (is_along_k(w) ? shape.tile_n : TILE_K) / shape.cluster_m);
    return refuse_halves(activations(problem, plan), w);
}

// The shape that takes the fewest cycles: its rounds of tiles, each at the pace of the tensor cores
// (2,048 multiply-adds a cycle) or of the copies that feed them (about 56 bytes).
static warpgroup_shape choose_shape(const problem *problem, const capabilities *device) {
    static const warpgroup_shape shapes[] = {
        {128, 256, 1, 1}, {128, 192, 2, 1}, {128, 192, 1, 2},
        {128, 128, 1, 2}, {64, 128, 1, 2},  {64, 64, 1, 1},
    };
    warpgroup_shape best = shapes[0];
    int64_t fewest = INT64_MAX;
    for (const warpgroup_shape *next = shapes; next < shapes + COUNT_OF(shapes); next++) {
        int64_t clusters =
            tile_count(problem, next->tile_m * next->cluster_m, next->tile_n * next->cluster_n);
        int64_t rounds =
            ceil_div(clusters, device->compute_units / (next->cluster_m * next->cluster_n));
        int multiplying = next->tile_m * next->tile_n * TILE_K / 2048;
        int copying = (next->tile_m + next->tile_n) * TILE_K * 2 / 56;
        int64_t cycles = rounds * max_i64(multiplying, copying);
        if (cycles < fewest) {
            fewest = cycles;
            best = *next;
        }
    }
    return best;
}

const char *cuda_plan_warpgroup_matrix(const problem *problem, const capabilities *device,
                                       plan *plan) {
    const char *refusal = refuse_hopper(problem, device);
    return refusal ? refusal
                   : plan_warpgroups(problem, device, choose_shape(problem, device), plan);
}

const char *cuda_plan_warpgroup_bf16(const problem *problem, const capabilities *device,
                                     plan *plan) {
    if (problem->views[MATMUL_W].type != ASSAY_BF16 || problem->views[MATMUL_X].type == ASSAY_BF16)
        return "needs w of bf16, and x of another type";
    plan_rounding(problem, plan);
    return cuda_plan_warpgroup_matrix(problem, device, plan);
}

const char *cuda_plan_warpgroup_packed(const problem *problem, const capabilities *device,
                                       plan *plan) {
    enum { THREADS = 256, TILE_N = 128 };
    const view *w = &problem->views[MATMUL_W];
    if (!w->packing)
        return "needs packed weights";
    // The tallest tile that wastes no rows and still gives every multiprocessor work.
    int tile_m = (int)clamp_i64(next_power_of_two(problem->axes[MATMUL_M]), 32, 256);
    while (tile_m > 32 && 2 * tile_count(problem, tile_m, TILE_N) <= device->compute_units)
        tile_m /= 2;
    // Two rounds of weights share the registers with the sums.
    int depth = tile_m > 128 || w->type == ASSAY_WQ8    ? 2
                : tile_m <= 64 && w->type == ASSAY_Q4_0 ? 8
                                                        : 4;

    plan_rounding(problem, plan);
    dispatch *kernel = plan_tiles(problem, plan, "matmul/warpgroup_packed.cu",
                                  "matmul_warpgroup_packed", THREADS, tile_m, TILE_N);
    dispatch_define(kernel, "TILE_M", tile_m);
    dispatch_define(kernel, "DEPTH", depth);
    dispatch_define(kernel, "WHOLE_ROUNDS", ceil_div(problem->axes[MATMUL_K], TILE_K) % depth == 0);
    add_ring(kernel, device, tile_m);
    add_x_map(kernel, problem, plan, tile_m, 1);
    return refuse_hopper(problem, device);
}
