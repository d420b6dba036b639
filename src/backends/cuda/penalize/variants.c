#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/penalize.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 256 };
    const view *views = problem->views;
    int64_t dim = problem->axes[ROWS_DIM];
    if (views[PENALIZE_COUNTS].rank && !views[PENALIZE_PENALTIES].rank &&
        !views[PENALIZE_HISTORY].rank) {
        int64_t blocks = ceil_div(rows_count(problem) * ceil_div(dim, 4), THREADS);
        dispatch *kernel = plan_gpu_kernel(plan, "elementwise/penalize.cu", "penalize",
                                           min_i64(blocks, INT32_MAX), THREADS);
        dispatch_define(kernel, "RUNS", 1);
        for (int i = PENALIZE_LOGITS; i <= PENALIZE_OUT; i++)
            dispatch_tensor(kernel, problem, i);
        for (int i = ROWS_BATCH; i <= PENALIZE_RECENT_COUNT; i++)
            dispatch_i64(kernel, problem->axes[i]);
        for (int i = 0; i < PENALIZE_FIELD_COUNT; i++)
            dispatch_f32(kernel, problem->parameters[i]);
        return NULL;
    }
    // Every block of a row reads all its history, so where there are blocks to spare they are
    // larger.
    bool is_large = rows_count(problem) * ceil_div(dim, 4 * THREADS) >= 16L * device->compute_units;
    int runs = !is_large ? 1 : views[PENALIZE_HISTORY].rank ? 8 : 2;
    dispatch *kernel =
        plan_gpu_kernel(plan, "penalize/pieces.cu", "penalize_pieces",
                        rows_count(problem) * ceil_div(dim, 4 * runs * THREADS), THREADS);
    dispatch_define(kernel, "RUNS", runs);
    dispatch_problem(kernel, problem);
    dispatch_clamp_flag(kernel);
    return NULL;
}

const variant cuda_penalize_variants[] = {
    {
        .name = "plain",
        .summary = "a block for each piece of a row",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
