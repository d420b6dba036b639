#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/rope.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 256 };
    const int64_t *axes = problem->axes;
    int64_t row_threads = axes[ROPE_BATCH] * axes[ROPE_ROWS] * ceil_div(axes[ROPE_HEAD_DIM], 2);
    // Heads share an angle only when there are threads to spare.
    int heads = row_threads * axes[ROPE_HEADS] >= 2048L * device->compute_units ? 8 : 1;
    dispatch *kernel = plan_gpu_kernel(
        plan, "rope/rope.cu", "rope",
        ceil_div(row_threads * ceil_div(axes[ROPE_HEADS], heads), THREADS), THREADS);
    dispatch_define(kernel, "HEADS", heads);
    FOR_EACH (i, problem->op->operands)
        dispatch_tensor(kernel, problem, i);
    for (int axis = ROPE_BATCH; axis <= ROPE_HEAD_DIM; axis++)
        dispatch_i64(kernel, axes[axis]);
    dispatch_i64(kernel, rope_pairs(problem));
    dispatch_i64(kernel, (int64_t)problem->parameters[ROPE_POSITION]);
    dispatch_i64(kernel, rope_last_position(problem));
    dispatch_i32(kernel, rope_is_consecutive(problem));
    dispatch_i32(kernel, problem->parameters[ROPE_INTERLEAVED] != 0);
    dispatch_f32(kernel, problem->parameters[ROPE_BASE]);
    dispatch_f32(kernel, problem->parameters[ROPE_POSITION_SCALE]);
    dispatch_clamp_flag(kernel);
    return NULL;
}

const variant cuda_rope_variants[] = {
    {"plain", "a thread for each pair, with its angle in float64", "none", .plan = plan_plain},
    {0},
};
