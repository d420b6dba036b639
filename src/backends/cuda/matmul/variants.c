#include "backends/cuda/matmul/plans.h"

dispatch *cuda_plan_product(const problem *problem, plan *plan, const char *source,
                            const char *entry, int threads, int rows, int columns) {
    int64_t groups = matmul_tile_count(problem, rows, columns);
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    dispatch_problem(kernel, problem);
    dispatch_fusions(kernel, problem);
    dispatch_i32(kernel,
                 problem->views[MATMUL_W].settled && (!problem->views[MATMUL_W_SCALES].rank ||
                                                      problem->views[MATMUL_W_SCALES].settled));
    return kernel;
}

void cuda_spread_evenly(dispatch *kernel, const capabilities *device) {
    int64_t share = ceil_div(kernel->groups, device->compute_units);
    kernel->shared_bytes = (int)max_i64(kernel->shared_bytes, device->shared_bytes / (share + 1));
}

static int few_rows(const problem *problem) {
    return (int)min_i64(problem->axes[MATMUL_M], MATMUL_FEW_ROWS);
}

static bool lies_along(const view *w, int axis) {
    return format_is_quantized(w->type) ? w->block_axis == axis && !w->packing
                                        : view_is_contiguous(w, axis);
}

// ---- rows_fma ----

typedef struct fma_shape {
    int warps, split, w_rows, depth;
} fma_shape;

// As a router's are: tiles of such outputs would leave most multiprocessors idle through a long k.
static bool has_few_outputs(const problem *problem, int64_t most) {
    const int64_t *axes = problem->axes;
    return axes[MATMUL_N] <= 512 && axes[MATMUL_K] >= 1024 &&
           saturating_mul(axes[MATMUL_BATCH], saturating_mul(axes[MATMUL_M], axes[MATMUL_N])) <=
               most;
}

enum { MOST_FMA_OUTPUTS = 128 * KIB };

// The split sets the order of the sum, so it follows from w alone.
static fma_shape choose_fma_shape(const problem *problem) {
    int64_t steps = ceil_div(problem->axes[MATMUL_K], 4 * WARP);
    int split = steps >= 8 ? 4 : 1;
    if (problem->axes[MATMUL_M] > 64 && has_few_outputs(problem, MOST_FMA_OUTPUTS))
        return (fma_shape){.warps = 16, .split = split, .w_rows = 4, .depth = 2};
    // More rows of x cost more loads, which more rows of w then share.
    if (problem->axes[MATMUL_M] > 2)
        return (fma_shape){.warps = 4, .split = split, .w_rows = 4, .depth = 2};
    // So few rows of w, as a router's, take one trip to memory if every block fetches all of its
    // own.
    if (problem->axes[MATMUL_N] <= 512 && split > 1)
        return (fma_shape){.warps = split,
                           .split = split,
                           .w_rows = 1,
                           .depth = (int)min_i64(ceil_div(steps, split), 8)};
    return (fma_shape){.warps = 8, .split = split, .w_rows = 2, .depth = 3};
}

static const char *plan_fma(const problem *problem, fma_shape shape, plan *plan) {
    if (!lies_along(&problem->views[MATMUL_W], W_AXIS_K))
        return "needs weights that lie along k, not packed";
    if (problem->axes[MATMUL_K] > LONGEST_AXIS)
        return "takes k up to 2^30";
    dispatch *kernel = cuda_plan_product(problem, plan, "matmul/rows_fma.cu", "matmul_rows_fma",
                                         WARP * shape.warps, few_rows(problem),
                                         shape.warps / shape.split * shape.w_rows);
    dispatch_define(kernel, "X_ROWS", few_rows(problem));
    dispatch_define(kernel, "W_ROWS", shape.w_rows);
    dispatch_define(kernel, "WHOLE_ROUNDS",
                    problem->axes[MATMUL_K] % (4 * WARP * shape.split * shape.depth) == 0);
    dispatch_define(kernel, "SPLIT", shape.split);
    dispatch_define(kernel, "DEPTH", shape.depth);
    return has_few_outputs(problem, MOST_FMA_OUTPUTS) ? NULL : matmul_refuse_many_rows(problem);
}

static const char *plan_rows_fma(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return plan_fma(problem, choose_fma_shape(problem), plan);
}

// ---- The others ----

