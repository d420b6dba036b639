#include "backends/cuda/cuda.h"
#include "base/sizes.h"
#include "ops/penalize.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 256 };
    const view *views = problem->views;
    int64_t dim = problem->axes[ROWS_DIM];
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
