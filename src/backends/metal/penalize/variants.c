#include "backends/metal/metal.h"
#include "base/sizes.h"
#include "ops/penalize.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    enum { THREADS = 128, PIECE = 2048 };
    (void)device;
    dispatch *kernel =
        plan_gpu_kernel(plan, "penalize/pieces.metal", "penalize_pieces",
                        rows_count(problem) * ceil_div(problem->axes[ROWS_DIM], PIECE), THREADS);
    dispatch_define(kernel, "PIECE", PIECE);
    dispatch_problem(kernel, problem);
    dispatch_clamp_flag(kernel);
    return NULL;
}

const variant metal_penalize_variants[] = {
    {
        .name = "plain",
        .summary = "a threadgroup for each piece of a row",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