static const char *plan_few_outputs(const problem *problem, const capabilities *device,
                                    plan *plan) {
    enum { ROWS = 16, LEAST_ROWS = 65, MOST_OUTPUTS = 1024 * KIB };
    const int64_t *axes = problem->axes;
    const view *w = &problem->views[MATMUL_W];
    if (w->type != ASSAY_F32 || !view_is_contiguous(w, W_AXIS_K) || axes[MATMUL_K] > LONGEST_AXIS)
        return "needs weights of f32 that lie along k";
    if (axes[MATMUL_M] < LEAST_ROWS || problem->invariant ||
        !has_few_outputs(problem, MOST_OUTPUTS))
        return "is for over 64 rows, up to 512 columns and a k from 1,024, without invariant";
    int octets = 4;
    while (octets > 1 && 2 * matmul_tile_count(problem, ROWS, 8 * octets) <= device->compute_units)
        octets /= 2;
    dispatch_define(cuda_plan_product(problem, plan, "matmul/few_outputs.cu", "matmul_few_outputs",
                                      8 * WARP, ROWS, 8 * octets),
                    "OCTETS", octets);
    return NULL;
}

static const char *plan_columns_fma(const problem *problem, const capabilities *device,
                                    plan *plan) {
    (void)device;
    const view *w = &problem->views[MATMUL_W];
    if (!lies_along(w, W_AXIS_N))
        return "needs weights that lie along n";
    dispatch *kernel = cuda_plan_product(problem, plan, "matmul/columns_fma.cu",
                                         "matmul_columns_fma", 256, few_rows(problem), 32);
    dispatch_define(kernel, "X_ROWS", few_rows(problem));
    dispatch_define(kernel, "W_ALIGNED_ALONG_N", view_is_aligned(w, W_AXIS_N, 16));
    return matmul_refuse_many_rows(problem);
}

static const char *plan_tiled(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    dispatch *kernel =
        cuda_plan_product(problem, plan, "matmul/tiled.cu", "matmul_tiled", 256, 64, 64);
    dispatch_define(kernel, "X_ALONG_K", problem->views[MATMUL_X].strides[2] <= 1);
    dispatch_define(kernel, "W_ALONG_K", problem->views[MATMUL_W].strides[2] <= 1);
    return NULL;
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    dispatch *kernel =
        cuda_plan_product(problem, plan, "matmul/plain.cu", "matmul_plain", 128, 1, 1);
    kernel->groups = min_i64(ceil_div(kernel->groups, kernel->threads), INT32_MAX);
    return NULL;
}

#define ROUNDS_X                                                                                   \
    { .activation_roundoff = 0x1p-8, .tensor_cores = true }
#define ROUNDS_BOTH                                                                                \
    { .activation_roundoff = 0x1p-8, .weight_roundoff = 0x1.04p-8, .tensor_cores = true }

enum { FUSES_AFTER = FUSION_GATE | FUSION_RESIDUAL };

enum {
    ORDER_MMA_SIXTEEN_ROWS = ORDER_LOCAL,
    ORDER_WGMMA_PACKED_SPLIT_K,
    ORDER_WGMMA_SPLIT_K,
    ORDER_WGMMA_BY_128_SPLIT_K,
    ORDER_MMA_BY_128,
    ORDER_MMA_SEQUENTIAL,
    ORDER_MMA_INTERLEAVED_WARPS,
    ORDER_MMA_TERMS_INTERLEAVED_WARPS,
    ORDER_TF32_INTERLEAVED_WARPS,
    ORDER_INTERLEAVED_LANES,
    ORDER_32_INTERLEAVED_GROUPS,
};

