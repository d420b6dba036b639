#include "backends/cuda/matmul/plans.h"

dispatch *cuda_plan_product(const problem *problem, plan *plan, const char *source,
                            const char *entry, int threads, int rows, int columns) {
    int64_t groups = matmul_tile_count(problem, rows, columns);
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    dispatch_problem(kernel, problem);
    dispatch_fusions(kernel, problem);
    dispatch_i32(kernel, problem->views[MATMUL_W].settled);
    return kernel;
}

static int few_rows(const problem *problem) {
    return (int)min_i64(problem->axes[MATMUL_M], MATMUL_FEW_ROWS);
}

static bool lies_along(const view *w, int axis) {
    return format_is_quantized(w->type) ? w->block_axis == axis && !w->packing
                                        : view_is_contiguous(w, axis);
}

// ---- rows_mma ----

typedef struct mma_shape {
    int warps, tiles, depth;
} mma_shape;

// That a lane needs for 16 × 64 weights. Scales of several parts take some more to work out.
static int registers_for_tile(const view *w) {
    const format *storage = format_of(w->type);
    int held = (int)ceil_div(format_bytes(w->type, 16 * 64), 4 * WARP);
    return held + (storage->has_minimum || storage->group_scale_bits ? 4 : 0);
}

// All blocks should run at once, evenly spread, since a second wave costs a second trip to memory.
// The warps set the order of the sum, so they follow from w alone.
static mma_shape choose_mma_shape(const problem *problem, const capabilities *device) {
    enum { MOST_WARPS = 16, WEIGHT_REGISTERS = 48 };
    const view *w = &problem->views[MATMUL_W];
    int64_t steps = ceil_div(problem->axes[MATMUL_K], 64);
    int64_t tiles = ceil_div(ceil_div(problem->axes[MATMUL_N], 16), device->compute_units);
    int64_t held = WEIGHT_REGISTERS / registers_for_tile(w);
    if (tiles <= min_i64(held, 4)) { // latency decides: a block each, and one round if it can be
        int64_t turns = ceil_div(steps, MOST_WARPS), fit = min_i64(held / tiles, 4);
        return (mma_shape){(int)ceil_div(steps, turns), (int)tiles,
                           (int)(turns <= fit ? turns : min_i64(fit, 2))};
    }
    // Bandwidth decides, and each multiprocessor has two blocks. Tiles that share a block share its
    // loads of x, which would otherwise outweigh small weights.
    int warps = (int)min_i64(steps, MOST_WARPS / 2), half = (int)ceil_div(tiles, 2);
    if (w->packing)
        return (mma_shape){warps, half <= min_i64(held, 7) ? half : 4, 1};
    return problem->axes[MATMUL_M] > 2 ? (mma_shape){warps, 2, 1} : (mma_shape){warps, 1, 3};
}

static const char *plan_mma(const problem *problem, mma_shape shape, int x_terms, plan *plan) {
    const view *w = &problem->views[MATMUL_W];
    if (!w->packing && (w->type == ASSAY_F32 || !view_is_aligned(w, W_AXIS_K, 16)))
        return "needs packed weights, or 16-bit ones in aligned rows";
    if (problem->axes[MATMUL_K] > LONGEST_AXIS)
        return "takes k up to 2^30";
    dispatch *kernel = cuda_plan_product(problem, plan, "matmul/rows_mma.cu", "matmul_rows_mma",
                                         WARP * shape.warps, MATMUL_FEW_ROWS, 16 * shape.tiles);
    dispatch_define(kernel, "X_TERMS", x_terms);
    dispatch_define(kernel, "WHOLE_ROUNDS",
                    problem->axes[MATMUL_K] % (64 * shape.warps * shape.depth) == 0);
    dispatch_define(kernel, "TILES", shape.tiles);

    dispatch_define(kernel, "DEPTH", shape.depth);
    // Two blocks of more warps would leave them too few registers to load all of x at once.
    dispatch_define(kernel, "RESIDENT", shape.warps > 8 ? 1 : 2);
    return matmul_refuse_many_rows(problem);
}

static const char *plan_rows_mma_bf16(const problem *problem, const capabilities *device,
                                      plan *plan) {
    if (!cuda_has_x_to_round(problem))
        return "has nothing to round: x is bf16 already";
    return plan_mma(problem, choose_mma_shape(problem, device), 1, plan);
}

static const char *plan_rows_mma(const problem *problem, const capabilities *device, plan *plan) {
    static const int terms[] = {[ASSAY_F32] = 3, [ASSAY_F16] = 2, [ASSAY_BF16] = 1};
    assay_type type =
        problem->views[MATMUL_NORM_WEIGHT].rank ? ASSAY_F32 : problem->views[MATMUL_X].type;
    return plan_mma(problem, choose_mma_shape(problem, device), terms[type], plan);
}

// ---- rows_fma ----

typedef struct fma_shape {
    int warps, split, w_rows, depth;
} fma_shape;

// The split sets the order of the sum, so it follows from w alone.
static fma_shape choose_fma_shape(const problem *problem) {
    int64_t steps = ceil_div(problem->axes[MATMUL_K], 4 * WARP);
    int split = steps >= 8 ? 4 : 1;
    // More rows of x cost more loads, which more rows of w then share.
    return problem->axes[MATMUL_M] > 2 ? (fma_shape){4, split, 4, 2} : (fma_shape){8, split, 2, 3};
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
    return matmul_refuse_many_rows(problem);
}

static const char *plan_rows_fma(const problem *problem, const capabilities *device, plan *plan) {
    (void)device;
    return plan_fma(problem, choose_fma_shape(problem), plan);
}

// ---- The others ----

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
    ORDER_WGMMA_PACKED_SPLIT_K = ORDER_LOCAL,
    ORDER_WGMMA_SPLIT_K,
    ORDER_MMA_SEQUENTIAL,
    ORDER_MMA_INTERLEAVED_WARPS,
    ORDER_MMA_TERMS_INTERLEAVED_WARPS,
    ORDER_INTERLEAVED_LANES,
    ORDER_32_INTERLEAVED_GROUPS,
};

// The tiles come first so that an invariant call gets them however few its rows.
const variant cuda_matmul_variants[] = {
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
        .summary = "many rows of bf16 or f16 on Hopper's wgmma, fed by its copy engine",
        .order = ORDER_WGMMA_SPLIT_K,
        .arithmetic = {.tensor_cores = true},
        .plan = cuda_plan_warpgroup_matrix,
        .fuses = FUSES_AFTER,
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
        .name = "rows_mma_bf16",
        .summary = "up to 8 rows on tensor cores, x rounded to bf16",
        .order = ORDER_MMA_INTERLEAVED_WARPS,
        .arithmetic = ROUNDS_X,
        .plan = plan_rows_mma_bf16,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "rows_mma",
        .summary = "up to 8 rows on tensor cores, x split exactly into bf16 terms",
        .order = ORDER_MMA_TERMS_INTERLEAVED_WARPS,
        .arithmetic = {.tensor_cores = true},
        .plan = plan_rows_mma,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "rows_fma",
        .summary = "up to 8 rows, weights along k",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_rows_fma,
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
    },
    {
        .name = "plain",
        .summary = "a thread for each output",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_plain,
    },
    {0},
};
