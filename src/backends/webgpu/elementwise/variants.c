#include "backends/webgpu/webgpu.h"
#include "ops/rows.h"

// A kernel built on runs.wgsl.
static const char *plan_runs(const problem *problem, const capabilities *device, const char *source,
                             plan *plan) {
    int64_t runs = rows_count(problem) * ceil_div(problem->axes[ROWS_DIM], 4);
    webgpu_tensors(
        plan_gpu_kernel(plan, source, "each_run", ceil_div(runs, WEBGPU_THREADS), WEBGPU_THREADS),
        problem, 4);
    return webgpu_refusal(problem, device, plan, 0);
}

static const char *plan_add(const problem *problem, const capabilities *device, plan *plan) {
    return plan_runs(problem, device, "elementwise/add.wgsl", plan);
}

static const char *plan_copy(const problem *problem, const capabilities *device, plan *plan) {
    return plan_runs(problem, device, "elementwise/copy.wgsl", plan);
}

static const char *plan_activation(const problem *problem, const capabilities *device, plan *plan) {
    const char *refusal = plan_runs(problem, device, "elementwise/activation.wgsl", plan);
    dispatch_define(&plan->dispatches[0], "IS_GELU",
                    problem->op == &op_gelu ||
                        (int)problem->parameters[GATED_ACTIVATION] == ASSAY_ACTIVATION_GELU);
    return refusal;
}

static const char *plan_softcap(const problem *problem, const capabilities *device, plan *plan) {
    return plan_runs(problem, device, "elementwise/softcap.wgsl", plan);
}

#define SUMMARY "a thread for each run of 4 values"

const variant webgpu_add_variants[] = {{
                                           .name = "plain",
                                           .summary = SUMMARY,
                                           .order = ORDER_NO_SUMS,
                                           .plan = plan_add,
                                       },
                                       {0}};
const variant webgpu_copy_variants[] = {{
                                            .name = "plain",
                                            .summary = SUMMARY,
                                            .order = ORDER_NO_SUMS,
                                            .plan = plan_copy,
                                        },
                                        {0}};
const variant webgpu_activation_variants[] = {{
                                                  .name = "plain",
                                                  .summary = SUMMARY,
                                                  .order = ORDER_NO_SUMS,
                                                  .plan = plan_activation,
                                              },
                                              {0}};
const variant webgpu_softcap_variants[] = {{
                                               .name = "plain",
                                               .summary = SUMMARY,
                                               .order = ORDER_NO_SUMS,
                                               .plan = plan_softcap,
                                           },
                                           {0}};
