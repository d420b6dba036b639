// Plans for the products of a few rows on tensor cores.
#include "backends/cuda/matmul/shapes.h"

// A kernel that is built on rows_mma.cuh.
static dispatch *plan_rows(const problem *problem, plan *plan, const char *source,
                           const char *entry, int threads, int rows, int tiles) {
    dispatch *kernel = cuda_plan_product(problem, plan, source, entry, threads, rows, 16 * tiles);
    dispatch_define(kernel, "ROW_TILES", rows / 8);
    dispatch_define(kernel, "TILES", tiles);
    return kernel;
}

static void plan_loaded(const problem *problem, mma_shape shape, int x_terms, plan *plan) {
    dispatch *kernel = plan_rows(problem, plan, "matmul/rows_mma.cu", "matmul_rows_mma",
                                 WARP * shape.warps, MATMUL_FEW_ROWS, shape.tiles);
    dispatch_define(kernel, "MULTIPLYING_WARPS", shape.warps);
    dispatch_define(kernel, "X_TERMS", x_terms);
    dispatch_define(kernel, "DEPTH", shape.depth);
    dispatch_define(kernel, "RESIDENT", shape.resident);
    dispatch_define(kernel, "WHOLE_ROUNDS",
                    problem->axes[MATMUL_K] % (64 * shape.warps * shape.depth) == 0);
}

static void plan_staged(const problem *problem, const capabilities *device, int rows, int x_terms,
                        plan *plan) {
    enum { X_LINE_BYTES = 144, BARRIER_BYTES = 256 };
    staged_shape shape = shape_for_rows_staged(problem, device, rows, x_terms);
    int64_t m = problem->axes[MATMUL_M];
    dispatch *kernel = plan_rows(problem, plan, "matmul/rows_staged.cu", "matmul_rows_staged",
                                 WARP * (shape.warps + FETCHING_WARPS), shape.rows, shape.tiles);
    dispatch_define(kernel, "MULTIPLYING_WARPS", shape.warps);
    dispatch_define(kernel, "X_TERMS", x_terms);
    dispatch_define(kernel, "X_ROWS", m <= 2 ? 2 : min_i64(round_up(m, 4), shape.rows));
    dispatch_define(kernel, "STAGES", shape.stages);
    dispatch_define(kernel, "RESIDENT", shape.resident);
    dispatch_define(kernel, "WHOLE_ROUNDS", problem->axes[MATMUL_K] % 64 == 0);
    int stage_bytes =
        shape.tiles * shape_staged_weight_bytes(&problem->views[MATMUL_W], shape.warps);
    int result_bytes = shape.warps * shape.rows * (16 * shape.tiles + 5) * (int)sizeof(float);
    kernel->shared_bytes = (int)max_i64(shape.stages * stage_bytes, result_bytes) + BARRIER_BYTES +
                           shape.warps * x_terms * shape.rows * X_LINE_BYTES;
    cuda_spread_evenly(kernel, device);
}

static const char *plan_few_rows(const problem *problem, const capabilities *device, int x_terms,
                                 plan *plan) {
    const view *w = &problem->views[MATMUL_W];
    if (!w->packing && (w->type == ASSAY_F32 || !view_is_aligned(w, W_AXIS_K, 16)))
        return "needs packed weights, or 8- or 16-bit floats in aligned rows";
    if (problem->axes[MATMUL_K] > LONGEST_AXIS)
        return "takes k up to 2^30";
    // Repeating this for each 8 rows beats tiles in float32, unless those are many and need no
    // unpacking.
    if (!w->packing && problem->axes[MATMUL_M] > 128 && !problem->invariant)
        return "takes at most 128 rows of float weights, unless invariant";
    if (shape_pays_to_stage(problem, device))
        plan_staged(problem, device, MATMUL_FEW_ROWS, x_terms, plan);
    else
        plan_loaded(problem, shape_for_rows_mma(problem, device), x_terms, plan);
    return NULL;
}

const char *cuda_plan_rows_mma_bf16(const problem *problem, const capabilities *device,
                                    plan *plan) {
    if (!cuda_has_x_to_round(problem))
        return "has nothing to round: x is bf16 already";
    return plan_few_rows(problem, device, 1, plan);
}

const char *cuda_plan_rows_mma(const problem *problem, const capabilities *device, plan *plan) {
    static const int terms[] = {
        [ASSAY_F32] = 3, [ASSAY_F16] = 2, [ASSAY_BF16] = 1, [ASSAY_F8_E4M3] = 3}; // with its scale
    assay_type type =
        problem->views[MATMUL_NORM_WEIGHT].rank ? ASSAY_F32 : problem->views[MATMUL_X].type;
    return plan_few_rows(problem, device, terms[type], plan);
}

const char *cuda_plan_sixteen_rows(const problem *problem, const capabilities *device, plan *plan) {
    enum { ROWS = 16 };
    if (!problem->views[MATMUL_W].packing)
        return "needs packed weights";
    if (device->architecture != 90)
        return NEEDS_HOPPER;
    if (problem->axes[MATMUL_M] <= MATMUL_FEW_ROWS || problem->invariant ||
        problem->axes[MATMUL_M] > ROWS)
        return "takes 9 to 16 rows, and is not invariant";
    if (problem->axes[MATMUL_K] > LONGEST_AXIS)
        return "takes k up to 2^30";
    plan_staged(problem, device, ROWS, 1, plan);
    return NULL;
}
