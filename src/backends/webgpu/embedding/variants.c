#include "backends/webgpu/webgpu.h"
#include "ops/embedding.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    int64_t runs = problem->axes[EMBEDDING_ROWS] * ceil_div(problem->axes[EMBEDDING_DIM], 4);
    dispatch *kernel = plan_gpu_kernel(plan, "embedding/plain.wgsl", "embedding_plain",
                                       ceil_div(runs, WEBGPU_THREADS), WEBGPU_THREADS);
    webgpu_tensors(kernel, problem, 4);
    webgpu_clamp_flag(kernel);
    return webgpu_refusal(problem, device, plan, 0);
}

const variant webgpu_embedding_variants[] = {
    {
        .name = "plain",
        .summary = "a thread for each run of 4 values",
        .order = ORDER_NO_SUMS,
        .plan = plan_plain,
    },
    {0},
};
