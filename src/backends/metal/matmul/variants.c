#include "backends/metal/metal.h"
#include "ops/matmul.h"

enum { AXIS_K = 2, LONGEST_K = 1 << 30 };

// A kernel that takes PRODUCT_PARAMETERS.
static dispatch *plan_product(const problem *problem, plan *plan, const char *source,
                              const char *entry, int threads, int64_t groups) {
    dispatch *kernel = plan_gpu_kernel(plan, source, entry, groups, threads);
    for (int i = MATMUL_X; i <= MATMUL_W_SCALES; i++)
        dispatch_tensor(kernel, problem, i);
    dispatch_numbers(kernel, problem);
    dispatch_f32(kernel, problem->parameters[MATMUL_NORM_EPS]);
    dispatch_i32(kernel, (int64_t)problem->parameters[MATMUL_GATE]);
    dispatch_f32(kernel, problem->parameters[MATMUL_GATE_ALPHA]);
    dispatch_f32(kernel, problem->parameters[MATMUL_GATE_LIMIT]);
    dispatch_i32(kernel,
                 scales_row_shift(&problem->views[MATMUL_W_SCALES], &problem->views[MATMUL_W]));
    dispatch_define(kernel, "SCALED", problem_is_scaled(problem));
    return kernel;
}

static bool lies_along_k(const view *w) {
    return format_is_quantized(w->type) ? w->block_axis == AXIS_K : view_is_contiguous(w, AXIS_K);
}

void metal_define_weights(dispatch *kernel, const view *w) {
    assay_type type = lies_along_k(w) ? w->type : ASSAY_F32;
    dispatch_define(kernel, "W_STORAGE", type);
    dispatch_define(kernel, "W_IS_QUANTIZED", format_is_quantized(type));
    dispatch_define(kernel, "W_IS_ALIGNED",
                    !format_is_quantized(w->type) && view_is_aligned(w, AXIS_K, 16));
    dispatch_define(kernel, "W_LIES_ALONG_K", lies_along_k(w));
}

static const char *define_types(dispatch *kernel, const problem *problem) {
    dispatch_define(kernel, "X_STORAGE", problem->views[MATMUL_X].type);
    metal_define_weights(kernel, &problem->views[MATMUL_W]);
    return problem->axes[MATMUL_K] > LONGEST_K ? "takes k up to 2^30" : NULL;
}

// The name in MSL of the 16-bit type that x and w both have; NULL if there is none.
static const char *shared_half_type(const problem *problem, const capabilities *device) {
    assay_type type = problem->views[MATMUL_X].type;
    if (type != problem->views[MATMUL_W].type)
        return NULL;
    if (type == ASSAY_BF16 && device->architecture >= MSL_BFLOAT)
        return "bfloat";
    return type == ASSAY_F16 ? "half" : NULL;
}

// ---- tensor_ops ----

enum { TENSOR_TILE_M = 64, TENSOR_TILE_N = 32, TENSOR_DEPTH = 32 };

// matmul2d was reported to be wrong, without a word, on tiles that are not whole and at n = 64.
// Nothing is known of n = 32.
static const char *refuse_tensor_shape(const int64_t *axes) {
    int64_t m = axes[MATMUL_M], n = axes[MATMUL_N], k = axes[MATMUL_K];
    if (m % TENSOR_TILE_M || n % TENSOR_TILE_N || k % TENSOR_DEPTH || n <= 2 * TENSOR_TILE_N)
        return "needs m in multiples of 64, n and k in multiples of 32, and n above 64";
    bool is_small =
        saturating_mul(max_i64(m, n), k) <= INT32_MAX && saturating_mul(m, n) <= INT32_MAX;
    return is_small ? NULL : "counts a matrix's values in 31 bits";
}

static bool is_dense(const view *matrices) {
    return view_is_aligned(matrices, 2, 16) && matrices->strides[1] == matrices->shape[2];
}

static const char *plan_tensor_ops(const problem *problem, const capabilities *device, plan *plan) {
    static const int operands[] = {MATMUL_X, MATMUL_W, MATMUL_OUT};
    const view *views = problem->views;
    const char *type = shared_half_type(problem, device);
    if (device->architecture < MSL_TENSORS)
        return "needs Metal 4";
    if (!type || views[MATMUL_OUT].type != ASSAY_F32)
        return "needs x and w of one 16-bit type, and an f32 out";
    if (views[MATMUL_BIAS].rank || problem->parameters[MATMUL_SOFTCAP] > 0)
        return "takes no bias and no softcap";
    if (problem->invariant)
        return "takes too few shapes to be invariant";
    const char *refusal = refuse_tensor_shape(problem->axes);
    if (refusal)
        return refusal;
    dispatch *kernel =
        plan_gpu_kernel(plan, "matmul/tensor_ops.metal", "matmul_tensor_ops",
                        matmul_tile_count(problem, TENSOR_TILE_M, TENSOR_TILE_N), 4 * SIMD_WIDTH);
    dispatch_define_word(kernel, "STORED", type);
    for (int i = 0; i < COUNT_OF(operands); i++) {
        if (!is_dense(&views[operands[i]]))
            return "needs row-major matrices with no gaps, aligned to 16 bytes";
        dispatch_tensor(kernel, problem, operands[i]);
    }
    for (int axis = MATMUL_M; axis <= MATMUL_K; axis++)
        dispatch_i32(kernel, problem->axes[axis]);
    return NULL;
}