// The tiles come before the few rows so that an invariant call gets them however few its rows.
const variant cuda_matmul_variants[] = {
    {
        .name = "sixteen_rows",
        .summary = "9 to 16 rows times packed weights on Hopper, x rounded to bf16",
        .order = ORDER_MMA_SIXTEEN_ROWS,
        .arithmetic = ROUNDS_X,
        .plan = cuda_plan_sixteen_rows,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "warpgroup_packed",
        .summary = "many rows times packed weights on Hopper, both rounded to bf16",
        .order = ORDER_WGMMA_PACKED_SPLIT_K,
        .arithmetic = ROUNDS_BOTH,
        .plan = cuda_plan_warpgroup_packed,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "warpgroup_bf16",
        .summary = "warpgroup_matrix, after rounding x to bf16",
        .order = ORDER_WGMMA_SPLIT_K,
        .arithmetic = ROUNDS_X,
        .plan = cuda_plan_warpgroup_bf16,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "warpgroup_matrix",
        .summary = "many rows of bf16 or f16 on Hopper's wgmma, fed by TMA",
        .order = ORDER_WGMMA_SPLIT_K,
        .arithmetic = {.tensor_cores = true},
        .plan = cuda_plan_warpgroup_matrix,
        .fuses = FUSES_AFTER,
    },
    {
        .name = "warpgroup_recast",
        .summary = "warpgroup_matrix, after rounding x and f16 weights to bf16",
        .order = ORDER_WGMMA_SPLIT_K,
        .arithmetic = ROUNDS_BOTH,
        .plan = cuda_plan_warpgroup_recast,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "f8_warpgroups",
        .summary = "many rows of f8_e4m3 on Hopper's wgmma, in float32 after each 128 of k",
        .order = ORDER_WGMMA_BY_128_SPLIT_K,
        .arithmetic = {.tensor_cores = true, .short_sums = true},
        .plan = cuda_plan_f8_warpgroups,
        .fuses = FUSES_AFTER | FUSION_QUANTIZE,
        .takes_scales = true,
    },
    {
        .name = "f8_warps_bf16",
        .summary = "f8_warps, after rounding x to bf16",
        .order = ORDER_MMA_BY_128,
        .arithmetic = ROUNDS_X,
        .plan = cuda_plan_f8_warps_bf16,
        .fuses = MATMUL_FUSIONS,
        .takes_scales = true,
    },
    {
        .name = "f8_warps",
        .summary = "many rows times f8_e4m3 weights on mma.sync, widened to bf16",
        .order = ORDER_MMA_BY_128,
        .arithmetic = {.tensor_cores = true},
        .plan = cuda_plan_f8_warps,
        .fuses = FUSES_AFTER,
        .takes_scales = true,
    },
    {
        .name = "warp_packed",
        .summary = "many rows times packed weights on mma.sync, both rounded to bf16",
        .order = ORDER_MMA_SEQUENTIAL,
        .arithmetic = ROUNDS_BOTH,
        .plan = cuda_plan_warp_packed,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "warp_bf16",
        .summary = "warp_matrix, after rounding x to bf16",
        .order = ORDER_MMA_SEQUENTIAL,
        .arithmetic = ROUNDS_X,
        .plan = cuda_plan_warp_bf16,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "warp_matrix",
        .summary = "many rows of bf16 or f16 on mma.sync, fed by cp.async",
        .order = ORDER_MMA_SEQUENTIAL,
        .arithmetic = {.tensor_cores = true},
        .plan = cuda_plan_warp_matrix,
        .fuses = FUSES_AFTER,
    },
    {
        .name = "warp_recast",
        .summary = "warp_matrix, after rounding x and f16 weights to bf16",
        .order = ORDER_MMA_SEQUENTIAL,
        .arithmetic = ROUNDS_BOTH,
        .plan = cuda_plan_warp_recast,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "rows_mma_bf16",
        .summary = "8 rows at a time on tensor cores, x rounded to bf16",
        .order = ORDER_MMA_INTERLEAVED_WARPS,
        .arithmetic = ROUNDS_X,
        .plan = cuda_plan_rows_mma_bf16,
        .fuses = MATMUL_FUSIONS,
        .takes_scales = true,
    },
    {
        .name = "rows_mma",
        .summary = "8 rows at a time on tensor cores, x split exactly into bf16 terms",
        .order = ORDER_MMA_TERMS_INTERLEAVED_WARPS,
        .arithmetic = {.tensor_cores = true},
        .plan = cuda_plan_rows_mma,
        .fuses = MATMUL_FUSIONS,
        .takes_scales = true,
    },
    {
        .name = "few_outputs",
        .summary = "many rows times a few of f32, as a router has, each as two terms of TF32",
        .order = ORDER_TF32_INTERLEAVED_WARPS,
        .arithmetic = {.activation_roundoff = 0x1p-19,
                       .weight_roundoff = 0x1p-19,
                       .tensor_cores = true},
        .plan = plan_few_outputs,
        .fuses = FUSION_NORM,
    },
    {
        .name = "rows_fma",
        .summary = "up to 8 rows, or few outputs; weights along k",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_rows_fma,
        .fuses = FUSION_NORM,
    },
    {
        .name = "columns_fma",
        .summary = "up to 8 rows, weights along n",
        .order = ORDER_32_INTERLEAVED_GROUPS,
        .plan = plan_columns_fma,
    },
    {
        .name = "register_tiles",
        .summary = "many rows in float32, up to 8 × 16 outputs for each thread",
        .order = ORDER_SEQUENTIAL,
        .plan = cuda_plan_register_tiles,
    },
    {
        .name = "tiled",
        .summary = "64 × 64 tiles in shared memory",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_tiled,
        .takes_scales = true,
    },
    {
        .name = "plain",
        .summary = "a thread for each output",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
        .takes_scales = true,
    },
    {0},
};
