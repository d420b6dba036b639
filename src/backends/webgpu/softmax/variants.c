#include "backends/webgpu/webgpu.h"
#include "ops/rows.h"

static const char *plan_plain(const problem *problem, const capabilities *device, plan *plan) {
    int64_t runs = ceil_div(problem->axes[ROWS_DIM], 4);
    int lanes = webgpu_lanes(runs, 2), threads = (int)max_i64(lanes, 128);
    dispatch *kernel = plan_gpu_kernel(plan, "softmax/plain.wgsl", "softmax_plain",
                                       ceil_div(rows_count(problem), threads / lanes), threads);
    dispatch_define(kernel, "LANES", lanes);
    dispatch_define(kernel, "RUN", 4);
    webgpu_tensors(kernel, problem, 4);
    return webgpu_refusal(problem, device, plan, 8 * ceil_div(runs, lanes));
}

enum { ORDER_LANES_BY_DIM = ORDER_LOCAL };

const variant webgpu_softmax_variants[] = {
    {
        .name = "plain",
        .summary = "up to a workgroup for each row, read three times",
        .order = ORDER_LANES_BY_DIM,
        .plan = plan_plain,
    },
    {0},
};