// ---- The others ----

static const char *refuse_few_rows(const problem *problem) {
    bool is_few = problem->axes[MATMUL_M] <= MATMUL_FEW_ROWS && !problem->invariant;
    return is_few ? "takes more than 8 rows, unless invariant" : NULL;
}

static const char *plan_simdgroup_matrix(const problem *problem, const capabilities *device,
                                         plan *plan) {
    enum { TILE_N = 64 };
    const char *refusal = refuse_few_rows(problem);
    if (refusal)
        return refusal;
    // Tall tiles decode each weight half as often, if there are still enough of them for every
    // core.
    bool is_tall = problem->axes[MATMUL_M] > 96 &&
                   matmul_tile_count(problem, 64, TILE_N) >= 4L * device->compute_units;
    int rows = is_tall ? 64 : 32;
    dispatch *kernel =
        plan_product(problem, plan, "matmul/simdgroup_matrix.metal", "matmul_simdgroup_matrix",
                     4 * SIMD_WIDTH, matmul_tile_count(problem, rows, TILE_N));
    const char *type = shared_half_type(problem, device);
    dispatch_define_word(kernel, "STAGED", type ? type : "float");
    dispatch_define(kernel, "TILE_M", rows);
    return define_types(kernel, problem);
}

static const char *plan_simdgroup_rows(const problem *problem, const capabilities *device,
                                       plan *plan) {
    enum { SIMDGROUPS = 2, W_ROWS = 4 };
    (void)device;
    if (!lies_along_k(&problem->views[MATMUL_W]))
        return "needs weights that lie along k";
    int rows = problem->axes[MATMUL_M] == 1 ? 1 : MATMUL_FEW_ROWS;
    dispatch *kernel = plan_product(problem, plan, "matmul/simdgroup_rows.metal",
                                    "matmul_simdgroup_rows", SIMDGROUPS * SIMD_WIDTH,
                                    matmul_tile_count(problem, rows, SIMDGROUPS * W_ROWS));
    dispatch_define(kernel, "X_ROWS", rows);
    const char *refusal = define_types(kernel, problem);
    return refusal ? refusal : matmul_refuse_many_rows(problem);
}

static const char *plan_threadgroup_tiles(const problem *problem, const capabilities *device,
                                          plan *plan) {
    enum { SIDE = 16 };
    (void)device;
    plan_product(problem, plan, "matmul/threadgroup_tiles.metal", "matmul_threadgroup_tiles",
                 SIDE * SIDE, matmul_tile_count(problem, SIDE, SIDE));
    return refuse_few_rows(problem);
}

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 64 };
    (void)device;
    plan_product(problem, plan, "matmul/plain.metal", "matmul_plain", THREADS,
                 ceil_div(matmul_tile_count(problem, 1, 1), THREADS));
    return NULL;
}

enum { ORDER_OF_MATMUL2D = ORDER_LOCAL, ORDER_EIGHTS_SEQUENTIAL, ORDER_INTERLEAVED_LANES };

// The tiles come first so that an invariant call gets them however few its rows.
const variant metal_matmul_variants[] = {
    {
        .name = "tensor_ops",
        .summary = "whole 64 × 32 tiles of bf16 or f16 on Metal 4's matmul2d",
        .order = ORDER_OF_MATMUL2D,
        .arithmetic = {.tensor_cores = true},
        .plan = plan_tensor_ops,
    },
    {
        .name = "simdgroup_matrix",
        .summary = "many rows on simdgroup_matrix, with weights decoded into threadgroup memory",
        .order = ORDER_EIGHTS_SEQUENTIAL,
        .arithmetic = {.tensor_cores = true},
        .plan = plan_simdgroup_matrix,
        .takes_scales = true,
        .fuses = FUSION_GATE | FUSION_RESIDUAL,
    },
    {
        .name = "simdgroup_rows",
        .summary = "up to 8 rows, a simdgroup for 4 rows of weights",
        .order = ORDER_INTERLEAVED_LANES,
        .plan = plan_simdgroup_rows,
        .takes_scales = true,
        .fuses = MATMUL_FUSIONS,
    },
    {
        .name = "threadgroup_tiles",
        .summary = "16 × 16 tiles in threadgroup memory",
        .order = ORDER_SEQUENTIAL,
        .plan = plan_threadgroup_tiles,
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
