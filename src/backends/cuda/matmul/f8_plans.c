// Plans for many rows times weights of f8_e4m3.

#include "backends/cuda/matmul/cluster_plans.h"
#include "backends/cuda/matmul/tile_plans.h"

static bool has_aligned_rows(const view *operand) {
    return view_is_contiguous(operand, 2) && operand->address % 16 == 0 &&
           operand->strides[0] % 16 == 0 && operand->strides[1] % 16 == 0 &&
           (operand->strides[1] > 0 || operand->shape[1] == 1) && operand->bytes < 1024 * GIB;
}

static const char *refuse_weights(const problem *problem) {
    const view *w = &problem->views[MATMUL_W];
    if (w->type != ASSAY_F8_E4M3)
        return "needs w of f8_e4m3";
    return has_aligned_rows(w) ? tiles_refuse_sizes(problem)
                               : "needs rows of w that start on 16 bytes";
}

// ---- f8_warpgroups ----

// Whether each group's scales are a run of whole 16-byte pieces, with one for each row.
static bool scales_adjoin(const problem *problem, int operand) {
    const view *scales = &problem->views[scales_of_input(problem->op, operand)];
    return scales_vary_along_rows(scales) && scales->shape[1] == problem->views[operand].shape[1] &&
           view_is_aligned(scales, 1, 16);
}

static dispatch *add_warpgroups(const problem *problem, const capabilities *device,
                                matrix_shape shape, plan *plan) {
    dispatch *kernel = tiles_plan(problem, plan, "matmul/f8_warpgroups.cu", "matmul_f8_warpgroups",
                                  2 * shape.tile_a + FETCHING_WARPS * WARP, 1, 1);
    int a = shape.swapped ? MATMUL_W : MATMUL_X, b = shape.swapped ? MATMUL_X : MATMUL_W;
    f8_memory memory = shape_f8_memory(problem, device, shape);
    kernel->shared_bytes = memory.bytes;
    dispatch_define(kernel, "BAND", shape_f8_band(shape));
    dispatch_define(kernel, "STAGES", memory.stages);
    dispatch_define(kernel, "SHARED_BYTES", memory.bytes);
    dispatch_define(kernel, "WHOLE_COLUMNS",
                    problem->axes[MATMUL_N] % shape.tile_b == 0 &&
                        view_is_aligned(&problem->views[MATMUL_OUT], 2, 16));
    dispatch_define(kernel, "A_SCALES_ADJOIN", scales_adjoin(problem, a));
    dispatch_define(kernel, "B_SCALES_ADJOIN", scales_adjoin(problem, b));
    dispatch_define(kernel, "B_HAS_ONE_SCALE", shape_f8_has_one_scale(problem, shape));
    dispatch_tensor(kernel, problem, MATMUL_STORED_SCALE);
    dispatch_tensor(kernel, problem, MATMUL_OUT_SCALES);
    return kernel;
}

// A tile then has the gate and up of one group, so it pays only if there are many.
static bool can_quantize(const problem *problem, const capabilities *device) {
    const view *scales = &problem->views[MATMUL_OUT_SCALES];
    int64_t n = problem->axes[MATMUL_N];
    int64_t tiles = problem->invariant ? n / F8_QUANTIZING_TILE
                                       : matmul_tile_count(problem, 128, F8_QUANTIZING_TILE);
    return matmul_is_gated(problem) && n % F8_QUANTIZING_TILE == 0 &&
           (!scales->rank || scales_vary_along_rows(scales)) &&
           view_is_aligned(&problem->views[MATMUL_OUT], 2, 16) &&
           5 * tiles >= 3L * device->compute_units;
}

const char *cuda_plan_f8_warpgroups(const problem *problem, const capabilities *device,
                                    plan *plan) {
    const view *x = &problem->views[MATMUL_X];
    if (device->architecture != 90)
        return NEEDS_HOPPER;
    if (x->type != ASSAY_F8_E4M3 || !has_aligned_rows(x))
        return "needs x of f8_e4m3, in rows that start on 16 bytes";
    const char *refusal = refuse_weights(problem);
    if (!refusal && matmul_quantizes(problem) && !can_quantize(problem, device))
        refusal = "quantizes only many gated outputs, in whole groups of 128";
    return refusal ? refusal
                   : cluster_plan(problem, device, shape_for_f8_warpgroups(problem, device),
                                  add_warpgroups, plan);
}

// ---- f8_warps ----

typedef struct warps_shape {
    int tile_m, tile_n, warp_m, warp_n;
} warps_shape;

// The first that is not half empty, and gives most multiprocessors a tile.
static warps_shape choose_warps(const problem *problem, const capabilities *device) {
    static const warps_shape shapes[] = {
        {.tile_m = 128, .tile_n = 128, .warp_m = 64, .warp_n = 32},
        {.tile_m = 64, .tile_n = 64, .warp_m = 32, .warp_n = 16},
        {.tile_m = 16, .tile_n = 32, .warp_m = 16, .warp_n = 16},
    };
    const warps_shape *shape = shapes;
    while (shape < shapes + COUNT_OF(shapes) - 1 &&
           tiles_are_too_large(problem, device, shape->tile_m, shape->tile_n))
        shape++;
    return *shape;
}

static const char *plan_warps(const problem *problem, const capabilities *device, plan *plan) {
    enum { MOST_RING_BYTES = 144 * KIB, MOST_STAGES = 6 };
    const char *refusal = refuse_weights(problem);
    if (refusal)
        return refusal;
    struct problem unscaled = *problem;
    unscaled.views[MATMUL_X_SCALES] = (view){0};
    tiles_prepare_x(&unscaled, ASSAY_BF16, true, plan);
    warps_shape shape = choose_warps(problem, device);
    int warps = shape.tile_m / shape.warp_m * (shape.tile_n / shape.warp_n);
    int stage_bytes = (2 * shape.tile_m + shape.tile_n) * TILE_LINE_BYTES;
    int64_t room = min_i64(device->shared_bytes, MOST_RING_BYTES) / (shape.tile_m < 128 ? 2 : 1);
    int stages = (int)clamp_i64(room / stage_bytes, 2, MOST_STAGES);
    dispatch *kernel = tiles_plan(problem, plan, "matmul/f8_warps.cu", "matmul_f8_warps",
                                  WARP * warps, shape.tile_m, shape.tile_n);
    dispatch_define(kernel, "TILE_M", shape.tile_m);
    dispatch_define(kernel, "TILE_N", shape.tile_n);
    dispatch_define(kernel, "WARP_M", shape.warp_m);
    dispatch_define(kernel, "WARP_N", shape.warp_n);
    dispatch_define(kernel, "STAGES", stages);
    kernel->shared_bytes = stages * stage_bytes;
    cuda_spread_evenly(kernel, device);
    tiles_add_x(kernel, problem, plan);
    return NULL;
}

const char *cuda_plan_f8_warps(const problem *problem, const capabilities *device, plan *plan) {
    return cuda_has_x_to_round(problem) && problem->views[MATMUL_X].type != ASSAY_F8_E4M3
               ? "needs x of bf16 or f8_e4m3"
               : plan_warps(problem, device, plan);
}

const char *cuda_plan_f8_warps_bf16(const problem *problem, const capabilities *device,
                                    plan *plan) {
    return cuda_has_x_to_round(problem) && problem->views[MATMUL_X].type != ASSAY_F8_E4M3
               ? plan_warps(problem, device, plan)
               : "has nothing to round: bf16 holds x already";
}
