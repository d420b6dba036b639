#include "backends/webgpu/webgpu.h"
#include "ops/penalize.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    enum { PIECE = 2048 };
    dispatch *kernel = plan_gpu_kernel(
        plan, "penalize/pieces.wgsl", "penalize_pieces",
        rows_count(problem) * ceil_div(problem->axes[ROWS_DIM], PIECE), WEBGPU_THREADS);
    dispatch_define(kernel, "PIECE", PIECE);
    FOR_EACH (i, problem->op->operands)
        webgpu_tensor(kernel, problem, i, i == PENALIZE_LOGITS || i == PENALIZE_OUT ? 4 : 1);
    webgpu_clamp_flag(kernel);
    int64_t ids = problem->axes[PENALIZE_RECENT_COUNT] + problem->axes[PENALIZE_LENGTH];
    return webgpu_refusal(problem, device, plan, (ids + 2 * PIECE) / WEBGPU_THREADS);
}

const variant webgpu_penalize_variants[] = {
    {
        .name = "plain",
        .summary = "a workgroup for each piece of a row",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
