#include <math.h>

#include "backends/cuda/paging.h"
#include "base/sizes.h"
#include "ops/rope.h"
#include "ops/rope_store.h"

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
    cuda_dispatch_paged_operands(kernel, problem);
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

enum { ORDER_ONE_WARP = ORDER_LOCAL };

const variant cuda_rope_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each pair, with its angle in float64",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};

// ---- rope_store ----

static bool constants_are_settled(const problem *problem) {
    const int constants[] = {STORE_Q_NORM, STORE_KEY_NORM, STORE_VALUE_NORM, STORE_FACTORS};
    bool settled = cuda_indices_are_settled(problem);
    for (int i = 0; i < COUNT_OF(constants); i++)
        settled &= !problem->views[constants[i]].rank || problem->views[constants[i]].settled;
    return settled;
}

static const char *plan_store(const problem *problem, const capabilities *device, plan *plan) {
    enum { WARPS = 4 };
    const int64_t *axes = problem->axes;
    int64_t lines = axes[STORE_BATCH] * axes[STORE_ROWS];
    int64_t kv_heads = rope_store_kv_heads(problem);
    int64_t all_heads = lines * (axes[STORE_HEADS] + 2 * kv_heads);
    if (max_i64(axes[STORE_HEAD_DIM], axes[STORE_VALUE_DIM]) > 512)
        return "takes heads of at most 512 values";
    if (all_heads > INT32_MAX || axes[STORE_CAPACITY] > INT32_MAX)
        return "counts heads and slots in 31 bits";
    // Heads share their angles only when there are warps to spare.
    int heads = all_heads >= 32L * device->compute_units ? 4 : 1;
    int64_t warps = lines * (ceil_div(axes[STORE_HEADS], heads) + 2 * ceil_div(kv_heads, heads));
    struct problem rope = rope_store_rotation(problem);
    dispatch *kernel =
        plan_gpu_kernel(plan, "rope/store.cu", "rope_store", ceil_div(warps, WARPS), WARPS * WARP);
    dispatch_define(kernel, "HEADS", heads);
    dispatch_define(kernel, "HEAD_DIM", axes[STORE_HEAD_DIM]);
    dispatch_define(kernel, "VALUE_DIM", axes[STORE_VALUE_DIM]);
    dispatch_define(kernel, "PAIRS", rope_pairs(&rope));
    dispatch_define(kernel, "INTERLEAVED", problem->parameters[STORE_INTERLEAVED] != 0);
    cuda_dispatch_paged_operands(kernel, problem);
    const int counts[] = {STORE_BATCH, STORE_ROWS, STORE_HEADS, STORE_KV_HEADS, STORE_CAPACITY};
    for (int i = 0; i < COUNT_OF(counts); i++)
        dispatch_i32(kernel, counts[i] == STORE_KV_HEADS ? kv_heads : axes[counts[i]]);
    dispatch_i32(kernel, (int64_t)problem->parameters[STORE_POSITION]);
    double log_step = -log2(problem->parameters[STORE_BASE]) / (double)rope_pairs(&rope);
    dispatch_f64(kernel, problem->parameters[STORE_POSITION_SCALE] / (2 * M_PI));
    dispatch_f64(kernel, log_step);
    dispatch_f64(kernel, exp2(WARP * log_step));
    dispatch_f32(kernel, problem->parameters[STORE_NORM_EPS]);
    dispatch_f32(kernel, store_factor(problem, STORE_KEY_CACHE));
    dispatch_f32(kernel, store_factor(problem, STORE_VALUE_CACHE));
    dispatch_i32(kernel, constants_are_settled(problem));
    dispatch_clamp_flag(kernel);
    return NULL;
}

const variant cuda_rope_store_variants[] = {
    {
        .name = "fused",
        .summary = "a warp for each head, or for 4 among many rows",
        .order = ORDER_ONE_WARP,
        .plan = plan_store,
        .fuses = FUSION_ROPE,
    },
    LOWERED_VARIANT,
    {0},
};
