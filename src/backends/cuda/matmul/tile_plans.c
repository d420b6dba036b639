#include "backends/cuda/matmul/tile_plans.h"

bool tiles_lie_along_k(const view *operand) {
    return view_is_contiguous(operand, 2) && (operand->shape[2] > 1 || operand->strides[1] != 1);
}

// Whether the operand is lines that are contiguous, distinct, and start on 16 bytes.
static bool has_aligned_lines(const view *operand) {
    int inner = tiles_lie_along_k(operand) ? 2 : 1, outer = 3 - inner;
    return view_is_contiguous(operand, inner) && operand->address % 16 == 0 &&
           operand->strides[0] % 8 == 0 && operand->strides[outer] % 8 == 0 &&
           (operand->strides[outer] > 0 || operand->shape[outer] == 1) &&
           operand->bytes < 1024 * GIB;
}

const char *tiles_refuse_sizes(const problem *problem) {
    for (int axis = MATMUL_BATCH; axis <= MATMUL_K; axis++)
        if (problem->axes[axis] > LONGEST_AXIS)
            return "takes sizes up to 2^30";
    if (problem->axes[MATMUL_M] <= MATMUL_FEW_ROWS && !problem->invariant)
        return "takes more than 8 rows, or any number if invariant";
    return NULL;
}

const char *tiles_refuse_halves(const problem *problem, rounding rounded) {
    const view *x = &problem->views[MATMUL_X], *w = &problem->views[MATMUL_W];
    if (rounded == ROUND_X_AND_W && w->type != ASSAY_F16)
        return "needs w of f16";
    if (rounded == ROUND_X && (w->type != ASSAY_BF16 || !cuda_has_x_to_round(problem)))
        return "needs w of bf16, and x of another type";
    if (rounded == ROUND_NOTHING &&
        (x->type != w->type || (w->type != ASSAY_BF16 && w->type != ASSAY_F16)))
        return "needs x and w both bf16 or both f16";
    return has_aligned_lines(w) ? tiles_refuse_sizes(problem)
                                : "needs rows of w that start on 16 bytes";
}

void tiles_prepare_x(const problem *problem, assay_type type, bool must_lie_along_k, plan *plan) {
    enum { THREADS = 256, RUNS = 2 };
    const view *x = &problem->views[MATMUL_X];
    bool normed = problem->views[MATMUL_NORM_WEIGHT].rank;
    if (x->type == type && !normed && has_aligned_lines(x) &&
        (tiles_lie_along_k(x) || !must_lie_along_k))
        return;
    int64_t pitch = round_up(x->shape[2], 8), matrices = x->strides[0] ? x->shape[0] : 1;
    plan->scratch_bytes = 2 * matrices * x->shape[1] * pitch;
    plan->scratch_tensor = (view){3, type, .shape = {matrices, x->shape[1], x->shape[2]},
                                  .strides = {matrices > 1 ? x->shape[1] * pitch : 0, pitch, 1},
                                  .bytes = plan->scratch_bytes};
    int64_t runs = matrices * x->shape[1] * ceil_div(x->shape[2], 4);
    int64_t groups =
        min_i64(normed ? matrices * x->shape[1] : ceil_div(runs, RUNS * THREADS), INT32_MAX);
    dispatch *kernel =
        normed
            ? plan_gpu_kernel(plan, "matmul/norm_rows.cu", "matmul_norm_rows", groups, THREADS)
            : plan_gpu_kernel(plan, "matmul/round_rows.cu", "matmul_round_rows", groups, THREADS);
    dispatch_define(kernel, "RUNS", RUNS);
    dispatch_define_word(kernel, "ROUNDED_TYPE", assay_type_name(type));
    dispatch_tensor(kernel, problem, MATMUL_X);
    dispatch_scratch_tensor(kernel);
    for (int axis = 0; axis < 3; axis++)
        dispatch_i64(kernel, plan->scratch_tensor.shape[axis]);
    if (normed) {
        dispatch_tensor(kernel, problem, MATMUL_NORM_WEIGHT);
        dispatch_f32(kernel, problem->parameters[MATMUL_NORM_EPS]);
    }
}

const view *tiles_x(const problem *problem, const plan *plan) {
    return plan->scratch_tensor.rank ? &plan->scratch_tensor : &problem->views[MATMUL_X];
}

dispatch *tiles_plan(const problem *problem, plan *plan, const char *source, const char *entry,
                     int threads, int rows, int columns) {
    dispatch *kernel = cuda_plan_product(problem, plan, source, entry, threads, rows, columns);
    dispatch_define_word(kernel, "MULTIPLIED_TYPE", assay_type_name(tiles_x(problem, plan)->type));
    dispatch_define(kernel, "X_ALONG_K", tiles_lie_along_k(tiles_x(problem, plan)));
    dispatch_define(kernel, "W_ALONG_K", tiles_lie_along_k(&problem->views[MATMUL_W]));
    dispatch_define(kernel, "CAPPED", problem->parameters[MATMUL_SOFTCAP] > 0);
    return kernel;
}

void tiles_add_x(dispatch *kernel, const problem *problem, const plan *plan) {
    if (plan->scratch_tensor.rank)
        dispatch_scratch_tensor(kernel);
    else
        dispatch_tensor_as(kernel, "activations", problem, MATMUL_X);
}

bool tiles_are_too_large(const problem *problem, const capabilities *device, int rows,
                         int columns) {
    return rows >= 2 * problem->axes[MATMUL_M] ||
           4 * matmul_tile_count(problem, rows, columns) < 3L * device->compute_units;
}
