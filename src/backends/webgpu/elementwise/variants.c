#include "backends/webgpu/webgpu.h"
#include "base/embedded.h"
#include "ops/rows.h"

extern const embedded_file webgpu_sources[];

// A kernel built on runs.wgsl.
static const char *plan_runs(const problem *problem, const capabilities *device, const char *source,
                             plan *plan) {
    int64_t runs = rows_count(problem) * ceil_div(problem->axes[ROWS_DIM], 4);
    webgpu_tensors(
        plan_gpu_kernel(plan, source, "each_run", ceil_div(runs, WEBGPU_THREADS), WEBGPU_THREADS),
        problem, 4);
    return webgpu_refusal(problem, device, plan, 0);
}

// One whose file is named after the op.
static const char *plan_own_file(const problem *problem, const capabilities *device, plan *plan) {
    const char *source = embedded_path(webgpu_sources, "elementwise", problem->op->name, "wgsl");
    return source ? plan_runs(problem, device, source, plan) : "has no kernel named after the op";
}

static const char *plan_activation(const problem *problem, const capabilities *device, plan *plan) {
    const char *refusal = plan_runs(problem, device, "elementwise/activation.wgsl", plan);
    webgpu_activation(&plan->dispatches[0], rows_gating(problem).activation);
    return refusal;
}

#define SUMMARY "a thread for each run of 4 values"

const variant webgpu_elementwise_variants[] = {
    {.name = "plain", .summary = SUMMARY, .order = ORDER_NO_SUMS, .plan = plan_own_file},
    {0},
};

const variant webgpu_activation_variants[] = {
    {.name = "plain", .summary = SUMMARY, .order = ORDER_NO_SUMS, .plan = plan_activation},
    {0},
};
